//! The stored format of a run. A change here needs a new format version and a fixture.

use std::num::NonZeroUsize;
use std::sync::Arc;

use flyball_contracts::{Budget, Finding, Payload, Spend, Timestamp};
use flyball_pools::Refusal;
use serde::{Deserialize, Serialize};

use super::kernel::{Address, Bound, Change};
use crate::report::Tags;
use crate::{CallResult, Cause, FaultKind, Graph, Status};

/// One fact of a run's journal. A driver stores records in order, as JSON, and gives them back to
/// [`Machine::restore`](super::Machine::restore).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record(pub(crate) Timestamp, pub(crate) Fact);

impl Record {
    /// The first format that has such a record.
    pub(crate) fn format(&self) -> Format {
        match &self.1 {
            Fact::Created { format, .. } => *format,
            Fact::Signalled(signal) => signal.format(),
            Fact::Changed(..) | Fact::Woken(_) | Fact::Draining => Format::TWO,
            Fact::PoolEmpty(_) | Fact::Crashed | Fact::Stopped(Status::Queued) => Format::TWO,
            _ => Format::ONE,
        }
    }
}

/// The number of a stored format. A run keeps the rules of the one that it was created in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Format(pub(crate) u32);

impl Format {
    /// Calls and questions are matched as `v1` says, and nothing else is recorded.
    pub(crate) const ONE: Self = Self(1);
    /// Every wait is an operation of the kernel.
    pub(crate) const TWO: Self = Self(2);
    pub(crate) const LATEST: Self = Self::TWO;

    pub(crate) fn is_first(&self) -> bool {
        *self == Self::ONE
    }

    pub(crate) fn check(self) -> crate::Result<Self> {
        if self <= Self::LATEST {
            return Ok(self);
        }
        let (format, latest) = (self.0, Self::LATEST.0);
        let why = format!("it has format {format}, and this release reads up to {latest}; upgrade");
        Err(crate::Error::new(crate::ErrorKind::NewerFormat, why))
    }
}

/// Format 1 did not write its number in a record.
impl Default for Format {
    fn default() -> Self {
        Self::ONE
    }
}

/// The index of a chain in progress: 0 is the main chain, and the children follow.
pub(crate) type LaneId = usize;
pub(crate) const MAIN: LaneId = 0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Fact {
    Created {
        run: Arc<str>,
        graph: Graph,
        input: Payload,
        budget: Budget,
        #[serde(default, skip_serializing_if = "Format::is_first")]
        format: Format,
        #[serde(default, skip_serializing_if = "Tags::is_empty")]
        tags: Tags,
    },
    Forked {
        run: Arc<str>,
        graph: Graph,
        budget: Budget,
    },
    Opened {
        budget: Option<Budget>,
    },
    Started(LaneId),
    /// A step in the life of one of a node's operations.
    #[serde(rename = "op")]
    Changed(LaneId, Address, Change),
    /// The node has not heard of an outcome, so it runs again if it is set aside.
    Woken(LaneId),
    Exited(LaneId, Exit),
    Signalled(Signal),
    Ticked,
    /// No node starts and no call is reserved until the run is opened again.
    Draining,
    /// A pool had no room for a call, which is held back until the run is opened again.
    PoolEmpty(Box<Refusal>),
    /// A host has found that the run's driver died.
    Crashed,
    Stopped(Status),

    // The rest are written only in runs of format 1.
    Reserved {
        lane: LaneId,
        slot: Slot,
        request: Payload,
        bound: Bound,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        payee: Option<String>,
    },
    Settled {
        lane: LaneId,
        slot: Slot,
        cost: Option<Spend>,
        result: CallResult,
    },
    Asked {
        lane: LaneId,
        slot: Slot,
        prompt: Payload,
    },
    Refused {
        lane: LaneId,
        slot: Slot,
        reason: String,
    },
    Withdrawn {
        lane: LaneId,
        slot: Slot,
    },
    Doubted {
        lane: LaneId,
        slot: Slot,
    },
}

/// A call or a question in a run of format 1: its name, and a hash of its request and of how many with
/// that name and request came before. So the order in which they are made does not matter.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Slot(pub(crate) String, pub(crate) String);

/// How one execution of a node ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Exit {
    Returned(Payload),
    Failed(FaultKind, String),
    /// With the bound of a call that the run's budget held back, if there was one.
    Parked(Option<Spend>),
    /// Parked, while it also awaited something that the engine does not record.
    ParkedEarly(Option<Spend>),
    Escalated(Cause),
    /// Its worker stopped answering.
    Lost,
    Reopened {
        child: String,
        findings: Vec<Finding>,
        note: Payload,
    },
}

/// A change from outside a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Signal {
    /// The answer to the question of this id.
    Answer(String, Payload),
    /// A new budget for the whole run.
    Budget(Budget),
    /// The end of the run.
    Cancel,
    /// An answer that says when it was given, and perhaps by whom. [`Signal::answer`] makes one.
    #[non_exhaustive]
    Answered {
        /// The question's id.
        question: String,
        /// The answer.
        answer: Payload,
        /// Who gave it.
        by: Option<String>,
        /// When. It counts against the question's deadline, however late a driver takes it.
        at: Option<Timestamp>,
    },
    /// An event for a node to [receive](crate::Context::receive). [`Signal::event`] makes one.
    #[non_exhaustive]
    Event {
        /// The name under which it is received.
        name: String,
        /// What tells it from other events of that name, and from a repeat of itself.
        id: String,
        /// What it holds.
        payload: Payload,
        /// When it was sent.
        at: Option<Timestamp>,
    },
    /// A new limit on how many nodes run at once.
    Parallel(NonZeroUsize),
    /// New [overrides](crate::Context::overrides), in place of any earlier ones.
    Overrides(Payload),
}

impl Signal {
    /// An answer, with who gave it if that is known.
    pub fn answer(question: impl Into<String>, answer: Payload, by: Option<String>) -> Self {
        Self::Answered { question: question.into(), answer, by, at: None }
    }

    /// An event. A second one with the same name and id is ignored.
    pub fn event(name: impl Into<String>, id: impl Into<String>, payload: Payload) -> Self {
        Self::Event { name: name.into(), id: id.into(), payload, at: None }
    }

    /// Dates an answer or an event that is stored for a driver to take later.
    pub fn sent_at(mut self, time: Timestamp) -> Self {
        if let Self::Answered { at, .. } | Self::Event { at, .. } = &mut self {
            *at = Some(time);
        }
        self
    }

    /// The question, the answer and who gave it, if this is an answer.
    pub(crate) fn as_answer(&self) -> Option<(&str, &Payload, Option<&str>)> {
        match self {
            Self::Answer(question, answer) => Some((question, answer, None)),
            Self::Answered { question, answer, by, .. } => Some((question, answer, by.as_deref())),
            _ => None,
        }
    }

    pub(crate) fn format(&self) -> Format {
        match self {
            Self::Answer(..) | Self::Budget(_) | Self::Cancel => Format::ONE,
            Self::Answered { .. } | Self::Event { .. } => Format::TWO,
            Self::Parallel(_) | Self::Overrides(_) => Format::TWO,
        }
    }
}
