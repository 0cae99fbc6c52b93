//! What clients, workflows and workers say to each other. Temporal stores most of it in histories
//! that later releases must replay, so a change here must keep the old form readable.

use std::time::Duration;

use flyball_contracts::{Budget, Timestamp};
use flyball_engine::machine::{Signal, Ticket};
use flyball_engine::pools::protocol::{Grant, Update};
use flyball_engine::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use temporalio_common::ActivityDefinition;

use crate::chunk::Chunk;

/// The room in a payload that travels alone. Temporal's limit is 2 MB.
pub(crate) const LARGE: usize = 1280 << 10;
/// The room in an update or its reply. Ten of each may share one message, whose limit is 4 MB.
pub(crate) const SMALL: usize = 128 << 10;

/// The queue of the nodes. Theirs is apart, so that busy workers never hold up a workflow.
pub(crate) fn node_queue(queue: &str) -> String {
    format!("{queue}/nodes")
}

/// The input of a workflow.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Start {
    New {
        charter: Chunk,
        budget: Option<Budget>,
        pace: Pace,
    },
    /// The beginnings of two documents of the workflow that this one continues.
    Continued {
        journal: Chunk,
        live: Chunk,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pace {
    pub(crate) heartbeat: Duration,
    pub(crate) rollover: u32,
}

/// A text that a workflow serves in chunks.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Document {
    Charter,
    Journal,
    /// All that the journal lacks, once the workflow has been continued.
    Live,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(crate) document: Document,
    pub(crate) offset: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    /// `None` if the document does not reach the cursor.
    #[serde(rename = "parcel")]
    pub(crate) chunk: Option<Chunk>,
    /// Of all the journal's entries so far.
    pub(crate) checksum: Option<u32>,
    /// Why the workflow has interrupted the run, if it has.
    pub(crate) obstacle: Option<String>,
}

/// A change that a client asks for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Resume(Option<Budget>),
    Interrupt,
    Signal(Signal),
}

/// One execution of a node, on one worker.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SessionId {
    pub(crate) ticket: Ticket,
    /// The id of its activity.
    pub(crate) name: String,
}

/// The input of a node's activity.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) session: SessionId,
    /// Tells the run from an earlier one of the same id.
    pub(crate) created: Timestamp,
    pub(crate) heartbeat: Duration,
    /// `None` if a worker has the node already, and needs only an activity to report to.
    pub(crate) orders: Option<Chunk>,
}

/// The result of a node's activity.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    /// The node's last messages.
    Said(Chunk),
    Refused(Refusal),
}

/// Why a worker cannot serve a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) message: String,
    /// The step that it has no executor for, if that is why.
    pub(crate) step: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lacks_pool: bool,
}

impl From<Refusal> for Error {
    fn from(Refusal { message, step, lacks_pool }: Refusal) -> Self {
        match step {
            Some(step) => Self::new(ErrorKind::UnwiredNode, message).about(&step),
            None if lacks_pool => Self::new(ErrorKind::UnknownPool, message),
            None => Self::new(ErrorKind::Node, message),
        }
    }
}

/// How much of its orders a session has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) session: SessionId,
    pub(crate) received: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Post {
    pub(crate) receipt: Receipt,
    pub(crate) messages: Chunk,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) received: usize,
    pub(crate) orders: Chunk,
}

/// What a workflow says to a session or a client.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply<T> {
    Here(T),
    /// It is passing the run on to its successor, or taking it from the one before.
    Busy,
    /// The session has ended, or has been replaced.
    Gone,
}

/// Asks for a part of a document of the workflow with this id of Temporal's, which has been continued.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ArchiveRequest {
    pub(crate) before: String,
    pub(crate) cursor: Cursor,
}

/// The activity that runs a node. The workflow knows activities by these definitions alone.
pub(crate) struct ServeNode;

impl ActivityDefinition for ServeNode {
    type Input = Assignment;
    type Output = Ending;

    fn name(&self) -> &str {
        "flyball.node"
    }
}

/// The activity that reads from a workflow that has been continued.
pub(crate) struct ReadArchive;

impl ActivityDefinition for ReadArchive {
    type Input = ArchiveRequest;
    type Output = Chunk;

    fn name(&self) -> &str {
        "flyball.inherit"
    }
}

/// What the pools answer: a grant for each want, or why the run can have none.
pub(crate) type Booking = Result<Vec<Grant>, String>;

/// The activity that takes an update to the pools.
pub(crate) struct Book;

impl ActivityDefinition for Book {
    type Input = Update;
    type Output = Booking;

    fn name(&self) -> &str {
        "flyball.book"
    }
}
