//! How runs and children stand, in the words of the command line.

use std::fmt;

use flyball_contracts::OutcomeStatus;
use flyball_engine::Status;
use serde::Serialize;

/// How a run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It has a live driver.
    Running,
    /// Every child succeeded, and the checks pass on the branch.
    Done,
    /// It ended with less.
    Failed,
    /// A node could not work. A resume tries it again.
    Error,
    /// A question is open, and nothing else can run.
    Waiting,
    /// The next call, or the time, does not fit.
    OutOfBudget,
    /// It was stopped, or its driver died.
    Interrupted,
    /// It was cancelled.
    Cancelled,
    /// What is stored of it cannot be read. Only a listing shows this.
    Unreadable,
}

impl RunStatus {
    /// Whether the run is over for good, so that a resume only repeats the report.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }

    pub(crate) fn of(status: Status, outcome: Option<OutcomeStatus>) -> Self {
        match status {
            Status::Completed if outcome == Some(OutcomeStatus::Success) => Self::Done,
            Status::Completed | Status::GaveUp => Self::Failed,
            Status::Running => Self::Running,
            Status::Waiting => Self::Waiting,
            Status::OutOfBudget => Self::OutOfBudget,
            Status::Interrupted | Status::Queued => Self::Interrupted,
            Status::Cancelled => Self::Cancelled,
            _ => Self::Error,
        }
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How a child stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChildStatus {
    /// It has work left, and is not running.
    Pending,
    /// It is at work.
    Running,
    /// It waits for an answer.
    Waiting,
    /// Its next attempt does not fit the run's budget.
    OutOfBudget,
    /// It passed its gates.
    Done,
    /// It ended without passing them.
    Failed,
    /// One of its nodes could not work.
    Error,
    /// It is left out, because a child that it comes after did not succeed.
    Skipped,
    /// It had work left when its run was cancelled.
    Cancelled,
}

impl fmt::Display for ChildStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
