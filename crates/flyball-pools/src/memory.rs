use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use flyball_contracts::{Clock, Timestamp};

use crate::book::{Book, Change, Outcome};
use crate::pools::system_time;
use crate::spending::{Column, Sum};
use crate::{Group, PoolStore, Result, SpendQuery};

/// A store of pools that lasts as long as the process. Clones share their pools.
#[derive(Clone, Default)]
pub struct MemoryPools {
    book: Arc<Mutex<Book>>,
    clock: Option<Arc<dyn Clock>>,
}

impl MemoryPools {
    /// An empty store, whose periods go by the system's clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// Like [`new`](Self::new), but on a clock of your own.
    pub fn with_clock(clock: impl Clock + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..Self::default() }
    }

    fn now(&self) -> Timestamp {
        self.clock.as_ref().map_or_else(system_time, |clock| clock.now())
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl PoolStore for MemoryPools {
    async fn change(&self, change: Change) -> Outcome {
        self.book().apply(&change, self.now())
    }

    async fn remove_pool(&self, name: &str) -> Result<bool> {
        Ok(self.book().pools.remove(name).is_some())
    }

    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> Result<(Timestamp, Vec<(String, String)>)> {
        let book = self.book();
        let wanted = book.pools.iter().filter(|(name, _)| names.is_none_or(|it| it.contains(name)));
        Ok((self.now(), wanted.map(|(name, balance)| (name.clone(), balance.to_json())).collect()))
    }

    async fn booked(&self, run: &str) -> Result<u64> {
        Ok(self.book().cursors.get(run).map_or(0, |cursor| cursor.booked))
    }

    async fn sums(&self, query: &SpendQuery) -> Result<Vec<Sum>> {
        let (book, mut sums) = (self.book(), Vec::new());
        for (line, spend) in &book.lines {
            let run = &book.runs[&line.run];
            if !(query.since..query.until).contains(&line.quarter)
                || query.pool.as_ref().is_some_and(|pool| !run.pools.contains(pool))
                || query.label.as_ref().is_some_and(|it| run.labels.get(&it.0) != Some(&it.1))
            {
                continue;
            }
            let text = |text: &String| Column::Text(Some(text.clone()));
            let keys = match &query.group {
                Group::Run => vec![text(&run.id)],
                Group::Model => vec![text(&line.payee)],
                Group::Day(_) => vec![Column::Quarter(line.quarter)],
                Group::Pool if run.pools.is_empty() => vec![Column::Text(None)],
                Group::Pool => run.pools.iter().map(text).collect(),
                Group::Label(key) => vec![Column::Text(run.labels.get(key).cloned())],
            };
            sums.extend(keys.into_iter().map(|key| Sum { key, spend: *spend }));
        }
        Ok(sums)
    }
}

impl fmt::Debug for MemoryPools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryPools").finish_non_exhaustive()
    }
}
