//! Budgets that many runs share, such as a customer's month, and an index of what runs have spent.
//!
//! Before a call is made, its bound (the most that it can cost) is reserved in all of its run's pools, or
//! in none of them. Such a reservation is called a hold. Afterwards the call is charged its actual cost.
//! `flyball-engine` does this for its runs, and re-exports this crate as `pools`.
//!
//! ```
//! use flyball_contracts::Usd;
//! use flyball_pools::{MemoryPools, Period, Pool, Pools};
//!
//! # futures_executor::block_on(async {
//! let pools = Pools::new(MemoryPools::new()); // The SQLite and Postgres stores keep pools too.
//! pools.set(Pool::new("acme", Usd::dollars(50))?.per(Period::Month)).await?;
//! assert_eq!(pools.get("acme").await?.left(), Usd::dollars(50));
//!
//! let error = pools.get("acne").await.unwrap_err();
//! assert_eq!(error.to_string(), "there is no pool `acne`; the pools are `acme`");
//! # Ok::<(), flyball_pools::Error>(()) }).unwrap();
//! ```

mod balance;
mod book;
mod calendar;
mod error;
mod memory;
mod pool;
mod pools;
mod refusal;
mod spending;
#[cfg(feature = "sqlite")]
#[doc(hidden)]
pub mod sqlite;
mod store;
#[cfg(test)]
mod tests;
mod update;

pub use calendar::{Period, Zone};
pub use error::{Error, ErrorKind, Result};
pub use memory::MemoryPools;
pub use pool::{Pool, PoolStatus};
pub use pools::Pools;
pub use refusal::Refusal;
pub use spending::{Group, SpendQuery, Total};
pub use store::PoolStore;

/// What Flyball's drivers and stores say to each other. It is no part of the stable API.
#[doc(hidden)]
pub mod protocol {
    pub use crate::balance::Balance;
    pub use crate::book::{Book, Change, Cursor, Line, Outcome};
    pub use crate::pools::system_time;
    pub use crate::spending::{Column, Sum};
    pub use crate::update::{Charge, Grant, Spender, Update};
}
