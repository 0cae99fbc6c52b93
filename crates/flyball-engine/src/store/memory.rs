use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use async_trait::async_trait;
use indexmap::IndexMap;

use super::errors::{busy, conflict, exists, unknown};
use super::{Lease, Store};
use crate::Result;

/// A store that lasts as long as the process. Clones share their runs.
#[derive(Debug, Clone, Default)]
pub struct MemoryStore(Arc<Mutex<IndexMap<String, Kept>>>);

#[derive(Debug, Default)]
struct Kept {
    epoch: u64,
    lease: Weak<()>,
    summary: String,
    entries: Vec<String>,
    snapshot: Option<String>,
    /// How many entries the snapshot stands for.
    covered: usize,
    signals: Vec<String>,
}

impl Kept {
    fn lease(&mut self) -> Lease {
        let guard = Arc::new(());
        (self.epoch, self.lease) = (self.epoch + 1, Arc::downgrade(&guard));
        Lease::new(self.epoch, guard)
    }

    fn is_leased(&self) -> bool {
        self.lease.strong_count() > 0
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn runs(&self) -> MutexGuard<'_, IndexMap<String, Kept>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, run: &str, act: impl FnOnce(&mut Kept) -> Result<T>) -> Result<T> {
        act(self.runs().get_mut(run).ok_or_else(|| unknown(run))?)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
        let mut runs = self.runs();
        if runs.contains_key(run) {
            return Err(exists(run));
        }
        let kept = Kept { summary, entries: vec![entry], ..Kept::default() };
        Ok(runs.entry(run.to_owned()).or_insert(kept).lease())
    }

    async fn claim(&self, run: &str) -> Result<Lease> {
        self.with(run, |kept| if kept.is_leased() { Err(busy(run)) } else { Ok(kept.lease()) })
    }

    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        self.with(run, |kept| {
            if epoch != kept.epoch {
                return Err(busy(run));
            }
            kept.entries.push(entry);
            if let Some(summary) = summary {
                kept.summary = summary;
            }
            Ok(())
        })
    }

    async fn entries(&self, run: &str) -> Result<Vec<String>> {
        self.with(run, |kept| Ok(kept.entries.clone()))
    }

    async fn keep_snapshot(&self, run: &str, epoch: u64, snapshot: String) -> Result<()> {
        self.with(run, |kept| {
            if epoch != kept.epoch {
                return Err(busy(run));
            }
            (kept.snapshot, kept.covered) = (Some(snapshot), kept.entries.len());
            Ok(())
        })
    }

    async fn latest(&self, run: &str) -> Result<(Option<String>, Vec<String>)> {
        self.with(run, |kept| Ok((kept.snapshot.clone(), kept.entries[kept.covered..].to_vec())))
    }

    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
        self.with(run, |kept| {
            if position != kept.signals.len() {
                return Err(conflict(run));
            }
            kept.signals.push(signal);
            Ok(())
        })
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
        self.with(run, |kept| Ok(kept.signals.iter().skip(skip).cloned().collect()))
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        self.with(run, |kept| Ok(kept.is_leased()))
    }

    async fn list(&self) -> Result<Vec<(String, String)>> {
        Ok(self.runs().iter().map(|(run, kept)| (run.clone(), kept.summary.clone())).collect())
    }

    async fn delete(&self, run: &str, epoch: u64) -> Result<()> {
        let mut runs = self.runs();
        if runs.get(run).ok_or_else(|| unknown(run))?.epoch != epoch {
            return Err(busy(run));
        }
        runs.shift_remove(run);
        Ok(())
    }
}
