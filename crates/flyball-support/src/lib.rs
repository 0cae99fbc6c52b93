//! Plumbing that several Flyball crates need. It is internal, and has no stable API.

#[cfg(all(feature = "process", unix))]
pub mod confine;
#[cfg(all(feature = "process", unix))]
pub mod process;
#[cfg(feature = "sqlite")]
pub mod sqlite;
