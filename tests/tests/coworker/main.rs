//! The co-worker, on a real inbox, with a scripted model and a clock that the test moves.

mod failures;
mod month;
mod resuming;
mod schedule;
mod world;
