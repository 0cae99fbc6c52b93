//! The testkit's checks, each shown to fail when it should; and forks. Every model here is scripted.

mod checks;
mod fork;
mod model;
mod replay;
