//! One day's dollars, as a pool. It is stored with the rest of the state, so that a call and its bound
//! are taken in one commit. The day is the co-worker's own, since it ends the other daily caps too.

use std::time::Duration;

use flyball_contracts::{Timestamp, Usd};
use flyball_pools::Pool;
use flyball_pools::protocol::{Balance, Book, Change, Charge, Grant, Spender, Update};
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result};

const POOL: &str = "coworker";

/// There is no pool until the day's first call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Allowance(Option<Balance>);

impl Allowance {
    /// Makes the pool with `spent` in it, or else only changes its limit.
    pub(super) fn set(&mut self, limit: Usd, spent: Usd, now: Timestamp) -> Result<()> {
        let is_new = self.0.is_none();
        self.apply(&Change::Set(Pool::new(POOL, limit).map_err(broken)?), now)?;
        if is_new { self.charge(None, spent, now) } else { Ok(()) }
    }

    /// Says whether the bound of the call with this number fits. It counts as spent until it is charged.
    pub(super) fn hold(&mut self, call: u32, bound: Usd, now: Timestamp) -> Result<bool> {
        let wants = vec![(call.into(), bound.into())];
        Ok(self.apply(&Change::Update(Update { wants, ..update() }), now)? == [Grant::Held])
    }

    pub(super) fn charge(&mut self, call: Option<u32>, cost: Usd, now: Timestamp) -> Result<()> {
        let (hold, cost) = (call.map(u64::from), cost.into());
        let charges = vec![Charge { position: 1, at: now, hold, payee: None, cost }];
        self.apply(&Change::Update(Update { charges, ..update() }), now).map(drop)
    }

    pub(super) fn spent(&self, now: Timestamp) -> Usd {
        let status = self.0.clone().map(|balance| balance.status_at(now));
        status.map_or(Usd::ZERO, |status| status.spent() + status.held())
    }

    fn apply(&mut self, change: &Change, now: Timestamp) -> Result<Vec<Grant>> {
        let mut book = Book::default();
        book.pools.extend(self.0.take().map(|balance| (POOL.to_owned(), balance)));
        let outcome = book.apply(change, now);
        self.0 = book.pools.remove(POOL);
        outcome.map_err(broken)
    }
}

fn update() -> Update {
    let run = Spender { pools: vec![POOL.to_owned()], ..Spender::default() };
    Update { run, keep_for: Some(Duration::ZERO), ..Update::default() }
}

fn broken(error: flyball_pools::Error) -> Error {
    Error::new(Code::Storage, error)
}
