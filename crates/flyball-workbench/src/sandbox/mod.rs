//! What a command is given, what it may do, and what is kept of its output.
//!
//! This folder must not know git, tasks or agents.

mod capture;
mod confinement;
mod counts;
mod environment;
mod overlap;
mod toolchains;

pub(crate) use capture::Capture;
pub use confinement::{Confined, Confinement};
pub(crate) use confinement::{check_path, why_network_is_open};
pub(crate) use counts::{Counter, Suites};
pub use environment::Environment;
pub(crate) use environment::{PROXIES, REGISTRIES};
pub(crate) use overlap::Overlaps;
