//! A run as a Temporal workflow.
//!
//! A reply to an update is sent only once the update is in the history, so no node is told to make
//! a call before its reservation is durable. No update ever waits: Temporal allows only ten at once,
//! and ten reservations that waited for their turn would keep out the settlement that they wait for.
//!
//! No update is ever rejected either. The SDK takes a task that only rejects to be one that the server
//! forgets; where the server keeps it after all, the history that follows cannot be replayed.

mod drive;
mod host;
mod inherit;
mod session;

use std::time::SystemTime;

use drive::End;
use flyball_contracts::Timestamp;
use flyball_engine::{Error, ErrorKind, Result, Summary};
use host::Host;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ApplicationFailure, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext,
    WorkflowContextView, WorkflowResult,
};

use crate::stream::{Inbox, Outbox};
use crate::wire::{
    Command, Cursor, Delivery, Document, LARGE, Post, Reading, Receipt, Refusal, Reply, SMALL,
    Start,
};

type Context = WorkflowContext<RunWorkflow>;

#[workflow]
#[derive(Default)]
pub(crate) struct RunWorkflow {
    phase: Phase,
}

#[derive(Default)]
enum Phase {
    #[default]
    Inheriting,
    Driving(Box<Host>),
    /// It has been passed on, and must not change again.
    Sealed {
        journal: Outbox,
        live: Outbox,
    },
    /// The machine has broken one of its own invariants.
    Broken(String),
}

impl Phase {
    fn host(&mut self) -> Result<&mut Host> {
        match self {
            Self::Driving(host) => Ok(host),
            Self::Broken(why) => Err(Error::new(ErrorKind::Corrupt, why)),
            _ => Err(Error::new(ErrorKind::Busy, "the run is being passed on")),
        }
    }

    fn look<T>(&self, look: impl FnOnce(&Host) -> Option<T>) -> Reply<T> {
        let Self::Driving(host) = self else { return Reply::Busy };
        look(host).map_or(Reply::Gone, Reply::Here)
    }

    fn change<T>(
        &mut self,
        time: Option<SystemTime>,
        change: impl FnOnce(&mut Host) -> Result<Option<T>>,
    ) -> Reply<T> {
        let Self::Driving(host) = self else { return Reply::Busy };
        match change(host.at(now(time))) {
            Ok(reply) => reply.map_or(Reply::Gone, Reply::Here),
            Err(error) => {
                *self = Self::Broken(error.to_string());
                Reply::Busy
            }
        }
    }

    /// Returns the input of the successor.
    fn seal(&mut self) -> Result<Start> {
        let host = self.host()?;
        let (live, journal) = (Outbox::of(&host.live())?, std::mem::take(&mut host.journal));
        let start = Start::Continued { journal: journal.next(LARGE), live: live.next(3 * SMALL) };
        *self = Self::Sealed { journal, live };
        Ok(start)
    }
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "flyball.run")]
    pub(crate) async fn run(
        cx: &mut WorkflowContext<Self>,
        start: Start,
    ) -> WorkflowResult<Summary> {
        match conduct(cx, start).await {
            Ok(End::Final(summary)) => Ok(summary),
            Ok(End::Refused(refusal)) => Err(fail(refusal).into()),
            Ok(End::Continued(start)) => {
                match cx.continue_as_new(start, ContinueAsNewOptions::default())? {}
            }
            // A workflow that failed would take its journal with it. This way Temporal tries again,
            // and a worker of another release may be able to go on.
            Err(error) => {
                cx.force_task_fail(error);
                std::future::pending().await
            }
        }
    }

    #[update(name = "post")]
    pub(crate) fn post(
        &mut self,
        cx: &mut SyncWorkflowContext<Self>,
        post: Post,
    ) -> Reply<Delivery> {
        self.phase.change(cx.workflow_time(), |host| host.exchange(post))
    }

    #[update(name = "command")]
    pub(crate) fn command(
        &mut self,
        cx: &mut SyncWorkflowContext<Self>,
        command: Command,
    ) -> Reply<Result<(), String>> {
        self.phase.change(cx.workflow_time(), |host| host.obey(command).map(Some))
    }

    /// Whether a session has orders to fetch.
    #[query(name = "peek")]
    pub(crate) fn peek(&self, _: &WorkflowContextView, receipt: Receipt) -> Reply<bool> {
        self.phase.look(|host| host.has_mail(&receipt))
    }

    /// A report may be larger than any payload, so a client folds its own from the journal.
    #[query(name = "read")]
    pub(crate) fn read(&self, _: &WorkflowContextView, cursor: Cursor) -> Reply<Reading> {
        let from = |document: &Outbox| document.after(cursor.offset, LARGE);
        let (chunk, host) = match (&self.phase, cursor.document) {
            (Phase::Driving(host), Document::Journal) => (from(&host.journal), Some(host)),
            (Phase::Driving(host), Document::Charter) => {
                (Outbox::of(&host.machine.charter()).ok().as_ref().and_then(from), None)
            }
            (Phase::Sealed { journal, .. }, Document::Journal) => (from(journal), None),
            (Phase::Sealed { live, .. }, Document::Live) => (from(live), None),
            _ => return Reply::Busy,
        };
        let checksum = host.map(|host| host.checksum.clone().finalize());
        let obstacle = host.and_then(|host| host.carried.obstacle.clone());
        Reply::Here(Reading { chunk, checksum, obstacle })
    }

    /// The status, the budget and the spend, for Temporal's own tools.
    #[query(name = "summary")]
    pub(crate) fn summary(&self, _: &WorkflowContextView) -> Reply<Summary> {
        self.phase.look(|host| Some(host.machine.summary()))
    }
}

async fn conduct(cx: &Context, start: Start) -> Result<End> {
    let host = match start {
        Start::Continued { journal, live } => inherit::inherit(cx, journal, live).await,
        Start::New { charter, budget, pace } => {
            let cut_short = || Error::new(ErrorKind::Corrupt, "the run's input is cut short");
            let charter = Inbox::default().accept_json(charter)?.pop().ok_or_else(cut_short)?;
            Host::new(charter, budget, pace, now(cx.workflow_time()))
        }
    }?;
    cx.state_mut(|workflow| workflow.phase = Phase::Driving(Box::new(host)));
    drive::drive(cx).await
}

fn fail(refusal: Refusal) -> ApplicationFailure {
    ApplicationFailure::builder(refusal.message.clone())
        .non_retryable(true)
        .details(refusal)
        .build()
}

fn now(time: Option<SystemTime>) -> Timestamp {
    let since_epoch = time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Timestamp::default() + since_epoch.unwrap_or_default()
}
