//! Sending a command to Temporal, and running a worker.

#[cfg(not(feature = "temporal"))]
mod absent;
#[cfg(feature = "temporal")]
mod present;

#[cfg(not(feature = "temporal"))]
pub(crate) use absent::{attach, follow, work};
#[cfg(feature = "temporal")]
pub(crate) use present::{attach, follow, work};
