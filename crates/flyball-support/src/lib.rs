//! Plumbing that several Flyball crates need. It is internal, and has no stable API: use
//! the crates that are built on it.

#[cfg(all(feature = "process", unix))]
pub mod bubblewrap;
#[cfg(all(feature = "process", unix))]
pub mod confine;
#[cfg(all(feature = "process", unix))]
pub mod disk;
pub mod lock;
#[cfg(all(feature = "process", unix))]
pub mod network;
#[cfg(all(feature = "process", unix))]
pub mod process;
pub mod repair;
#[cfg(feature = "sqlite")]
pub mod sqlite;
#[cfg(feature = "stopwatch")]
pub mod stopwatch;
