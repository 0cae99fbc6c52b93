//! The tool loop, through its public API. Its models are scripted, except in `real_model`.

mod compaction;
mod crashes;
mod mcp;
mod money;
mod real_model;
mod scripted;
mod turns;
