//! The same graphs and nodes, across machines, on a [Temporal](https://temporal.io) cluster.
//!
//! A run is a workflow that holds the engine's own machine, and each execution of a node is an
//! activity. Every call reserves and settles through the workflow, so the budget is one ceiling
//! however many workers there are, and a recorded call is never made again.
//!
//! ```no_run
#![doc = include_str!("example.rs.in")]
//! ```

mod chunk;
mod client;
mod cluster;
#[cfg(test)]
mod histories;
mod replica;
mod server;
mod settings;
mod stream;
mod wire;
mod worker;
mod workflow;

pub use cluster::{Cluster, Run};
pub use settings::Settings;
pub use worker::Worker;
