//! Tools for testing a Flyball runtime with no model, no disk and no waiting.
//!
//! ```
//! use flyball_contracts::{Ruling, Task, Usd};
//! use flyball_engine::{Graph, LoopConfig};
//! use flyball_testkit::{Play, Script, Transcript, block_on, engine};
//!
//! # block_on(async {
//! let graph = Graph::standard_loop(&LoopConfig::default())?.build()?;
//! let script = Script::new()
//!     .children(["api", "docs"])
//!     .always("implement", Play::new().costs(Usd::cents(5)))
//!     .child("api", "quality", [Play::rules(Ruling::Fail).finding("a test fails")]);
//!
//! let engine = engine();
//! engine.run("demo").graph(&graph, &Task::new("t", "Ship it")?, &script.nodes(&graph)).await?;
//!
//! let transcript = Transcript::of(&engine, "demo").await?; // For `insta::assert_snapshot!`.
//! assert!(transcript.to_string().contains("api: done, $0.10"));
//! # flyball_engine::Result::<()>::Ok(()) }).unwrap();
//! ```

mod clock;
mod crash;
mod failure;
mod model;
mod replay;
mod script;
mod store;
mod transcript;

pub use clock::VirtualClock;
pub use crash::CrashTest;
pub use failure::Failure;
use flyball_engine::Engine;
use flyball_engine::store::{MemoryStore, Store};
pub use model::ScriptedModel;
pub use replay::{replay, replay_file};
pub use script::{Play, Script};
pub use store::check_store;
pub use transcript::Transcript;

/// An engine on a fresh [`MemoryStore`] and a [`VirtualClock`].
pub fn engine() -> Engine {
    engine_on(MemoryStore::new())
}

/// An engine on this store and a [`VirtualClock`].
pub fn engine_on(store: impl Store + 'static) -> Engine {
    // Polling would be a timer that never ends, and virtual time would race after it.
    Engine::with_clock(store, VirtualClock::new()).poll_every(None)
}

/// Runs a future on this thread, for a test whose nodes need no async runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    futures_executor::block_on(future)
}
