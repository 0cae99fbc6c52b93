//! The state of one chain in progress, and of the node run that it is at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Account, Budget, Finding, Payload, Spend, Task};
use indexmap::IndexSet;

use crate::machine::record::{Bound, LaneId, Slot};
use crate::{CallFailure, ChildState, Escalation, Fault};

#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) child: Option<ChildOf>,
    pub(crate) position: usize,
    pub(crate) phase: Phase,
    pub(crate) steps: Vec<Progress>,
    pub(crate) findings: IndexSet<Finding>,
    pub(crate) account: Account,
    pub(crate) inherited: Spend,
    pub(crate) elapsed: Duration,
    /// The node run at `position`, once it has begun.
    pub(crate) node: Option<Box<NodeRun>>,
}

#[derive(Debug)]
pub(crate) struct ChildOf {
    pub(crate) id: Arc<str>,
    pub(crate) task: Arc<Task>,
    /// The position of its fan-out in the main chain.
    pub(crate) fan_out: usize,
    pub(crate) after: Vec<LaneId>,
    pub(crate) dependents: Vec<LaneId>,
    /// What the step that last reopened the child left for it.
    pub(crate) note: Option<Payload>,
}

#[derive(Debug, Clone, PartialEq)]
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
    /// The main chain waits for this many children.
    FannedOut(usize),
    Ended(ChildState),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Progress {
    pub(crate) output: Option<Payload>,
    pub(crate) visits: u32,
    /// How often gates have sent work back to this step.
    pub(crate) retries: u32,
}

impl Lane {
    pub(crate) fn new(child: Option<ChildOf>, steps: usize) -> Self {
        Self {
            phase: Phase::Blocked(child.as_ref().map_or(0, |child| child.after.len())),
            child,
            position: 0,
            steps: vec![Progress::default(); steps],
            findings: IndexSet::new(),
            account: Account::default(),
            inherited: Spend::ZERO,
            elapsed: Duration::ZERO,
            node: None,
        }
    }

    pub(crate) fn fan_out(&self) -> Option<usize> {
        self.child.as_ref().map(|child| child.fan_out)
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

/// What outlasts the executions of one node run, so that a later one replays the earlier ones.
#[derive(Debug, Default)]
pub(crate) struct NodeRun {
    pub(crate) calls: BTreeMap<Slot, CallRecord>,
    pub(crate) asks: BTreeMap<Slot, AskRecord>,
    pub(crate) spend: Spend,
    pub(crate) overrun: bool,
    /// How many of its workers have been lost since a call last returned.
    pub(crate) losses: u32,
    /// The journal position at which the latest question, or call that did not fail, was begun. The
    /// node has built on failures before it, so they are replayed; later ones are tried again.
    pub(crate) progress: u64,
    /// Whether this execution has made a call, and not only replayed some.
    pub(crate) has_called: bool,
    /// Whether an answer or a new budget came during this execution, which may have missed it.
    pub(crate) has_news: bool,
    /// The calls that happened or may have, and that this execution has not made again: by name,
    /// then in the order in which they were made.
    pub(crate) unclaimed: BTreeMap<(String, u64), Slot>,
    /// The open questions that this execution has not asked again.
    pub(crate) unasked: BTreeSet<Slot>,
}

impl NodeRun {
    pub(crate) fn begin_execution(&mut self) {
        (self.has_called, self.has_news) = (false, false);
        let made =
            self.calls.iter().filter(|(_, call)| !matches!(call.state, CallState::Failed { .. }));
        self.unclaimed =
            made.map(|(slot, call)| ((slot.0.clone(), call.reserved_at), slot.clone())).collect();
        let open = self.asks.iter().filter(|(_, ask)| ask.answer.is_none());
        self.unasked = open.map(|(slot, _)| slot.clone()).collect();
    }

    pub(crate) fn first_unclaimed(&self, name: &str) -> Option<&Slot> {
        let named = (name.to_owned(), 0)..=(name.to_owned(), u64::MAX);
        self.unclaimed.range(named).next().map(|(_, slot)| slot)
    }
}

#[derive(Debug)]
pub(crate) struct CallRecord {
    /// A journal position.
    pub(crate) reserved_at: u64,
    /// Part of the idempotency key. It stays the same only when a call in doubt is tried again.
    pub(crate) generation: u32,
    /// Kept until it settles.
    pub(crate) payee: Option<String>,
    pub(crate) state: CallState,
}

#[derive(Debug)]
pub(crate) enum CallState {
    Open(Bound),
    Returned(Payload),
    /// `at` is a journal position.
    Failed {
        failure: CallFailure,
        at: u64,
    },
    InDoubt(Doubt),
}

#[derive(Debug)]
pub(crate) enum Doubt {
    Unasked,
    Asked(String),
    Retry,
    GiveUp,
}

#[derive(Debug)]
pub(crate) struct AskRecord {
    pub(crate) question: String,
    pub(crate) prompt: Payload,
    pub(crate) answer: Option<Payload>,
}
