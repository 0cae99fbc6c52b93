//! The stored format of a run. A change here needs a new format version and a fixture.

use std::sync::Arc;

use flyball_contracts::{Budget, Finding, Payload, Spend, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{CallResult, Cause, FaultKind, Graph, Status};

/// One fact of a run's journal. A driver stores records in order, as JSON, and gives them back to
/// [`Machine::restore`](super::Machine::restore).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record(pub(crate) Timestamp, pub(crate) Fact);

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
    Exited(LaneId, Exit),
    Signalled(Signal),
    Ticked,
    Stopped(Status),
}

/// A call or a question within a node run: its name, and a hash of its request and of how many with
/// that name and request came before. So the order in which they are made does not matter.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Slot(pub(crate) String, pub(crate) String);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bound {
    Full(Spend),
    /// The call's tokens are counted afterwards, and cannot overrun.
    MeteredTokens(Spend),
}

impl Bound {
    pub(crate) fn spend(self) -> Spend {
        let (Self::Full(spend) | Self::MeteredTokens(spend)) = self;
        spend
    }
}

/// How one execution of a node ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Exit {
    Returned(Payload),
    Failed(FaultKind, String),
    /// With the bound of a call that the run's budget held back, if there was one.
    Parked(Option<Spend>),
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
}
