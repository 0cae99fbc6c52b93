//! Runs on a real Temporal server, with workers in this process. No model is involved.

mod temporal {
    mod absent;
    mod budget;
    mod driver;
    mod example;
    mod people;
    mod pools;
    mod rig;
    mod size;
    #[path = "../../../../../tests/tests/engine/suite/mod.rs"]
    mod suite;
    mod workers;
}
