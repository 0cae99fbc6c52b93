//! Starting, following and answering the runs of a task queue.

mod follower;
mod run;

use std::fmt;

use flyball_contracts::{Budget, Payload};
use flyball_engine::machine::Signal;
use flyball_engine::{
    Error, ErrorKind, Event, IncompatibleRun, Nodes, Recording, Report, Result, SystemClock,
};
use follower::Follower;
use futures::StreamExt;
pub use run::Run;
use serde::Serialize;
use temporalio_client::WorkflowExecutionStatus;

use crate::Settings;
use crate::client::{Miss, persist};
use crate::server::Server;
use crate::wire::{Command, SMALL};

/// A task queue on a Temporal server: the place where runs are started, resumed, read and answered.
///
/// It is to a cluster what [`Engine`](flyball_engine::Engine) is to a store, and is cheap to clone.
/// Even reading or cancelling a run takes a [`Worker`](crate::Worker) on the queue. Where the server or the workers
/// do not answer, a method fails with [`ErrorKind::Unreachable`] and says which.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) server: Server,
}

impl Cluster {
    /// Fails if the server does not answer, refuses, or lacks the namespace.
    pub async fn connect(settings: Settings) -> Result<Self> {
        Ok(Self { server: Server::connect(settings).await? })
    }

    /// Prepares to start the run of this id, or to go on with it.
    pub fn run(&self, id: impl Into<String>) -> Run<'_> {
        Run::new(self, id.into())
    }

    /// Whether a run has this id. This needs no worker.
    pub async fn has_run(&self, id: &str) -> Result<bool> {
        let client = self.server.workflow_client(id);
        match persist(self.server.settings.patience, || client.status()).await {
            // A workflow fails only where its first worker has refused it, before anything is spent.
            Ok(status) => Ok(status.is_some_and(|it| it != WorkflowExecutionStatus::Failed)),
            Err(miss) => Err(self.server.complaint(miss)),
        }
    }

    /// The run as it stands.
    pub async fn report(&self, id: &str) -> Result<Report> {
        let mut follower = Follower::new(&self.server, id);
        follower.catch_up().await?;
        Ok(follower.machine()?.report())
    }

    /// All that has happened in the run.
    pub async fn history(&self, id: &str) -> Result<Vec<Event>> {
        let told = Follower::new(&self.server, id).catch_up().await?;
        Ok(told.into_iter().flat_map(|(_, events)| events).collect())
    }

    /// The run's journal so far, to keep after Temporal has let the workflow go, or to replay.
    pub async fn export(&self, id: &str) -> Result<Recording> {
        let told = Follower::new(&self.server, id).catch_up().await?;
        Recording::new(told.into_iter().map(|(record, _)| record).collect())
    }

    /// Answers an open question. A run that was waiting goes on at once.
    ///
    /// Fails with [`ErrorKind::QuestionClosed`] if the question is no longer open, which is so for all but one
    /// of two rival answers. The answer may have up to 128 KiB.
    pub async fn answer(
        &self,
        id: &str,
        question: &str,
        answer: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        // Workers of the first release can read this form, which names nobody.
        self.signal(id, Signal::Answer(question.to_owned(), Payload::canonical(answer)?)).await
    }

    /// Like [`answer`](Self::answer), and records who gave the answer. The run's [history](Cluster::history) shows it.
    pub async fn answer_as(
        &self,
        who: &str,
        id: &str,
        question: &str,
        answer: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.signal(id, Signal::answer(question, Payload::canonical(answer)?, Some(who.into())))
            .await
    }

    /// Sends the run an event, as [`Engine::send`](flyball_engine::Engine::send) does. A run that was
    /// waiting for it goes on at once. The event may have up to 128 KiB.
    pub async fn send(
        &self,
        id: &str,
        name: &str,
        event_id: &str,
        payload: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.signal(id, Signal::event(name, event_id, Payload::canonical(payload)?)).await
    }

    async fn signal(&self, id: &str, signal: Signal) -> Result<()> {
        // The rest of the room is for the names of the signal's fields.
        if serde_json::to_string(&signal)?.len() > SMALL + 128 {
            let why = "an answer or an event on Temporal is limited to 128 KiB; pass a reference to the rest";
            return Err(Error::new(ErrorKind::InvalidInput, why));
        }
        self.command(id, Command::Signal(signal)).await
    }

    /// Checks every open run of the queue against these nodes, here and with no effect, as
    /// [`Engine::check`](flyball_engine::Engine::check) does. Call it before the workers get new code.
    ///
    /// The server may take a moment to list a run that has just been started.
    pub async fn check(&self, nodes: &Nodes<'_>) -> Result<Vec<IncompatibleRun>> {
        let (server, mut broken) = (&self.server, Vec::new());
        let query = "WorkflowType = 'flyball.run' AND ExecutionStatus = 'Running'";
        let mut open = server.client.list_workflows(query, Default::default());
        while let Some(workflow) = open.next().await {
            let workflow =
                workflow.map_err(|error| server.complaint(Miss::Silent(error.to_string())))?;
            if workflow.task_queue() == server.settings.queue
                && let Some(id) = workflow.id().strip_prefix(&server.workflow_id(""))
            {
                broken.extend(self.export(id).await?.check(nodes, SystemClock::new()).await);
            }
        }
        Ok(broken)
    }

    /// Replaces the run's budget. The limits are totals. A run that was out of budget goes on at once.
    pub async fn set_budget(&self, id: &str, budget: impl Into<Budget>) -> Result<()> {
        self.command(id, Command::Signal(Signal::Budget(budget.into()))).await
    }

    /// Replaces the limit on how many of the run's nodes run at once.
    pub async fn set_parallel(&self, id: &str, parallel: std::num::NonZeroUsize) -> Result<()> {
        self.command(id, Command::Signal(Signal::Parallel(parallel))).await
    }

    /// Records settings for the run's nodes to [read](flyball_engine::Context::overrides), in place of any
    /// earlier ones.
    pub async fn set_overrides(
        &self,
        id: &str,
        overrides: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.command(id, Command::Signal(Signal::Overrides(Payload::canonical(overrides)?))).await
    }

    /// Ends the run for good. Calls in flight are charged at their bounds, and their workers drop
    /// them at their next heartbeat.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.command(id, Command::Signal(Signal::Cancel)).await
    }

    pub(crate) async fn command(&self, id: &str, command: Command) -> Result<()> {
        let (client, key) = (self.server.workflow_client(id), fastrand::u128(..).to_string());
        match persist(self.server.settings.patience, || client.command(&command, &key)).await {
            Ok(Ok(())) => Ok(()),
            // Histories hold only the words of a refusal, so its kind comes from the journal.
            Ok(Err(why)) => {
                let mut follower = Follower::new(&self.server, id);
                let refusal = match (&command, follower.catch_up().await.and(follower.machine())) {
                    (Command::Signal(signal), Ok(machine)) => machine.check(signal).err(),
                    _ => None,
                };
                Err(Error::new(refusal.map_or(ErrorKind::InvalidInput, |it| it.kind()), why))
            }
            // A workflow that has closed takes no update, but can still say how its run stands.
            Err(Miss::Unknown) => {
                let mut follower = Follower::new(&self.server, id);
                follower.catch_up().await?;
                match (&command, follower.machine()?) {
                    (Command::Signal(signal), over) if over.status().is_final() => {
                        over.check(signal)
                    }
                    (_, over) if over.status().is_final() => Ok(()),
                    _ => Err(self.server.complaint(Miss::Busy)),
                }
            }
            Err(miss) => Err(self.server.explain(id, miss).await),
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.server.settings).finish()
    }
}

/// Names the queue, the namespace and the server.
impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.server.place())
    }
}
