//! What passes between the machine and the nodes. All of it is serializable, so the two can be on
//! different computers.

use std::sync::Arc;

use flyball_contracts::{Finding, Payload, Spend, Task};
use serde::{Deserialize, Serialize};

use super::record::{Bound, Exit, LaneId, Slot};
use crate::report::Outputs;
use crate::{CallFailure, CallResult, Child, FaultKind, OnChange};

/// One execution of a node. The machine ignores messages from an execution that it has replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub(crate) lane: LaneId,
    pub(crate) serial: u64,
}

/// What a node tells the machine. [`Workers`](super::Workers) makes these.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    pub(crate) ticket: Ticket,
    pub(crate) body: Body,
}

impl Message {
    /// Says for an execution that nothing could run it. The run stops as it does for
    /// [`Context::unavailable`](crate::Context::unavailable).
    pub fn unavailable(ticket: Ticket, why: impl Into<String>) -> Self {
        Self { ticket, body: Body::Exit(Exit::Failed(FaultKind::Unavailable, why.into())) }
    }

    /// Says for an execution that its worker is gone. Its calls are in doubt, and the node runs
    /// again under a new ticket; after three losses with no call returned, the run stops.
    pub fn lost(ticket: Ticket) -> Self {
        Self { ticket, body: Body::Exit(Exit::Lost) }
    }

    /// Whether the execution ends with it.
    pub fn is_last(&self) -> bool {
        matches!(self.body, Body::Exit(_))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Body {
    /// The number is quoted in the reply.
    Request(u64, Request),
    /// The future of a call was dropped before it had settled.
    Abandon(Slot),
    Exit(Exit),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    Reserve(Reservation),
    Settle { slot: Slot, cost: Option<Spend>, result: CallResult },
    Ask { slot: Slot, prompt: Payload },
    Refuse { slot: Slot, reason: String },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reservation {
    pub(crate) slot: Slot,
    pub(crate) request: Payload,
    pub(crate) bound: Bound,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) payee: Option<String>,
    pub(crate) on_change: OnChange,
    pub(crate) repeatable: bool,
    /// Whether the rest of the node has had time to claim its own records. See [`Reply::Later`].
    pub(crate) has_waited: bool,
}

/// What the machine tells the nodes. [`Workers`](super::Workers) obeys these.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub(crate) ticket: Ticket,
    pub(crate) action: Action,
}

impl Order {
    /// The execution that it is for. All of one execution's orders go to the same workers.
    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// The step and the child, if it begins an execution.
    pub fn starts(&self) -> Option<(&str, Option<&str>)> {
        let Action::Start(job) = &self.action else { return None };
        Some((&job.step, job.task.as_deref().map(Task::id)))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Action {
    Start(Box<Job>),
    Reply(u64, Reply),
    /// One of the node's questions has been answered.
    Notify,
    Abort,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// Do the work, under this idempotency key.
    Go(String),
    /// The call's result, or the question's answer.
    Value(Payload),
    Failed(CallFailure),
    Changed,
    /// The call has no record, but this many records are unclaimed, and one has its name. Either its
    /// request has changed, or a call that runs beside it has yet to claim that one: ask again.
    Later(usize),
    /// Nothing more can be said for now.
    Wait,
}

/// What a node is given, besides the run's [`Charter`](super::Charter).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) step: Arc<str>,
    pub(crate) input: JobInput,
    pub(crate) outputs: Outputs,
    pub(crate) findings: Vec<Finding>,
    pub(crate) attempt: u32,
    pub(crate) iteration: u32,
    pub(crate) main_iteration: u32,
    pub(crate) task: Option<Arc<Task>>,
    pub(crate) after: Vec<Child>,
    pub(crate) note: Option<Payload>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum JobInput {
    Value(Payload),
    Task(Arc<Task>),
    Children(Vec<Child>),
}
