//! The state of one chain in progress, and of the node run that it is at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Account, Budget, Finding, Payload, Spend, Task};
use indexmap::IndexSet;

use super::record::{Bound, LaneId, Slot};
use crate::{CallFailure, ChildState, Escalation, Fault};

#[derive(Debug)]
pub(super) struct Lane {
    pub(super) child: Option<ChildOf>,
    pub(super) position: usize,
    pub(super) phase: Phase,
    pub(super) steps: Vec<Progress>,
    pub(super) findings: IndexSet<Finding>,
    pub(super) account: Account,
    pub(super) inherited: Spend,
    pub(super) elapsed: Duration,
    /// The node run at `position`, once it has begun.
    pub(super) node: Option<Box<NodeRun>>,
}

#[derive(Debug)]
pub(super) struct ChildOf {
    pub(super) id: Arc<str>,
    pub(super) task: Arc<Task>,
    /// The position of its fan-out in the main chain.
    pub(super) fan_out: usize,
    pub(super) after: Vec<LaneId>,
    pub(super) dependents: Vec<LaneId>,
    /// What the step that last reopened the child left for it.
    pub(super) note: Option<Payload>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Phase {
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
pub(super) struct Progress {
    pub(super) output: Option<Payload>,
    pub(super) visits: u32,
    /// How often gates have sent work back to this step.
    pub(super) retries: u32,
}

impl Lane {
    pub(super) fn new(child: Option<ChildOf>, steps: usize) -> Self {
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

    pub(super) fn fan_out(&self) -> Option<usize> {
        self.child.as_ref().map(|child| child.fan_out)
    }

    /// The lane's own budget. The main chain has none besides the run's.
    pub(super) fn slice(&self) -> Budget {
        self.child.as_ref().map(|child| child.task.budget()).unwrap_or_default()
    }

    pub(super) fn iteration(&self) -> u32 {
        self.steps.iter().map(|step| step.retries).sum()
    }

    pub(super) fn node(&mut self) -> &mut NodeRun {
        self.node.get_or_insert_default()
    }
}

/// What outlasts the executions of one node run, so that a later one replays the earlier ones.
#[derive(Debug, Default)]
pub(super) struct NodeRun {
    pub(super) calls: BTreeMap<Slot, CallRecord>,
    pub(super) asks: BTreeMap<Slot, AskRecord>,
    pub(super) spend: Spend,
    pub(super) overrun: bool,
    /// How many of its workers have been lost since a call last returned.
    pub(super) losses: u32,
    /// The journal position at which the latest question, or call that did not fail, was begun. The
    /// node has built on failures before it, so they are replayed; later ones are tried again.
    pub(super) progress: u64,
    /// Whether this execution has made a call, and not only replayed some.
    pub(super) has_called: bool,
    /// Whether an answer or a new budget came during this execution, which may have missed it.
    pub(super) has_news: bool,
    /// The calls that happened or may have, and that this execution has not made again: by name,
    /// then in the order in which they were made.
    pub(super) unclaimed: BTreeMap<(String, u64), Slot>,
    /// The open questions that this execution has not asked again.
    pub(super) unasked: BTreeSet<Slot>,
}

impl NodeRun {
    pub(super) fn begin_execution(&mut self) {
        (self.has_called, self.has_news) = (false, false);
        let made =
            self.calls.iter().filter(|(_, call)| !matches!(call.state, CallState::Failed { .. }));
        self.unclaimed =
            made.map(|(slot, call)| ((slot.0.clone(), call.reserved_at), slot.clone())).collect();
        let open = self.asks.iter().filter(|(_, ask)| ask.answer.is_none());
        self.unasked = open.map(|(slot, _)| slot.clone()).collect();
    }

    pub(super) fn first_unclaimed(&self, name: &str) -> Option<&Slot> {
        let named = (name.to_owned(), 0)..=(name.to_owned(), u64::MAX);
        self.unclaimed.range(named).next().map(|(_, slot)| slot)
    }
}

#[derive(Debug)]
pub(super) struct CallRecord {
    /// A journal position.
    pub(super) reserved_at: u64,
    /// Part of the idempotency key. It stays the same only when a call in doubt is tried again.
    pub(super) generation: u32,
    /// Kept until it settles.
    pub(super) payee: Option<String>,
    pub(super) state: CallState,
}

#[derive(Debug)]
pub(super) enum CallState {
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
pub(super) enum Doubt {
    Unasked,
    Asked(String),
    Retry,
    GiveUp,
}

#[derive(Debug)]
pub(super) struct AskRecord {
    pub(super) question: String,
    pub(super) prompt: Payload,
    pub(super) answer: Option<Payload>,
}
