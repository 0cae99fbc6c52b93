//! Where a graph goes next: its chains, gates and fan-outs, and the state that holds them.

pub(super) mod contract;
mod fan_out;
pub(super) mod gates;
pub(super) mod lane;
pub(super) mod state;
mod view;
