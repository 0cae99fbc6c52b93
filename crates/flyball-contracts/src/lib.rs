//! The words that Flyball's crates share. This crate has no runtime and does no I/O.
//!
//! Every value is checked when it is built and again when it is deserialized, so a value that
//! exists is valid.
//!
//! ```
//! use flyball_contracts::{Budget, Task, Usd};
//!
//! let task = Task::new("tidy", "Clear the lint backlog")?
//!     .with_budget(Budget::new().with_usd("2.50".parse()?));
//! assert_eq!(task.budget().usd(), Some(Usd::cents(250)));
//!
//! assert!(Task::new("tidy", "").is_err());
//! assert!(serde_json::from_str::<Task>(r#"{"id": "tidy", "goal": ""}"#).is_err());
//! # Ok::<(), flyball_contracts::Error>(())
//! ```

mod account;
mod brief;
mod budget;
mod cost;
mod error;
mod finding;
mod json;
pub mod model;
mod money;
mod outcome;
mod playbook;
mod pointers;
mod proposal;
mod served;
mod spend;
mod task;
mod text;
mod time;
mod tool;
mod verdict;

pub use account::{Account, Fit, Headroom};
/// For implementing [`Model`](model::Model) and [`Clock`].
pub use async_trait::async_trait;
pub use brief::{Brief, Section};
pub use budget::{Budget, BudgetMode};
pub use cost::Cost;
pub use error::Error;
pub use finding::{Finding, Severity};
pub use json::{Fingerprint, Payload};
pub use money::Usd;
pub use outcome::{Outcome, OutcomeStatus, Signal};
pub use playbook::Playbook;
pub use proposal::{Proposal, ProposalStatus};
pub use served::{Served, Tier};
pub use spend::Spend;
pub use task::{Authority, Check, Evidence, EvidenceKind, Task};
pub use time::{Clock, Timestamp};
pub use tool::ToolSpec;
pub use verdict::{Ruling, Verdict, Voter};

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The type `impl Future<Output = T>`, borrowing nothing from a function's reference arguments.
///
/// Edition 2024 makes such a type borrow all of them, and `use<>` cannot say otherwise where an
/// argument is an `impl Trait`. A type that a macro writes follows the edition of the macro's crate.
#[doc(hidden)]
#[macro_export]
macro_rules! future_of {
    ($output:ty) => { impl ::core::future::Future<Output = $output> };
}
