//! Runs on a real Temporal server, with workers in this process. No model is involved.

mod temporal {
    mod absent;
    mod budget;
    mod example;
    mod people;
    mod rig;
    mod size;
    mod workers;
}
