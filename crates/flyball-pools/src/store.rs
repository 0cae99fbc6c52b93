use async_trait::async_trait;
use flyball_contracts::Timestamp;

use crate::book::{Change, Outcome};
use crate::spending::Sum;
use crate::{Result, SpendQuery};

/// Keeps pools and the index of spend. Give one to [`Pools::new`](crate::Pools::new).
///
/// [`MemoryPools`](crate::MemoryPools) and Flyball's SQLite and Postgres stores are such stores. Its
/// methods may change, so it is not for other crates to implement.
#[async_trait]
pub trait PoolStore: Send + Sync {
    /// Applies a change durably, by the store's own clock.
    #[doc(hidden)]
    async fn change(&self, change: Change) -> Outcome;

    /// Returns whether there was such a pool.
    #[doc(hidden)]
    async fn remove_pool(&self, name: &str) -> Result<bool>;

    /// The store's time, and the name and balance of these pools, or of all, in the order of their names.
    #[doc(hidden)]
    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> Result<(Timestamp, Vec<(String, String)>)>;

    /// The position in a run's journal up to which its charges are booked.
    #[doc(hidden)]
    async fn booked(&self, run: &str) -> Result<u64>;

    #[doc(hidden)]
    async fn sums(&self, query: &SpendQuery) -> Result<Vec<Sum>>;
}
