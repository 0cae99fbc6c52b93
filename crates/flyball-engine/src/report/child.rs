use std::fmt;
use std::sync::Arc;

use flyball_contracts::{Finding, Payload, Spend, Task};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Escalation, Fault, Result};

/// One child of a fan-out, as it stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub(crate) task: Arc<Task>,
    pub(crate) state: ChildState,
    pub(crate) step: Option<Arc<str>>,
    pub(crate) outputs: Outputs,
    pub(crate) iteration: u32,
    pub(crate) attempts: u32,
    pub(crate) findings: Vec<Finding>,
    pub(crate) spend: Spend,
    pub(crate) presumed: Spend,
    pub(crate) inherited: Spend,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) children: Vec<Child>,
}

/// How a [`Child`] stands. The last four are endings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChildState {
    /// It has work left, and waits for a driver, a free slot or the siblings that it comes after.
    Pending,
    /// One of its nodes is running.
    Running,
    /// It waits for an answer, an event or a timer.
    Waiting,
    /// Its next call does not fit the run's budget.
    OutOfBudget,
    /// A node could not work, and a resume will try it again.
    Stalled(Fault),
    /// It got past its last step.
    Done,
    /// It escalated, and went no further.
    Escalated(Escalation),
    /// A node returned an error, or broke its contract.
    Error(Fault),
    /// It never started, because this sibling, which it comes after, did not succeed.
    Skipped(String),
}

impl fmt::Display for ChildState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending => f.write_str("pending"),
            Self::Running => f.write_str("running"),
            Self::Waiting => f.write_str("waiting"),
            Self::OutOfBudget => f.write_str("out of budget"),
            Self::Stalled(fault) => write!(f, "stalled: {fault}"),
            Self::Done => f.write_str("done"),
            Self::Escalated(escalation) => write!(f, "escalated: {escalation}"),
            Self::Error(fault) => write!(f, "error: {fault}"),
            Self::Skipped(sibling) => write!(f, "skipped: {sibling} did not succeed"),
        }
    }
}

impl Child {
    /// The id of its task.
    pub fn id(&self) -> &str {
        self.task.id()
    }

    /// Its task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// How it stands.
    pub fn state(&self) -> &ChildState {
        &self.state
    }

    /// Whether it got past its last step.
    pub fn is_done(&self) -> bool {
        self.state == ChildState::Done
    }

    /// The step that it is at, unless it is done.
    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// The latest output of one of its steps, or the latest verdict of one of its gates; `None` if
    /// that has not returned. Fails if the output is not a `T`.
    pub fn output_of<T: DeserializeOwned>(&self, step: &str) -> Result<Option<T>> {
        self.outputs.parse(step)
    }

    /// The retries that it has used since they were last restored.
    pub fn iteration(&self) -> u32 {
        self.iteration
    }

    /// How often its first step has run.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// All that its gates have found, without repeats.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The children of the fan-outs in its own chain, in the order of their tasks.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// What its calls cost, over all attempts, with those of its own children.
    pub fn spend(&self) -> Spend {
        self.spend
    }

    /// The part of its spend that was charged at the bound, for want of a report.
    pub fn presumed(&self) -> Spend {
        self.presumed
    }

    /// What it had spent in the run that this one was forked from.
    pub fn inherited(&self) -> Spend {
        self.inherited
    }
}

/// The latest output of each step, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outputs(pub(crate) Vec<(Arc<str>, Payload)>);

impl Outputs {
    pub(crate) fn parse<T: DeserializeOwned>(&self, step: &str) -> Result<Option<T>> {
        let output = self.0.iter().find(|(name, _)| &**name == step);
        let parsed = output.map(|(_, output)| output.parse()).transpose();
        parsed.map_err(|error| crate::Error::invalid(format!("the output of `{step}`: {error}")))
    }
}
