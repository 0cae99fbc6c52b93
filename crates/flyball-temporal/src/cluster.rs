use std::fmt;

use flyball_contracts::{Budget, Payload};
use flyball_engine::machine::Signal;
use flyball_engine::{Error, ErrorKind, Event, Recording, Report, Result};
use serde::Serialize;
use temporalio_client::WorkflowExecutionStatus;

use crate::follower::Follower;
use crate::line::{Miss, persist};
use crate::server::Server;
use crate::wire::{Command, SMALL};
use crate::{Run, Settings};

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
        let line = self.server.line(id);
        match persist(self.server.settings.patience, || line.status()).await {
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
    /// Fails if the question is not open, which is so for all but one of two rival answers, or if
    /// the answer is over 128 KiB.
    pub async fn answer(
        &self,
        id: &str,
        question: &str,
        answer: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        let answer = Payload::canonical(answer)?;
        if answer.json().len() + question.len() > SMALL {
            let why = "an answer on Temporal is limited to 128 KiB; pass a reference to the rest";
            return Err(Error::new(ErrorKind::InvalidInput, why));
        }
        self.command(id, Command::Signal(Signal::Answer(question.to_owned(), answer))).await
    }

    /// Replaces the run's budget. The limits are totals. A run that was out of budget goes on at once.
    pub async fn set_budget(&self, id: &str, budget: impl Into<Budget>) -> Result<()> {
        self.command(id, Command::Signal(Signal::Budget(budget.into()))).await
    }

    /// Ends the run for good. Calls in flight are charged at their bounds, and their workers drop
    /// them at their next heartbeat.
    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.command(id, Command::Signal(Signal::Cancel)).await
    }

    pub(crate) async fn command(&self, id: &str, command: Command) -> Result<()> {
        let (line, key) = (self.server.line(id), fastrand::u128(..).to_string());
        match persist(self.server.settings.patience, || line.command(&command, &key)).await {
            Ok(taken) => taken.map_err(|why| Error::new(ErrorKind::InvalidInput, why)),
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
