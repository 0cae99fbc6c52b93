use std::sync::Arc;

use flyball_contracts::{Budget, Finding, Payload, Ruling, Spend, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{CallFailure, ChildState, Escalation, Fault, Question, Status};

/// Something that happened in a run. Events are derived from the journal, so a run's
/// [history](crate::Engine::history) holds the same ones that it [sent](crate::Run::events) live.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Event {
    pub(crate) at: Timestamp,
    /// The place in the journal of the record that it came from.
    #[serde(skip)]
    pub(crate) position: u64,
    pub(crate) child: Option<Arc<str>>,
    #[serde(flatten)]
    pub(crate) kind: EventKind,
}

impl Event {
    /// When it happened.
    pub fn at(&self) -> Timestamp {
        self.at
    }

    /// The child that it happened in, or `None` for the run and its main chain. A child of a child
    /// is named by its path, such as `api/tests`.
    pub fn child(&self) -> Option<&str> {
        self.child.as_deref()
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }
}

/// What an [`Event`] tells of.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A driver started work on the run.
    #[non_exhaustive]
    Opened {
        /// The budget that it found.
        budget: Budget,
    },
    /// The run's budget was replaced.
    #[non_exhaustive]
    BudgetSet {
        /// The new budget.
        budget: Budget,
    },
    /// The limit on how many nodes run at once was replaced.
    #[non_exhaustive]
    ParallelSet {
        /// The new limit.
        parallel: usize,
    },
    /// The run's [overrides](crate::Context::overrides) were replaced.
    #[non_exhaustive]
    OverridesSet {
        /// The new ones.
        overrides: Payload,
    },
    /// A node began to run, or to run again after it was cut off or had to wait.
    #[non_exhaustive]
    Started {
        /// Its step.
        step: Arc<str>,
        /// How often the chain has come to this step, from 1.
        attempt: u32,
        /// How many nodes the run has started, this one included. A [fork](crate::Fork) can name it.
        number: u64,
    },
    /// A call was allowed, and its bound was taken from the budget.
    #[non_exhaustive]
    Reserved {
        /// The call's name.
        call: String,
        /// The path of the [scope](crate::Context::scope) that it is in, such as `research/law`.
        #[serde(skip_serializing_if = "Option::is_none")]
        scope: Option<Arc<str>>,
        /// Its request, as canonical JSON.
        request: Payload,
        /// The most that it can cost.
        bound: Spend,
    },
    /// A call ended, and was charged.
    #[non_exhaustive]
    Settled {
        /// The call's name.
        call: String,
        /// The path of the [scope](crate::Context::scope) that it is in, such as `research/law`.
        #[serde(skip_serializing_if = "Option::is_none")]
        scope: Option<Arc<str>>,
        /// The model or the service that was [paid](crate::Call::payee).
        payee: Option<String>,
        /// What had been reserved for it.
        bound: Spend,
        /// What was charged.
        cost: Spend,
        /// How the charge was arrived at.
        charge: Charge,
        /// What came of the call.
        result: CallResult,
        /// Whether it returned nothing and never read its idempotency key. This is for tests.
        #[doc(hidden)]
        #[serde(skip)]
        ignored_key: bool,
        #[doc(hidden)]
        #[serde(skip)]
        hold: Option<u64>,
    },
    /// A call did not fit a budget, and its node was told so.
    #[non_exhaustive]
    CallRefused {
        /// The call's name.
        call: String,
        /// The path of the [scope](crate::Context::scope) that it is in, such as `research/law`.
        #[serde(skip_serializing_if = "Option::is_none")]
        scope: Option<Arc<str>>,
        /// The most that it could have cost.
        bound: Spend,
        /// Which budget, and by how much.
        reason: String,
    },
    /// A scope returned. From now on it replays as its output.
    #[non_exhaustive]
    ScopeClosed {
        /// Its path, such as `research/law`.
        scope: Arc<str>,
        /// What it returned.
        output: Payload,
        /// What its calls cost, with those of the scopes inside it.
        spend: Spend,
    },
    /// A node set a [timer](crate::Context::timer).
    #[non_exhaustive]
    TimerSet {
        /// Its name.
        name: Arc<str>,
        /// When it fires.
        until: Timestamp,
    },
    /// A node began to [wait for an event](crate::Context::receive).
    #[non_exhaustive]
    Expecting {
        /// The event's name.
        name: Arc<str>,
        /// When the node stops waiting, if it has a deadline.
        until: Option<Timestamp>,
    },
    /// An event went to a node that waited for it.
    #[non_exhaustive]
    Received {
        /// The event's name.
        name: Arc<str>,
        /// What it holds.
        payload: Payload,
    },
    /// A timer fired, or the deadline of a question or of a wait for an event came.
    #[non_exhaustive]
    Expired {
        /// The name of the timer, question or event.
        name: Arc<str>,
    },
    /// A question was closed, because its node no longer wants the answer.
    #[non_exhaustive]
    Withdrawn {
        /// The question's id.
        question: String,
    },
    /// A step returned. For a gate, [`EventKind::Ruled`] follows.
    #[non_exhaustive]
    Finished {
        /// The step.
        step: Arc<str>,
        /// What it returned.
        output: Payload,
        /// What its calls cost.
        cost: Spend,
    },
    /// A gate ruled.
    #[non_exhaustive]
    Ruled {
        /// The gate.
        gate: Arc<str>,
        /// Its ruling.
        ruling: Ruling,
        /// Its findings.
        findings: Vec<Finding>,
    },
    /// A step was passed over, because the graph skips it.
    #[non_exhaustive]
    Skipped {
        /// The step.
        step: Arc<str>,
    },
    /// Work was sent back, which used a retry.
    #[non_exhaustive]
    Retried {
        /// The gate that blocked, or the step that reopened the child.
        gate: Arc<str>,
        /// The chain's new iteration.
        iteration: u32,
        /// The length of the chain's list of findings.
        findings: usize,
    },
    /// The step after a fan-out reopened this child.
    #[non_exhaustive]
    Reopened {
        /// Its reasons.
        findings: Vec<Finding>,
    },
    /// A fan-out made its children.
    #[non_exhaustive]
    FannedOut {
        /// Their ids, in order.
        children: Vec<Arc<str>>,
    },
    /// A node was set aside until an answer, an event or a deadline comes, or the budget has room.
    #[non_exhaustive]
    Parked {
        /// The bound of the call that did not fit, if that is why.
        held_back: Option<Spend>,
    },
    /// The worker that ran a node stopped answering. The node runs again.
    #[non_exhaustive]
    Lost {
        /// Its step.
        step: Arc<str>,
    },
    /// A node failed.
    #[non_exhaustive]
    Failed {
        /// Where and why.
        fault: Fault,
    },
    /// A chain could not go on by itself.
    #[non_exhaustive]
    Escalated {
        /// Where and why.
        escalation: Escalation,
    },
    /// A question was opened, or opened again after an answer of the wrong type.
    #[non_exhaustive]
    Asked {
        /// The question.
        question: Question,
    },
    /// A question was answered.
    #[non_exhaustive]
    Answered {
        /// The question's id.
        question: String,
        /// The answer.
        answer: Payload,
        /// Who [gave it](crate::Engine::answer_as), if they said.
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// A child ended.
    #[non_exhaustive]
    Ended {
        /// How.
        state: ChildState,
    },
    /// The history so far belongs to another run, from which this one was forked.
    #[non_exhaustive]
    Forked {
        /// That run's id.
        from: Arc<str>,
    },
    /// The driver let the run go.
    #[non_exhaustive]
    Stopped {
        /// How the run stands.
        status: Status,
    },
}

/// How the charge for a call was arrived at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Charge {
    /// The call reported it.
    Reported,
    /// The call reported it, and it is more than the bound.
    Overrun,
    /// No cost was reported, so the bound was charged.
    Presumed,
}

/// What came of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallResult {
    /// It returned this value.
    Returned(Payload),
    /// It failed.
    Failed(CallFailure),
    /// It was cut off, and may or may not have happened.
    InDoubt,
    /// It was stopped before its work began, and cost nothing.
    Unmade,
}

impl EventKind {
    /// Whether a run with this event is past whatever killed its earlier drivers.
    pub(crate) fn is_progress(&self) -> bool {
        matches!(
            self,
            Self::Settled { result: CallResult::Returned(_), .. } | Self::Finished { .. }
        )
    }

    /// Whether the pools and the index of spend have to hear of it.
    pub(crate) fn is_charge(&self) -> bool {
        matches!(self, Self::Settled { cost, hold, .. } if hold.is_some() || !cost.is_zero())
    }
}
