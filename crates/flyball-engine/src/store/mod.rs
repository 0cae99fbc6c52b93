//! Where runs are kept: the [`Store`] trait, and its two implementations.

mod memory;
mod pointers;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::any::Any;
use std::fmt;

use async_trait::async_trait;
pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

use crate::{Error, ErrorKind, Result};

/// Keeps, for each run, a list of journal entries, a summary and a list of signals.
///
/// All three are text that the store need not understand, and that holds no NUL. A method that
/// changes something does all of it or none of it, and returns only once the change is durable.
/// Every method but `create` and `list` fails with [`ErrorKind::UnknownRun`] if there is no such run.
#[async_trait]
pub trait Store: Send + Sync {
    /// Adds a run with its first entry, leased to the caller.
    /// Fails with [`ErrorKind::RunExists`] if the id is taken.
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease>;

    /// Leases a run to the caller, with an epoch higher than any before.
    ///
    /// A store that can tell that an earlier lease is still held fails with [`ErrorKind::Busy`].
    /// One that cannot may take the run over: the epoch then fences the earlier driver off.
    /// Such a store must never give an id the same epoch twice, even if its run was deleted between.
    async fn claim(&self, run: &str) -> Result<Lease>;

    /// Adds an entry, and replaces the summary if one is given.
    /// Fails with [`ErrorKind::Busy`] unless `epoch` is that of the latest lease.
    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()>;

    /// A run's entries, in order.
    async fn entries(&self, run: &str) -> Result<Vec<String>>;

    /// Keeps a snapshot, which stands for all the run's entries so far, in place of any earlier one.
    /// Fails with [`ErrorKind::Busy`] unless `epoch` is that of the latest lease.
    ///
    /// A snapshot is a cache, and a store may lose it. By default none is kept, so reading a run
    /// takes time in proportion to its whole journal. Implement this and [`Store::latest`] together.
    async fn keep_snapshot(&self, _run: &str, _epoch: u64, _snapshot: String) -> Result<()> {
        Ok(())
    }

    /// A run's snapshot with the entries that came after it, or else all its entries.
    async fn latest(&self, run: &str) -> Result<(Option<String>, Vec<String>)> {
        Ok((None, self.entries(run).await?))
    }

    /// Adds a signal, with no lease.
    /// Fails with [`ErrorKind::Conflict`] unless the run has exactly `position` signals.
    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()>;

    /// A run's signals in order, without the first `skip`.
    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>>;

    /// Whether a lease on the run is held. A store that cannot tell says `true`.
    async fn is_leased(&self, run: &str) -> Result<bool>;

    /// The id and the summary of every run, oldest first.
    async fn list(&self) -> Result<Vec<(String, String)>>;

    /// Removes a run with all that it holds.
    /// Fails with [`ErrorKind::Busy`] unless `epoch` is that of the latest lease.
    async fn delete(&self, run: &str, epoch: u64) -> Result<()>;
}

/// The right to append to a run. Dropping it lets the run go.
pub struct Lease {
    epoch: u64,
    _guard: Box<dyn Any + Send + Sync>,
}

impl Lease {
    /// `guard` is dropped with the lease; it may hold a lock, or be `()`.
    pub fn new(epoch: u64, guard: impl Any + Send + Sync) -> Self {
        Self { epoch, _guard: Box::new(guard) }
    }

    /// The number to append under.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}

fn unknown(run: &str) -> Error {
    Error::new(ErrorKind::UnknownRun, format!("there is no run `{run}`"))
}

fn exists(run: &str) -> Error {
    Error::new(ErrorKind::RunExists, format!("there is a run `{run}` already"))
}

fn busy(run: &str) -> Error {
    Error::new(ErrorKind::Busy, format!("run `{run}` has another driver"))
}

fn conflict(run: &str) -> Error {
    Error::new(ErrorKind::Conflict, format!("run `{run}` got another signal meanwhile"))
}
