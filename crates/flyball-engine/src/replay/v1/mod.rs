//! Replaying a recording of format 1: the machine asks for each call, and the recording plays it.

mod player;
mod tape;

pub(super) use player::Player;
pub(super) use tape::Tape;
