//! Runs agent work so that it survives a crash and never spends more than its budget.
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
//! [`Context`] also has scopes with budgets of their own, races, timers and events. When a run is resumed,
//! all of these give the same results as before, and so do `join!` and `select!` over them.
//!
//! Several runs can share a budget through [`pools`]. In a service, a [`Host`] resumes each run as soon as
//! it can continue.
//!
//! For retries, gates and parallel children, describe the work as a [`Graph`] and serve it with
//! [`Nodes`]. [`Graph::standard_loop`] is the plan, vote, implement and check loop.

#[cfg(feature = "tokio")]
mod clock;
mod error;
mod failure;
mod graph;
mod host;
mod journal;
pub mod machine;
mod node;
mod replay;
mod report;
mod run;
pub mod store;

/// For implementing [`Node`] and [`Store`](store::Store).
pub use async_trait::async_trait;
#[cfg(feature = "tokio")]
pub use clock::SystemClock;
pub use error::{BoxError, Error, ErrorKind, Result};
pub use failure::{CallFailure, InDoubt};
/// The types that all Flyball crates share, re-exported so that you need only one dependency.
pub use flyball_contracts as contracts;
/// Budgets that many runs share, and the index of spend.
pub use flyball_pools as pools;
pub use graph::{
    Contract, FanOut, Gate, Graph, GraphBuilder, LoopConfig, OnEscalation, Step, task_order, vote,
};
pub use host::{Host, HostHandle};
pub use journal::Recording;
pub use machine::on_change::OnChange;
pub use node::{Activity, ActivityKind, Call, Context, Node, Nodes, Permit, ok};
pub use replay::{Divergence, IncompatibleRun, Replayed};
pub use report::{
    CallResult, Cause, Charge, Child, ChildState, Decision, Escalation, Event, EventKind, Fault,
    FaultKind, Question, Report, Shortfall, Status, Summary, Topic,
};
pub use run::{Engine, Events, Fork, Run};
#[doc(hidden)]
pub use {
    machine::kernel::Shortage,
    node::{Denial, Reservation, Spender},
};
