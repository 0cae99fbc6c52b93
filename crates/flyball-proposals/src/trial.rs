use flyball_contracts::{Playbook, Spend, Timestamp, Usd};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Comparison, Effect, SequentialTest};

/// A measurement of one proposal's change. Its tasks are fixed before the first is run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Trial {
    /// Its place among the proposal's trials, from 1.
    pub number: u32,
    /// When it began.
    pub began: Timestamp,
    /// The playbook without the change.
    pub baseline: Playbook,
    /// The runs whose tasks it repeats, in order.
    pub tasks: Vec<String>,
    /// The most that it may spend.
    pub budget: Option<Usd>,
    /// All that it has spent, on unfinished pairs too.
    pub spend: Spend,
    /// The tasks that have been run both ways.
    pub pairs: Vec<Pair>,
    /// The tasks that could not be.
    pub dropped: Vec<Dropped>,
    /// Whether it last stopped because its next call did not fit its budget.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_budget: bool,
    /// The test by which it stops as soon as it has a result. Without one, it runs every task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequential: Option<SequentialTest>,
    /// Data of your own, such as what is needed to run its tasks; or `null`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
}

/// One task, run both ways.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pair {
    /// The run whose task it is.
    pub task: String,
    /// Without the change.
    pub without: Arm,
    /// With it.
    pub with: Arm,
}

/// A task that a trial has left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Dropped {
    /// The run whose task it is.
    pub task: String,
    /// Why.
    pub why: String,
    /// What it had cost by then.
    pub spend: Spend,
}

/// One run of a trial.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Arm {
    /// Whether its task was done.
    pub succeeded: bool,
    /// How many attempts its children took.
    pub attempts: u32,
    /// What it cost.
    pub spend: Spend,
}

impl Trial {
    /// A trial that has run nothing yet.
    pub fn new(number: u32, began: Timestamp, baseline: Playbook, tasks: Vec<String>) -> Self {
        let (budget, spend, pairs, dropped) = Default::default();
        Self {
            number,
            began,
            baseline,
            tasks,
            budget,
            spend,
            pairs,
            dropped,
            is_out_of_budget: false,
            sequential: None,
            detail: Value::Null,
        }
    }

    /// The task to run next; `None` once it is finished.
    pub fn next_task(&self) -> Option<&str> {
        let is_decided = self.sequential.is_some() && self.so_far().effect != Effect::Inconclusive;
        let next = self.tasks.get(self.pairs.len() + self.dropped.len());
        next.filter(|_| !is_decided).map(String::as_str)
    }

    /// What the tasks before that one have cost.
    pub fn spend_so_far(&self) -> Spend {
        let pairs = self.pairs.iter().map(|pair| pair.without.spend + pair.with.spend);
        pairs.chain(self.dropped.iter().map(|dropped| dropped.spend)).sum()
    }

    /// What it shows, once it is finished: a sequential test has decided, or every task is run.
    pub fn comparison(&self) -> Option<Comparison> {
        self.next_task().is_none().then(|| self.so_far())
    }

    fn so_far(&self) -> Comparison {
        let pairs = self.pairs.iter().map(|pair| (pair.without, pair.with));
        match self.sequential {
            Some(test) => test.compare(pairs),
            None => {
                Comparison::of(pairs.map(|(without, with)| (without.succeeded, with.succeeded)))
            }
        }
    }
}

impl Pair {
    /// The two runs of a task.
    pub fn new(task: impl Into<String>, without: Arm, with: Arm) -> Self {
        Self { task: task.into(), without, with }
    }
}

impl Dropped {
    /// A task, why it is left out, and what it has cost.
    pub fn new(task: impl Into<String>, why: impl Into<String>, spend: Spend) -> Self {
        Self { task: task.into(), why: why.into(), spend }
    }
}

impl Arm {
    /// How a run went.
    pub fn new(succeeded: bool, attempts: u32, spend: Spend) -> Self {
        Self { succeeded, attempts, spend }
    }
}
