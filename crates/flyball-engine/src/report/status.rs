//! How a run stands, and why it stopped.

use std::fmt;
use std::time::Duration;

use flyball_contracts::Spend;
use serde::{Deserialize, Serialize};

/// How a run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has a live driver.
    Running,
    /// Its last step returned. That says nothing of whether the work is good: read the output.
    Completed,
    /// Its main chain [escalated](crate::Report::escalation). A resume goes on.
    Escalated,
    /// Its main chain escalated, and was given up.
    GaveUp,
    /// Nothing can run until a [question](crate::Report::questions) is answered, an event comes or
    /// a [timer fires](crate::Report::wake_at).
    Waiting,
    /// The next call, or the time, [does not fit](crate::Report::shortfall).
    OutOfBudget,
    /// A node [could not work](crate::Report::fault), or a host has [set the run
    /// aside](crate::Report::is_crash_looping). A resume tries it again.
    Error,
    /// It was asked to stop, or its driver died. A resume goes on.
    Interrupted,
    /// It was cancelled.
    Cancelled,
    /// It was [enqueued](crate::Run::enqueue), or was put back by a [host](crate::Host) that stopped.
    Queued,
}

impl Status {
    /// Whether the run is over for good, so that a resume only repeats the report.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::GaveUp | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A node run that failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub(crate) step: String,
    pub(crate) kind: FaultKind,
    pub(crate) message: String,
}

/// Why a node run failed. The first two end a child; the others stop the run, so that a resume can
/// try the node again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FaultKind {
    /// The node returned an error, or panicked.
    Executor,
    /// The node's input or output was not of the agreed type.
    Contract,
    /// Something that the node needs is [unavailable](crate::Context::unavailable).
    Unavailable,
    /// The code no longer matches what the run has recorded. See [`OnChange`](crate::OnChange).
    ChangedCall,
    /// The node [reported](crate::Context::aborted) that it was told to stop.
    Aborted,
}

impl Fault {
    /// The step whose node failed.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// Why.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// The error, with its causes.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} could not finish: {}", self.step, self.message)
    }
}

/// A chain that could not go on by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Escalation {
    pub(crate) step: String,
    pub(crate) cause: Cause,
}

/// Why a chain escalated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// A gate blocked, and no retry was left.
    OutOfRetries,
    /// A gate asked for a person.
    Asked,
    /// The child's own budget has no room for more.
    OutOfSlice,
    /// The child's own time ran out.
    OutOfTime,
    /// A call cost more than its bound.
    Overrun,
    /// A gate blocked, and said that a retry would end the same way.
    NoProgress,
}

impl Escalation {
    /// The step or gate at which it happened.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// Why.
    pub fn cause(&self) -> Cause {
        self.cause
    }
}

impl fmt::Display for Escalation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = &self.step;
        match self.cause {
            Cause::OutOfRetries => write!(f, "{step} blocked the work, and no retry is left"),
            Cause::Asked => write!(f, "{step} asked for a person's ruling"),
            Cause::OutOfSlice => write!(f, "the child's own budget ran out at {step}"),
            Cause::OutOfTime => write!(f, "the child's own time ran out at {step}"),
            Cause::NoProgress => write!(f, "{step} blocked the work, and a retry changed nothing"),
            Cause::Overrun => write!(f, "a call in {step} cost more than its bound"),
        }
    }
}

/// What did not fit the run's budget or its pools.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shortfall {
    /// The next call.
    #[non_exhaustive]
    Spend {
        /// What must be left for it: its bound, or the headroom if that is more.
        reserve: Spend,
        /// The dollars that are left, if they are limited.
        usd_left: Option<flyball_contracts::Usd>,
        /// The tokens that are left, if they are limited.
        tokens_left: Option<u64>,
    },
    /// The running time, whose limit this is.
    Time(Duration),
    /// The next call does not fit a pool. [`Report::empty_pool`](crate::Report::empty_pool) says which.
    Pool,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Pool => f.write_str("the next call does not fit one of the run's pools"),
            Self::Time(limit) => write!(f, "the time limit of {limit:?} is used up"),
            Self::Spend { reserve, usd_left: Some(_), .. } if !reserve.is_priced() => {
                f.write_str("the next call has no known price, so it fits no budget in dollars")
            }
            Self::Spend { reserve, usd_left: Some(left), .. } if reserve.usd() > left => {
                write!(f, "the next call needs {}, and {left} is left", reserve.usd())
            }
            Self::Spend { reserve, tokens_left: Some(left), .. } if reserve.tokens() > left => {
                write!(f, "the next call needs {} tokens, and {left} are left", reserve.tokens())
            }
            Self::Spend { .. } => {
                f.write_str("more dollars or tokens than the budget allows are spent already")
            }
        }
    }
}
