//! A gateway between a real HTTP client and a real server. The model behind that is scripted.

mod budget;
mod forwarding;
mod refusals;
mod rig;
mod runs;
