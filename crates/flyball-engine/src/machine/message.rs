//! What passes between the machine and the nodes. All of it is serializable, so the two can be on
//! different computers.

use std::sync::Arc;

use flyball_contracts::{Finding, Payload, Task};
use serde::{Deserialize, Serialize};

use super::kernel::{Address, Change, History, Hold, Outcome, Shortage, Turn};
use super::record::{Exit, LaneId, Slot};
use super::v1::message::{Reply, Request};
use crate::report::Outputs;
use crate::{Child, FaultKind};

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

    /// Whether it says that a call in flight has cost more than its bound.
    pub(crate) fn is_overrun(&self) -> bool {
        matches!(self.body, Body::Change(_, Change::Charged(_)))
    }

    /// Whether the execution ends with it.
    pub fn is_last(&self) -> bool {
        matches!(self.body, Body::Exit(_) | Body::End(_))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Body {
    Change(Address, Change),
    End(Box<Ending>),
    /// An ending with nothing to add.
    Exit(Exit),
    /// In format 1. The number is quoted in the reply.
    Request(u64, Request),
    /// In format 1, the future of a call was dropped before it had settled.
    Abandon(Slot),
}

/// How an execution ended, and what only it knows about that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(crate) exit: Exit,
    /// Why a call that it still waited for could not be made.
    pub(crate) hold: Option<Hold>,
    /// The turn of the latest outcome that it was told of.
    pub(crate) heard: Turn,
    /// The operation whose failure it returned.
    pub(crate) blamed: Option<Address>,
}

/// What the machine tells the nodes. [`Workers`](super::Workers) obeys these.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[doc(alias = "NodeCommand")]
pub struct Order {
    pub(crate) ticket: Ticket,
    pub(crate) action: Action,
}

impl Order {
    /// For an order to do a call's work, the message that says that the work never began.
    pub(crate) fn recall(&self) -> Option<Message> {
        let Action::Notice(address, Notice::Go(_)) = self.action else { return None };
        Some(Message { ticket: self.ticket, body: Body::Change(address, Change::Unmade) })
    }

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
    Notice(Address, Notice),
    /// In format 1.
    Reply(u64, Reply),
    /// In format 1, one of the node's questions has been answered.
    Notify,
    Abort,
}

/// What a node is told of one of its operations.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// Do the call's work, under this idempotency key.
    Go(String),
    /// Nothing that the node does can end it, so the node may be set aside.
    Waiting(Option<Hold>),
    Ended(Turn, Outcome),
    /// A transient call does not fit. Nothing is recorded.
    Short(Box<Shortage>),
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) overrides: Option<Payload>,
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub(crate) history: History,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum JobInput {
    Value(Payload),
    Task(Arc<Task>),
    Children(Vec<Child>),
}
