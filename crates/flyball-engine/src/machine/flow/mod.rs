//! Where a graph goes next: its chains, gates and fan-outs.
//!
//! This is the kernel's client. Each chain has an account there, and each node run a tree of
//! operations. Nothing here looks inside those.

pub(super) mod contract;
mod decisions;
mod fan_out;
mod gates;
pub(super) mod lane;
