//! The real program, on real repositories, with shell commands and scripted models as workers.

mod agents;
mod bad_input;
mod billing;
mod browser;
mod budget;
mod checkouts;
mod commands;
mod confinement;
mod coworker;
mod false_success;
mod forks;
mod formats;
mod kills;
mod markdown;
mod mcp;
mod merging;
mod models;
mod page;
mod proposals;
mod real_model;
mod repositories;
mod sandbox;
mod scripted;
mod served;
#[cfg(feature = "temporal")]
mod temporal;
mod tools;
mod trials;
