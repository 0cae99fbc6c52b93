//! Starting, driving, reading and answering the runs of a store. The rules are the machine's.

mod books;
mod builder;
mod driver;
mod engine;
mod events;
mod fork;
mod opening;
mod pools;
mod signals;
mod time;

pub use builder::Run;
pub use engine::Engine;
pub use events::Events;
pub use fork::Fork;
pub(crate) use opening::Taker;
