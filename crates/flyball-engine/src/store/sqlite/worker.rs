//! The thread that owns the connection, and commits the writes that are waiting as one group.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use rusqlite::Connection;

use super::storage;
use crate::{Error, ErrorKind, Result};

/// Syncing a log that grows costs about twice as much as syncing one that is overwritten, as it is
/// after a checkpoint. Counting commits and not pages keeps a few large ones from paying for that.
const COMMITS_PER_CHECKPOINT: u64 = 64;

/// Why a query gave no result.
pub(super) enum Failure {
    /// Nothing was changed, so the rest of the group can go on.
    Refused(Error),
    /// Something may have been changed, so the whole group is undone.
    Sqlite(rusqlite::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

/// A query, erased. It is run once, then told whether its group was committed.
trait Job: Send {
    /// Fails if the group must be undone.
    fn run(&mut self, db: &Connection, path: &Path) -> Result<()>;
    fn finish(self: Box<Self>, group: Result<(), &Error>);
}

struct Query<T, F> {
    query: Option<F>,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnOnce(&Connection) -> Result<T, Failure> + Send> Job for Query<T, F> {
    fn run(&mut self, db: &Connection, path: &Path) -> Result<()> {
        self.result = match self.query.take().map(|query| query(db)) {
            None => None,
            Some(Ok(value)) => Some(Ok(value)),
            Some(Err(Failure::Refused(error))) => Some(Err(error)),
            Some(Err(Failure::Sqlite(error))) => return Err(storage(path, &error)),
        };
        Ok(())
    }

    fn finish(self: Box<Self>, group: Result<(), &Error>) {
        let Self { result, reply, .. } = *self;
        let group = group.map_err(|error| Error::new(error.kind(), error));
        // The caller may have lost interest.
        let _ = reply.send(group.and_then(|()| result.unwrap_or_else(|| Err(stopped()))));
    }
}

enum Work {
    Read(Box<dyn Job>),
    Write(Box<dyn Job>),
}

#[derive(Debug)]
pub(super) struct Worker {
    running: Option<(mpsc::Sender<Work>, JoinHandle<()>)>,
}

impl Worker {
    pub(super) fn start(db: Connection, path: PathBuf) -> Result<Self> {
        let (queue, work) = mpsc::channel();
        let thread = std::thread::Builder::new().name("flyball-sqlite".into());
        let thread = thread.spawn(move || serve(&db, &path, &work));
        let thread = thread.map_err(|error| Error::new(ErrorKind::Storage, error))?;
        Ok(Self { running: Some((queue, thread)) })
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        self.submit(Work::Read, query).await
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        self.submit(Work::Write, query).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        work: fn(Box<dyn Job>) -> Work,
        query: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let job = Box::new(Query { query: Some(query), result: None, reply });
        let (queue, _) = self.running.as_ref().ok_or_else(stopped)?;
        queue.send(work(job)).map_err(|_| stopped())?;
        result.await.map_err(|_| stopped())?
    }
}

/// Waits for the connection to close, so that the file is whole when the store is gone.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.running.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Storage, "the store's thread has stopped")
}

fn serve(db: &Connection, path: &Path, work: &mpsc::Receiver<Work>) {
    let mut commits = 0_u64;
    while let Some(first) = next(work) {
        let mut writes = Vec::new();
        for work in std::iter::once(first).chain(work.try_iter().take(1023)) {
            match work {
                Work::Write(job) => writes.push(job),
                Work::Read(mut job) => {
                    let result = job.run(db, path);
                    job.finish(result.as_ref().copied());
                }
            }
        }
        if !writes.is_empty() {
            let result = commit(db, path, &mut writes);
            writes.into_iter().for_each(|job| job.finish(result.as_ref().copied()));
            commits += 1;
            if commits.is_multiple_of(COMMITS_PER_CHECKPOINT) {
                // A failure leaves the log as it is, and loses nothing.
                let _ = db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            }
        }
    }
}

/// A run's next commit often follows at once, and waking a sleeping thread for it costs a good part
/// of a commit. So look out for a moment before going to sleep.
fn next(work: &mpsc::Receiver<Work>) -> Option<Work> {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(250) {
        if let Ok(work) = work.try_recv() {
            return Some(work);
        }
        std::thread::yield_now();
    }
    work.recv().ok()
}

fn commit(db: &Connection, path: &Path, writes: &mut [Box<dyn Job>]) -> Result<()> {
    let execute = |sql| {
        let done = db.prepare_cached(sql).and_then(|mut statement| statement.execute([]));
        done.map(drop).map_err(|error| storage(path, &error))
    };
    execute("BEGIN IMMEDIATE")?;
    let result = writes.iter_mut().try_for_each(|job| job.run(db, path));
    let result = result.and_then(|()| execute("COMMIT"));
    if !db.is_autocommit() {
        execute("ROLLBACK")?;
    }
    result
}
