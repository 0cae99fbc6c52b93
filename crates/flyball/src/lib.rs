//! Agent work that runs unattended: checkpointed, checked, and under a hard budget.
//!
//! This crate only re-exports the others, each of which can be used alone.
//!
//! | Module | Feature | What it is |
//! |---|---|---|
//! | `contracts` | always | Tasks, verdicts, money, time and the `Model` trait |
//! | `engine` | `engine` (default) | Calls, questions, graphs, budgets and the journal |
//! | `models` | `models` (default) | Prices and bounds; with `http` (default), model clients |
//! | `reasoning` | `reasoning` (default) | The step machine, and the improvement cycle |
//! | `proposals` | `proposals` (default) | The store of proposals, and trial statistics |
//! | `coworker` | `coworker` (default) | The review, its schedule and the inbox |
//! | `testkit` | `testkit` | Scripted nodes, a virtual clock and transcripts |
//! | `workbench` | `workbench` | Nodes that work on a git repository |
//! | `temporal` | `temporal` | The same graphs and nodes on a Temporal cluster |
//! | `runtime` | `runtime` | From a task file to a finished run |
//!
//! The default features `sqlite` and `tokio` add the SQLite stores and the system clock. `bundled`
//! compiles SQLite in, for a system that lacks its library.
//!
//! ```
//! let budget = flyball::contracts::Budget::from(flyball::contracts::Usd::dollars(2));
//! assert_eq!(budget.usd().unwrap().to_string(), "$2.00");
//! ```

pub use flyball_contracts as contracts;
#[cfg(feature = "coworker")]
pub use flyball_coworker as coworker;
#[cfg(feature = "engine")]
pub use flyball_engine as engine;
#[cfg(feature = "models")]
pub use flyball_models as models;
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
