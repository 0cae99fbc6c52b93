//! The real program, on real repositories, with shell commands as workers.

mod bad_input;
mod budget;
mod checkouts;
mod commands;
mod false_success;
mod forks;
mod kills;
mod merging;
mod sandbox;
