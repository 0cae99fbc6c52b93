use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use flyball_contracts::Timestamp;

use crate::balance::Balance;
use crate::book::{Change, Outcome};
use crate::pool::is_name;
use crate::update::Update;
use crate::{Error, ErrorKind, Pool, PoolStatus, PoolStore, Result, SpendQuery, Total};

/// An error names no more pools than this.
const MAX_LISTED: usize = 20;

/// The pools of a store, and its index of spend. It is cheap to clone.
#[derive(Clone)]
pub struct Pools(Arc<dyn PoolStore>);

impl Pools {
    /// The pools that this store keeps.
    pub fn new(store: impl PoolStore + 'static) -> Self {
        Self(Arc::new(store))
    }

    /// Creates a pool, or updates the pool with the same name. The amount spent in the current period is kept.
    /// A new limit or kind of period applies at once, and a new zone from the next period.
    pub async fn set(&self, pool: Pool) -> Result<()> {
        self.0.change(Change::Set(pool)).await.map(drop)
    }

    /// How a pool stands. If there is no such pool, the error lists those that there are.
    pub async fn get(&self, name: &str) -> Result<PoolStatus> {
        match self.find(&[name.to_owned()]).await?.pop() {
            Some(status) => status,
            None => Err(self.explain(Error::unknown(name)).await),
        }
    }

    /// Every pool, in the order of their names.
    pub async fn list(&self) -> Result<Vec<PoolStatus>> {
        self.statuses(None).await?.into_iter().collect()
    }

    /// Removes a pool. Its runs cannot go on until it is made again, and what they have spent stays in the index.
    pub async fn remove(&self, name: &str) -> Result<()> {
        match is_name(name) && self.0.remove_pool(name).await? {
            true => Ok(()),
            false => Err(self.explain(Error::unknown(name)).await),
        }
    }

    /// Sums what runs have spent, those that were deleted included. It reads no journal.
    pub async fn spend(&self, query: SpendQuery) -> Result<Vec<Total>> {
        Ok(query.totals(self.0.sums(&query).await?))
    }

    /// Those of these pools that exist.
    #[doc(hidden)]
    pub async fn find(&self, names: &[String]) -> Result<Vec<Result<PoolStatus>>> {
        let names: Vec<_> = names.iter().filter(|name| is_name(name)).cloned().collect();
        self.statuses(Some(&names)).await
    }

    #[doc(hidden)]
    pub async fn update(&self, update: Update) -> Outcome {
        match self.0.change(Change::Update(update)).await {
            Err(error) if error.kind() == ErrorKind::UnknownPool => Err(self.explain(error).await),
            outcome => outcome,
        }
    }

    #[doc(hidden)]
    pub async fn booked(&self, run: &str) -> Result<u64> {
        self.0.booked(run).await
    }

    async fn statuses(&self, names: Option<&[String]>) -> Result<Vec<Result<PoolStatus>>> {
        let (now, rows) = self.0.balances(names).await?;
        let status = |(name, json): (String, String)| Balance::from_json(&name, &json);
        Ok(rows.into_iter().map(|row| Ok(status(row)?.status_at(now))).collect())
    }

    /// Adds the pools that exist to the error about one that does not.
    async fn explain(&self, error: Error) -> Error {
        let Ok((_, rows)) = self.0.balances(None).await else { return error };
        let names: Vec<_> =
            rows.iter().take(MAX_LISTED).map(|row| format!("`{}`", row.0)).collect();
        let known = match (rows.len() - names.len(), names.join(", ")) {
            (_, names) if names.is_empty() => "no pool has been made yet".to_owned(),
            (0, names) => format!("the pools are {names}"),
            (more, names) => format!("the pools are {names} and {more} more"),
        };
        Error::new(error.kind(), format!("{error}; {known}"))
    }
}

impl fmt::Debug for Pools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pools").finish_non_exhaustive()
    }
}

/// Periods go by the calendar, so this clock keeps going while a computer sleeps.
pub fn system_time() -> Timestamp {
    Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
