//! Where runs are kept: the [`Store`] trait, and its two implementations.

mod due;
#[doc(hidden)]
pub mod errors;
mod memory;
mod pointers;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;

use async_trait::async_trait;
pub use due::{DueQuery, Schedule};
use flyball_contracts::Usd;
pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

#[cfg(doc)]
use crate::ErrorKind;
use crate::Result;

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

    /// Whether a lease on the run is held. A store that cannot tell says `true`, and a
    /// [host](crate::Host) then takes none of its runs whose driver has died.
    async fn is_leased(&self, run: &str) -> Result<bool>;

    /// The id and the summary of every run, oldest first.
    async fn list(&self) -> Result<Vec<(String, String)>>;

    /// Removes a run with all that it holds.
    /// Fails with [`ErrorKind::Busy`] unless `epoch` is that of the latest lease.
    async fn delete(&self, run: &str, epoch: u64) -> Result<()>;

    /// Lets a run go, and returns once others can claim it. By default it drops the lease.
    async fn release(&self, _run: &str, _lease: Lease) {}

    /// A future that is ready once a signal is posted to the run after this call, if the store can
    /// tell. A driver then looks for signals a tenth as often.
    fn watch(&self, _run: &str) -> Option<Pin<Box<dyn Future<Output = ()> + Send>>> {
        None
    }

    /// The id and the summary of the runs that a [host](crate::Host) is to take, the most urgent first.
    /// None of them is leased.
    ///
    /// By default this reads every summary. To do better, keep each run's [`Schedule`] in an index.
    async fn due(&self, due: &DueQuery) -> Result<Vec<(String, String)>> {
        due::scan(self, due).await
    }

    /// The pools that runs [wait for](Schedule::pool), each with the least that any of them needs.
    /// By default this reads every summary.
    async fn awaited_pools(&self) -> Result<BTreeMap<String, Usd>> {
        due::scan_pools(self).await
    }
}

/// The right to append to a run. Dropping it lets the run go.
pub struct Lease {
    epoch: u64,
    _guard: Box<dyn Any + Send + Sync>,
    is_lost: Option<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Lease {
    /// `guard` is dropped with the lease; it may hold a lock, or be `()`.
    pub fn new(epoch: u64, guard: impl Any + Send + Sync) -> Self {
        Self { epoch, _guard: Box::new(guard), is_lost: None }
    }

    /// For a lease that can run out. Its driver asks `is_lost` before it lets any node go on, and four
    /// times a second besides, and stops once that is true.
    #[must_use]
    pub fn lost_when(self, is_lost: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_lost: Some(Box::new(is_lost)), ..self }
    }

    /// Whether another driver may have taken the run.
    pub fn is_lost(&self) -> bool {
        self.is_lost.as_ref().is_some_and(|is_lost| is_lost())
    }

    pub(crate) fn can_run_out(&self) -> bool {
        self.is_lost.is_some()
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
