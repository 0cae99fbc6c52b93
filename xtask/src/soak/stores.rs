//! The stores of the soak test, and killing a process on either side of any of their commits.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use flyball_contracts::{Timestamp, Usd};
use flyball_engine::pools::protocol::{Change, Outcome, Sum};
use flyball_engine::pools::{self, PoolStore, Pools, SpendQuery};
use flyball_engine::store::{DueQuery, Lease, SqliteStore, Store};
use flyball_engine::{Engine, async_trait};
use rustix::process::{Signal, getpid, kill_process};

pub(super) const LEASE: Duration = Duration::from_secs(3);

/// `place` is a Postgres URL, or a folder for SQLite. There the process dies at the moment `fatal`.
pub(super) async fn open(place: &str, fatal: Option<u64>) -> Result<(Engine, Pools)> {
    #[cfg(feature = "postgres")]
    if let Ok(settings) = flyball_postgres::Settings::new(place) {
        let store =
            flyball_postgres::PostgresStore::connect_with(settings.with_lease(LEASE)).await?;
        let pools = Pools::new(store.clone());
        return Ok((Engine::new(store).with_pools(pools.clone()), pools));
    }
    // Two files, as on the command line, so that no commit holds both a hold and its call.
    let left = Arc::new(AtomicU64::new(fatal.unwrap_or(u64::MAX)));
    let open =
        |file| SqliteStore::open(Path::new(place).join(file)).map(|it| Mortal(it, left.clone()));
    let pools = Pools::new(open("pools.db")?);
    Ok((Engine::new(open("runs.db")?).with_pools(pools.clone()), pools))
}

/// A store, and how many moments its process has left. Each commit has two: before it, and after.
struct Mortal(SqliteStore, Arc<AtomicU64>);

impl Mortal {
    async fn commit<T>(&self, write: impl Future<Output = T>) -> T {
        let moment = || {
            if self.1.fetch_sub(1, Ordering::SeqCst) == 0 {
                kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
            }
        };
        moment();
        (write.await, moment()).0
    }
}

#[async_trait]
impl Store for Mortal {
    async fn create(
        &self,
        run: &str,
        entry: String,
        summary: String,
    ) -> flyball_engine::Result<Lease> {
        self.commit(self.0.create(run, entry, summary)).await
    }

    async fn claim(&self, run: &str) -> flyball_engine::Result<Lease> {
        self.commit(self.0.claim(run)).await
    }

    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> flyball_engine::Result<()> {
        self.commit(self.0.append(run, epoch, entry, summary)).await
    }

    async fn entries(&self, run: &str) -> flyball_engine::Result<Vec<String>> {
        self.0.entries(run).await
    }

    async fn post(&self, run: &str, position: usize, signal: String) -> flyball_engine::Result<()> {
        self.0.post(run, position, signal).await
    }

    async fn signals(&self, run: &str, skip: usize) -> flyball_engine::Result<Vec<String>> {
        self.0.signals(run, skip).await
    }

    async fn is_leased(&self, run: &str) -> flyball_engine::Result<bool> {
        self.0.is_leased(run).await
    }

    async fn list(&self) -> flyball_engine::Result<Vec<(String, String)>> {
        self.0.list().await
    }

    async fn delete(&self, run: &str, epoch: u64) -> flyball_engine::Result<()> {
        self.0.delete(run, epoch).await
    }

    async fn due(&self, due: &DueQuery) -> flyball_engine::Result<Vec<(String, String)>> {
        self.0.due(due).await
    }

    async fn awaited_pools(&self) -> flyball_engine::Result<BTreeMap<String, Usd>> {
        self.0.awaited_pools().await
    }
}

#[async_trait]
impl PoolStore for Mortal {
    async fn change(&self, change: Change) -> Outcome {
        self.commit(self.0.change(change)).await
    }

    async fn remove_pool(&self, name: &str) -> pools::Result<bool> {
        self.0.remove_pool(name).await
    }

    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> pools::Result<(Timestamp, Vec<(String, String)>)> {
        self.0.balances(names).await
    }

    async fn booked(&self, run: &str) -> pools::Result<u64> {
        self.0.booked(run).await
    }

    async fn sums(&self, query: &SpendQuery) -> pools::Result<Vec<Sum>> {
        self.0.sums(query).await
    }
}
