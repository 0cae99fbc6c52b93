//! Agent work that runs unattended: checkpointed, checked, and under a hard budget.
//!
//! This crate only re-exports the others, each of which can be used alone.
//!
//! | Module | Feature | What it is |
//! |---|---|---|
//! | `contracts` | always | Tasks, verdicts, money, time and the `Model` trait |
//! | `engine` | `engine` (default) | Calls, questions, graphs, budgets, pools, the host and the journal |
//! | `agent` | `agent` (default) | The tool loop; with `mcp`, tools from an MCP server |
//! | `models` | `models` (default) | Prices and bounds; with `http` (default), model clients |
//! | `reasoning` | `reasoning` (default) | The step machine, and the improvement cycle |
//! | `proposals` | `proposals` (default) | The store of proposals, and trial statistics |
//! | `coworker` | `coworker` (default) | The review, its schedule and the inbox |
//! | `testkit` | `testkit` | Scripted nodes, a virtual clock and transcripts |
//! | `meter` | `meter` | A gateway that holds any program's requests to a budget |
//! | `workbench` | `workbench` | Nodes that work on a git repository |
//! | `postgres` | `postgres` | Runs and pools in Postgres, for several hosts |
//! | `temporal` | `temporal` | The same graphs and nodes on a Temporal cluster |
//! | `runtime` | `runtime` | From a task file to a finished run |
//!
//! The default feature `tokio` adds the system's clocks, and `bundled` the SQLite stores, with SQLite
//! compiled in. To link the system's SQLite, turn the defaults off and `sqlite` on.
//!
//! ```
//! use flyball::contracts::Usd;
//! use flyball::engine::store::MemoryStore;
//! use flyball::engine::{Context, Engine, Result, Status, ok};
//!
//! async fn never_satisfied(cx: Context) -> Result<()> {
//!     loop {
//!         cx.call("try again", &(), Usd::cents(30), async |_| ok(())).await?;
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
//! let engine = Engine::new(MemoryStore::new());
//! let report = engine.run("night").budget(Usd::dollars(1)).function(never_satisfied).await?;
//! assert_eq!((report.status(), report.spend().usd()), (Status::OutOfBudget, Usd::cents(90)));
//! # Ok(()) }
//! ```

#[cfg(feature = "agent")]
pub use flyball_agent as agent;
pub use flyball_contracts as contracts;
#[cfg(feature = "coworker")]
pub use flyball_coworker as coworker;
#[cfg(feature = "engine")]
pub use flyball_engine as engine;
#[cfg(feature = "meter")]
pub use flyball_meter as meter;
#[cfg(feature = "models")]
pub use flyball_models as models;
#[cfg(feature = "postgres")]
pub use flyball_postgres as postgres;
#[cfg(feature = "proposals")]
pub use flyball_proposals as proposals;
#[cfg(feature = "reasoning")]
pub use flyball_reasoning as reasoning;
#[cfg(feature = "runtime")]
pub use flyball_runtime as runtime;
#[cfg(feature = "temporal")]
pub use flyball_temporal as temporal;
#[cfg(feature = "testkit")]
pub use flyball_testkit as testkit;
#[cfg(feature = "workbench")]
pub use flyball_workbench as workbench;
