//! Agent work that survives a crash, under a budget that it cannot pass.
//!
//! Wrap what costs money in [`Context::call`], and what needs a person in [`Context::ask`]. Opening
//! the same id again resumes the run, and no call that has a recorded result is made twice.
//!
//! ```
//! use flyball_contracts::Usd;
//! use flyball_engine::store::MemoryStore;
//! use flyball_engine::{Context, Engine, Result, Status, ok};
//!
//! async fn reply(cx: Context) -> Result<String> {
//!     let draft: String = cx
//!         .call("draft", "a refund letter", Usd::cents(10), async |permit| {
//!             permit.charge(Usd::cents(3)); // What the provider says that it cost.
//!             ok("Dear customer…".to_owned())
//!         })
//!         .await?;
//!     let approved: bool = cx.ask("approve", &draft).await?;
//!     Ok(if approved { draft } else { "withheld".to_owned() })
//! }
//!
//! # #[tokio::main] async fn main() -> Result<()> {
//! let engine = Engine::new(MemoryStore::new()); // `SqliteStore` outlasts the process.
//! let report = engine.run("ticket-7").budget(Usd::dollars(1)).function(reply).await?;
//! assert_eq!(report.status(), Status::Waiting);
//!
//! engine.answer("ticket-7", "approve:1", &true).await?;
//! let report = engine.run("ticket-7").function(reply).await?;
//! assert_eq!(report.output::<String>()?, "Dear customer…");
//! assert_eq!(report.spend().usd(), Usd::cents(3));
//! # Ok(()) }
//! ```
//!
//! For retries, gates and parallel children, describe the work as a [`Graph`] and serve it with
//! [`Nodes`]. [`Graph::standard_loop`] is the plan, vote, implement and check loop.

mod child;
#[cfg(feature = "tokio")]
mod clock;
mod driver;
mod engine;
mod error;
mod event;
mod events;
mod fork;
mod graph;
mod journal;
pub mod machine;
mod node;
mod order;
mod question;
mod recording;
mod replay;
mod report;
mod run;
mod standard;
mod status;
pub mod store;
mod stored;
pub mod vote;

/// For implementing [`Node`] and [`Store`](store::Store).
pub use async_trait::async_trait;
pub use child::{Child, ChildState};
#[cfg(feature = "tokio")]
pub use clock::SystemClock;
pub use engine::Engine;
pub use error::{BoxError, Error, ErrorKind, Result};
pub use event::{CallFailure, CallResult, Charge, Event, EventKind};
pub use events::Events;
/// The shared words, so that one dependency is enough.
pub use flyball_contracts as contracts;
pub use fork::Fork;
pub use graph::{Contract, FanOut, Gate, Graph, GraphBuilder, OnEscalation, Step};
pub use node::{Activity, ActivityKind, Call, Context, Node, Nodes, OnChange, Permit, ok};
pub use order::task_order;
pub use question::{Decision, Question, Topic};
pub use recording::Recording;
pub use replay::{Divergence, Replayed};
pub use report::{Report, Summary};
pub use run::Run;
pub use standard::LoopConfig;
pub use status::{Cause, Escalation, Fault, FaultKind, Shortfall, Status};
