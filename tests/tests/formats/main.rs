//! What each release of the libraries has stored opens, and goes on. All nodes and models are scripted.
//!
//! Each `record` test wrote its fixture, and shows what is in it.

mod coworker;
mod no_panic;
mod operations;
mod pools;
mod proposals;
mod runs;
mod steps;
mod values;
