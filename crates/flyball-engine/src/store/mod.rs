//! Where runs are kept: the [`Store`] trait, and its two implementations.

mod memory;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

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

    /// Adds a signal, with no lease.
    /// Fails with [`ErrorKind::Conflict`] unless the run has exactly `position` signals.
    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()>;

    /// A run's signals in order, without the first `skip`.
    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>>;

    /// Whether a lease on the run is held. A store that cannot tell says `true`.
    async fn is_leased(&self, run: &str) -> Result<bool>;

    /// The id and the summary of every run, oldest first.
    async fn list(&self) -> Result<Vec<(String, String)>>;

    /// Removes a run with all that it holds. The caller has its lease.
    async fn delete(&self, run: &str) -> Result<()>;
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

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
        S::create(self, run, entry, summary).await
    }

    async fn claim(&self, run: &str) -> Result<Lease> {
        S::claim(self, run).await
    }

    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        S::append(self, run, epoch, entry, summary).await
    }

    async fn entries(&self, run: &str) -> Result<Vec<String>> {
        S::entries(self, run).await
    }

    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
        S::post(self, run, position, signal).await
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
        S::signals(self, run, skip).await
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        S::is_leased(self, run).await
    }

    async fn list(&self) -> Result<Vec<(String, String)>> {
        S::list(self).await
    }

    async fn delete(&self, run: &str) -> Result<()> {
        S::delete(self, run).await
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
