//! What is recorded of one attempt at a child.

use flyball_contracts::{Outcome, Spend, Timestamp};
use flyball_engine::Child;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::git::{FileChange, Oid};
use crate::name::Name;
use crate::spec::Terms;

/// The name under which a worker that is a command is recorded.
pub(super) const COMMAND: &str = "command";

/// The payload of implement's outcome. It has none if the children that this one comes after
/// conflict with each other: integrate sorts those out, and then reopens this one.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Attempt {
    pub(crate) base: Oid,
    /// All of the child's work so far, as one commit on `base`.
    pub(crate) commit: Oid,
    pub(super) failure: Option<String>,
    pub(super) warning: Option<String>,
    /// Why the worker could not work, if that is not the work's fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) obstacle: Option<String>,
    /// If the worker was stopped for want of money, the least that its next request needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) need: Option<Spend>,
    /// What the worker printed, if it succeeded. Otherwise the output is part of `failure`.
    pub(crate) output: String,
    /// The date of `commit` and of its copies, so that stacking it again gives the same commit.
    pub(super) made: Timestamp,
    /// The name of the model or the agent that made it, or `command`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) worker: Option<String>,
    /// Like `worker`, but for each earlier attempt, with its cost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier: Vec<(String, Spend)>,
    /// How often gates had sent the child back before, which decides who takes it over.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) level: u32,
    /// The files that it changes. If there are many, the last entry sums up the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) files: Vec<FileChange>,
    /// Whether it left the same files and the same failure as the attempt before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_repeat: bool,
    /// The paths in which the child's work conflicted with a base that it was moved to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conflicts: Vec<String>,
    /// The base and the commit with which the child passed, before it was done again on top of its siblings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) original: Option<(Oid, Oid)>,
    /// The run that made it, if this one has only kept it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kept_from: Option<Name>,
}

fn is_zero(level: &u32) -> bool {
    *level == 0
}

impl Attempt {
    pub(crate) fn of(outcome: Option<Outcome>) -> Result<Option<Self>> {
        Ok(outcome.map(|outcome| outcome.payload()).transpose()?.flatten())
    }

    pub(crate) fn of_child(child: &Child) -> Result<Option<Self>> {
        Self::of(child.output_of("implement")?)
    }

    /// A child's latest attempt in an earlier run.
    pub(super) fn earlier_in(terms: &Terms) -> Result<Option<Self>> {
        let attempt = terms.earlier.as_ref().and_then(|earlier| earlier.attempt.as_ref());
        Ok(attempt.map(|attempt| attempt.parse()).transpose()?)
    }

    /// Who made each attempt up to the one with this outcome, and what each cost.
    pub(crate) fn workers_up_to(outcome: Option<Outcome>) -> Result<Vec<(String, Spend)>> {
        let cost = outcome.as_ref().map(|outcome| outcome.cost().spend()).unwrap_or_default();
        let Some(Self { mut earlier, worker, kept_from: None, .. }) = Self::of(outcome)? else {
            return Ok(Vec::new());
        };
        earlier.extend(worker.map(|worker| (worker, cost)));
        Ok(earlier)
    }

    /// The commits that must be at hand to merge it.
    pub(super) fn commits(&self) -> impl Iterator<Item = &Oid> {
        [&self.commit].into_iter().chain(self.original.iter().map(|(_, commit)| commit))
    }
}
