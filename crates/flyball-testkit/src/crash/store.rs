use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use flyball_engine::store::{Lease, MemoryStore, Store};
use flyball_engine::{Error, ErrorKind, Result};

/// A store whose driver dies at one moment. Each commit has two: just before it, and just after.
#[derive(Debug, Clone)]
pub(super) struct DyingStore {
    inner: MemoryStore,
    fatal: usize,
    moments: Arc<AtomicUsize>,
}

impl DyingStore {
    pub(super) fn at(moment: usize) -> Self {
        Self { inner: MemoryStore::new(), fatal: moment, moments: Arc::default() }
    }

    pub(super) fn moments(&self) -> usize {
        self.moments.load(Ordering::Relaxed)
    }

    pub(super) fn has_died(&self) -> bool {
        self.moments() > self.fatal
    }

    fn moment(&self) -> Result<()> {
        match self.moments.fetch_add(1, Ordering::Relaxed) == self.fatal {
            true => Err(Error::new(ErrorKind::Storage, "a simulated crash")),
            false => Ok(()),
        }
    }

    async fn commit<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        self.moment()?;
        let written = write.await?;
        self.moment().map(|()| written)
    }
}

#[async_trait]
impl Store for DyingStore {
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
        self.commit(self.inner.create(run, entry, summary)).await
    }

    async fn claim(&self, run: &str) -> Result<Lease> {
        self.inner.claim(run).await
    }

    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        self.commit(self.inner.append(run, epoch, entry, summary)).await
    }

    async fn entries(&self, run: &str) -> Result<Vec<String>> {
        self.inner.entries(run).await
    }

    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
        self.inner.post(run, position, signal).await
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
        self.inner.signals(run, skip).await
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        self.inner.is_leased(run).await
    }

    async fn list(&self) -> Result<Vec<(String, String)>> {
        self.inner.list().await
    }

    async fn delete(&self, run: &str, epoch: u64) -> Result<()> {
        self.inner.delete(run, epoch).await
    }
}
