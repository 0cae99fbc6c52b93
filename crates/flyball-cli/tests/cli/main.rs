//! The real program, on real repositories, with shell commands and scripted models as workers.

mod agents;
mod bad_input;
mod billing;
mod budget;
mod checkouts;
mod commands;
mod confinement;
mod coworker;
mod false_success;
mod forks;
mod kills;
mod mcp;
mod merging;
mod models;
mod proposals;
mod real_model;
mod sandbox;
mod scripted;
#[cfg(feature = "temporal")]
mod temporal;
mod tools;
mod trials;
