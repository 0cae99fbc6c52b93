//! The real program, on real repositories, with shell commands and scripted models as workers.

mod agents;
mod bad_input;
mod billing;
mod browser;
mod budget;
mod checkouts;
mod clones;
mod commands;
mod confinement;
mod coworker;
mod false_success;
mod forks;
mod formats;
mod host;
mod kills;
mod machine;
mod markdown;
mod mcp;
mod merging;
mod models;
mod own_code;
mod page;
mod pools;
mod prices;
mod proposals;
mod providers;
mod real_model;
mod real_tools;
mod repositories;
mod sandbox;
mod scripted;
mod served;
#[cfg(feature = "temporal")]
mod temporal;
mod tools;
mod trials;
