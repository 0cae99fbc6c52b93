//! A list of chores, and choosing which of them a run is to take.
//!
//! This folder builds on `runs` and `forge`, and must not know how a result is published.

mod issues;
mod list;
mod pick;

use flyball_contracts::Fingerprint;
use flyball_workbench::{Item, Name};
pub use pick::{LeftOutChore, OnEarlierFailure, PickedChores};

/// Chores in the order in which they are to be done.
#[derive(Debug, Clone)]
pub struct Backlog {
    /// The goal of a run that works on it.
    goal: String,
    chores: Vec<Chore>,
    notes: Vec<String>,
}

#[derive(Debug, Clone)]
struct Chore {
    id: Name,
    /// It is only ever a goal: never a command, and never a check.
    text: String,
    item: Item,
    /// The chores that it says it comes after, unless they are done.
    after: Vec<Name>,
    /// Why it cannot be taken, if its source already says.
    hindrance: Option<String>,
}

impl Chore {
    fn new(id: Name, text: String, issue: Option<u64>) -> Self {
        // Wrapping the lines anew does not make it another chore.
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let key = Fingerprint::of(serde_json::json!([issue, words]).to_string()).to_string()[..16]
            .to_owned();
        Self { id, text, item: Item { key, issue }, after: Vec::new(), hindrance: None }
    }
}
