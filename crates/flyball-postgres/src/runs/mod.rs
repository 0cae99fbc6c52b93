//! Writing to runs. One task commits whatever is waiting as a group, in two round trips: it locks and
//! reads the group's runs, applies each write to them in memory, and then saves them.

mod group;

use std::sync::Arc;

use flyball_engine::store::Lease;
use flyball_engine::{Error, ErrorKind, Result};
pub(crate) use group::Action;
use group::{Group, Write};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::connection::{Line, RETRY, Server};
use crate::error::Failure;
use crate::session::{Moment, Session};

const MAX_GROUP: usize = 1024;

/// A write gives the epoch of a new lease, if it takes one.
type Written = Result<Option<u64>>;
type Job = (Write, oneshot::Sender<Result<Option<Lease>>>);

/// The way to the task, which ends when the last of these and the last lease are gone.
#[derive(Debug, Clone)]
pub(crate) struct Writer(mpsc::UnboundedSender<Job>);

impl Writer {
    pub(crate) fn start(server: &Arc<Server>) -> Self {
        let (sender, jobs) = mpsc::unbounded_channel();
        let task = Task {
            server: server.clone(),
            line: Line::new(server),
            own: sender.downgrade(),
            session: Arc::new(Session::new(server.settings.lease)),
            groups: 0,
        };
        tokio::spawn(task.serve(jobs));
        Self(sender)
    }

    pub(crate) async fn write(&self, run: &str, action: Action) -> Result<Option<Lease>> {
        let stopped = || Error::new(ErrorKind::Storage, "the store's task has stopped");
        self.send(run.to_owned(), action).await.map_err(|_| stopped())?
    }

    fn send(&self, run: String, action: Action) -> oneshot::Receiver<Result<Option<Lease>>> {
        let (reply, result) = oneshot::channel();
        // If the task has stopped, the receiver says so.
        let _ = self.0.send((Write { run, action }, reply));
        result
    }
}

/// Lets its run go when it is dropped.
struct Guard {
    writer: Writer,
    run: String,
    epoch: u64,
}

impl Drop for Guard {
    fn drop(&mut self) {
        drop(self.writer.send(std::mem::take(&mut self.run), Action::Release(self.epoch)));
    }
}

struct Task {
    server: Arc<Server>,
    line: Line,
    own: mpsc::WeakUnboundedSender<Job>,
    /// Each lease has a clone, so the count says whether there are any.
    session: Arc<Session>,
    /// How many groups it has begun.
    groups: i64,
}

impl Task {
    async fn serve(mut self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        loop {
            let (mut group, heartbeat) = (Vec::new(), self.server.settings.lease / 5);
            match timeout(heartbeat, jobs.recv_many(&mut group, MAX_GROUP)).await {
                Ok(0) => return,
                Err(_) if Arc::strong_count(&self.session) == 1 || self.session.is_lost() => {
                    continue;
                }
                // Even an empty group renews the session.
                _ => self.answer(group).await,
            }
        }
    }

    async fn answer(&mut self, jobs: Vec<Job>) {
        // With no lease to keep, a fresh session leaves the group the most time.
        if self.session.is_lost()
            || Arc::strong_count(&self.session) == 1 && self.session.is_ageing()
        {
            self.session = Arc::new(Session::new(self.server.settings.lease));
        }
        let (writes, replies): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let results = self.commit(&writes).await.unwrap_or_else(|failure| {
            // The group may have taken leases that nobody knows of, or failed to let some go.
            self.session.end();
            writes.iter().map(|_| Err(self.server.error(&failure))).collect()
        });
        for ((write, reply), result) in writes.into_iter().zip(replies).zip(results) {
            // A caller that has lost interest drops the lease, which lets the run go.
            let _ = reply.send(result.map(|epoch| self.lease(write.run, epoch?)));
        }
    }

    fn lease(&self, run: String, epoch: u64) -> Option<Lease> {
        let (guard, session) =
            (Guard { writer: Writer(self.own.upgrade()?), run, epoch }, self.session.clone());
        Some(Lease::new(epoch, guard).lost_when(move || session.is_lost()))
    }

    /// Tries until the session runs out, so that a restart of the server loses no paid result.
    async fn commit(&mut self, writes: &[Write]) -> Result<Vec<Written>, Failure> {
        self.groups += 1;
        let mut results = Vec::new();
        loop {
            let sent = Moment::now();
            match self.server.in_time(self.attempt(writes, &mut results)).await {
                Ok(()) => {
                    self.session.renew(sent);
                    return Ok(results);
                }
                Err(failure) => {
                    self.line.hang_up();
                    if !failure.is_transient() || self.session.is_lost() {
                        return Err(failure);
                    }
                    tracing::warn!(error = %self.server.error(&failure), "a commit will be tried again");
                    sleep(RETRY).await;
                }
            }
        }
    }

    /// An attempt whose reply was lost may have been committed. The session's row then has the number of
    /// the group, and `results` are still those of that attempt.
    async fn attempt(&self, writes: &[Write], results: &mut Vec<Written>) -> Result<(), Failure> {
        let (connection, settings) = (self.line.connection().await?, &self.server.settings);
        let Some(mut group) =
            Group::load(&connection, (self.session.id, self.groups), settings.lease, writes)
                .await?
        else {
            return connection.pipeline(&[("COMMIT", &[])]).await.map(drop);
        };
        *results = writes.iter().map(|write| group.apply(write)).collect();
        group.save(&connection, &settings.schema).await
    }
}
