//! The state of one chain in progress, and of the node run that it is at.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Budget, Finding, Payload, Spend, Task};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::graph::some;
use crate::machine::kernel::AccountId;
use crate::machine::record::LaneId;
use crate::machine::v1;
use crate::{ChildState, Escalation, Fault};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub(crate) child: Option<ChildOf>,
    pub(crate) position: usize,
    pub(crate) phase: Phase,
    pub(crate) steps: Vec<Progress>,
    pub(crate) findings: IndexSet<Finding>,
    /// A child's account is inside that of its parent, unless its parent is the main chain.
    pub(crate) account: AccountId,
    /// The latest children of each of its fan-outs, by position.
    pub(crate) fan_outs: BTreeMap<usize, Range<LaneId>>,
    /// All the children that it has had, those of earlier rounds included.
    pub(crate) children: Vec<Range<LaneId>>,
    pub(crate) inherited: Spend,
    pub(crate) elapsed: Duration,
    /// The node run at `position`, once it has begun.
    pub(crate) node: Option<Box<NodeRun>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChildOf {
    /// Its task's id after those of the children that it is in, such as `api/tests`.
    pub(crate) path: Arc<str>,
    pub(crate) parent: LaneId,
    pub(crate) task: Arc<Task>,
    /// The position of its fan-out in the parent's chain.
    pub(crate) fan_out: usize,
    pub(crate) after: Vec<LaneId>,
    pub(crate) dependents: Vec<LaneId>,
    /// What the step that last reopened the child left for it.
    #[serde(default, deserialize_with = "some", skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<Payload>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// This many of the siblings that it comes after are not done.
    Blocked(usize),
    Ready,
    /// `since` is on the run's count of elapsed time.
    Running {
        serial: u64,
        since: Duration,
    },
    /// With the bound of a call that the run's budget held back, if there was one.
    Parked(Option<Spend>),
    Stalled(Fault),
    /// A gate's escalation is with a person.
    Asking,
    /// The main chain waits for a resume.
    Halted(Escalation),
    /// The chain waits for this many children.
    FannedOut(usize),
    Ended(ChildState),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// JSON's `null` is an output too, so a snapshot leaves out one that is absent.
    #[serde(default, deserialize_with = "some", skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<Payload>,
    pub(crate) visits: u32,
    /// How often gates have sent work back to this step.
    pub(crate) retries: u32,
}

impl Lane {
    pub(crate) fn new(child: Option<ChildOf>, steps: usize, account: AccountId) -> Self {
        Self {
            phase: Phase::Blocked(child.as_ref().map_or(0, |child| child.after.len())),
            child,
            position: 0,
            steps: vec![Progress::default(); steps],
            findings: IndexSet::new(),
            account,
            fan_outs: BTreeMap::new(),
            children: Vec::new(),
            inherited: Spend::ZERO,
            elapsed: Duration::ZERO,
            node: None,
        }
    }

    pub(crate) fn parent(&self) -> Option<LaneId> {
        self.child.as_ref().map(|child| child.parent)
    }

    /// The lane's own budget. The main chain has none besides the run's.
    pub(crate) fn slice(&self) -> Budget {
        self.child.as_ref().map(|child| child.task.budget()).unwrap_or_default()
    }

    pub(crate) fn iteration(&self) -> u32 {
        self.steps.iter().map(|step| step.retries).sum()
    }

    pub(crate) fn node(&mut self) -> &mut NodeRun {
        self.node.get_or_insert_default()
    }
}

/// What outlasts the executions of one node run, besides its operations.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct NodeRun {
    pub(crate) spend: Spend,
    pub(crate) overrun: bool,
    /// How many of its workers have been lost since a call last returned.
    pub(crate) losses: u32,
    /// Whether something came during this execution that it may have missed.
    pub(crate) has_news: bool,
    /// Whether it was set aside while it awaited something that the engine does not record.
    pub(crate) was_parked_early: bool,
    /// Runs of format 1 have no snapshots.
    #[serde(skip)]
    pub(crate) v1: Option<Box<v1::Records>>,
}
