//! Starting, driving, reading and answering the runs of a store. The rules are the machine's.

mod builder;
mod driver;
mod engine;
mod events;
mod fork;
mod signals;

pub use builder::Run;
pub use engine::Engine;
pub use events::Events;
pub use fork::Fork;
