//! One process's connection to the disk: slow, and in a storm unreliable.

use std::sync::Arc;

use flyball_contracts::Timestamp;
use flyball_engine::pools::protocol::{Change, Outcome, Sum};
use flyball_engine::pools::{self, PoolStore, SpendQuery};
use flyball_engine::store::{Lease, Store};
use flyball_engine::{Error, ErrorKind, Result, async_trait};

use super::world::World;

#[derive(Clone)]
pub(super) struct FaultyStore {
    world: Arc<World>,
    process: u32,
}

impl FaultyStore {
    pub(super) fn new(world: Arc<World>) -> Self {
        world.state().processes += 1;
        let process = world.state().processes;
        Self { world, process }
    }

    pub(super) fn process(&self) -> u32 {
        self.process
    }

    /// A write may fail before it is made or after, and the process may die on either side of it.
    async fn write<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        self.hazard().await?;
        let written = write.await?;
        self.hazard().await.map(|()| written)
    }

    async fn hazard(&self) -> Result<()> {
        self.world.pause(3).await;
        self.fail_by_chance()
    }

    fn fail_by_chance(&self) -> Result<()> {
        match self.world.is_stormy() && self.world.chance(self.world.plan.commit_failure_rate / 2.0)
        {
            true => Err(Error::new(ErrorKind::Storage, "a simulated failure")),
            false => Ok(()),
        }
    }

    fn own(&self, lease: Lease) -> Lease {
        self.world.oracle().owner = self.process;
        // With the guard dropped, only the epoch keeps an earlier driver out.
        if self.world.plan.allows_takeover { Lease::new(lease.epoch(), ()) } else { lease }
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
        self.write(async { Ok(self.own(self.world.disk.create(run, entry, summary).await?)) }).await
    }

    async fn claim(&self, run: &str) -> Result<Lease> {
        self.write(async { Ok(self.own(self.world.disk.claim(run).await?)) }).await
    }

    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        let append = async {
            self.world.disk.append(run, epoch, entry, summary).await?;
            let mut oracle = self.world.oracle();
            if oracle.owner != self.process {
                oracle.violate("promise 4: a driver wrote after another had taken over".into());
            }
            Ok(())
        };
        self.write(append).await
    }

    async fn entries(&self, run: &str) -> Result<Vec<String>> {
        self.world.pause(3).await;
        self.world.disk.entries(run).await
    }

    async fn keep_snapshot(&self, run: &str, epoch: u64, snapshot: String) -> Result<()> {
        self.write(self.world.disk.keep_snapshot(run, epoch, snapshot)).await
    }

    async fn latest(&self, run: &str) -> Result<(Option<String>, Vec<String>)> {
        self.world.pause(3).await;
        self.world.disk.latest(run).await
    }

    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
        self.world.disk.post(run, position, signal).await
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
        self.fail_by_chance()?;
        self.world.disk.signals(run, skip).await
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        self.world.disk.is_leased(run).await
    }

    async fn list(&self) -> Result<Vec<(String, String)>> {
        self.world.disk.list().await
    }

    async fn delete(&self, run: &str, epoch: u64) -> Result<()> {
        self.world.disk.delete(run, epoch).await
    }
}

#[async_trait]
impl PoolStore for FaultyStore {
    async fn change(&self, change: Change) -> Outcome {
        let outcome = self.write(async { Ok(self.world.pools.change(change).await) }).await;
        outcome.map_err(|error| pools::Error::new(pools::ErrorKind::Storage, error))?
    }

    async fn remove_pool(&self, name: &str) -> pools::Result<bool> {
        self.world.pools.remove_pool(name).await
    }

    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> pools::Result<(Timestamp, Vec<(String, String)>)> {
        self.world.pools.balances(names).await
    }

    async fn booked(&self, run: &str) -> pools::Result<u64> {
        let booked = self.world.pools.booked(run).await;
        self.world.pause(3).await;
        booked
    }

    async fn sums(&self, query: &SpendQuery) -> pools::Result<Vec<Sum>> {
        self.world.pools.sums(query).await
    }
}
