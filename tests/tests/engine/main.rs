//! The engine's rules, through its public API. Every node and provider here is scripted.

#![expect(clippy::unit_arg, reason = "`ok(effect())` keeps a scripted call to one line")]

mod budget;
mod calls;
mod children;
mod driver;
mod graphs;
mod host;
mod ownership;
mod pools;
mod questions;
mod service;
mod snapshots;
mod spans;
mod standard_loop;
mod suite;
mod support;
mod time;
mod votes;
