//! A pool as its owner sets it, and as it stands.

use flyball_contracts::{Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::{Error, Period, Result, Zone};

/// A named limit in dollars, which many runs share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    name: String,
    limit: Usd,
    period: Option<Period>,
    zone: Zone,
}

impl Pool {
    /// A pool whose limit is for all time. Fails unless the name has 1 to 200 characters, with no
    /// control character and no space at either end.
    pub fn new(name: impl Into<String>, limit: Usd) -> Result<Self> {
        let name = name.into();
        if !is_name(&name) {
            return Err(Error::invalid(format!(
                "{name:?} cannot be a pool's name; use 1 to 200 characters, \
                 with no control character and no space at either end"
            )));
        }
        Ok(Self { name, limit, period: None, zone: Zone::default() })
    }

    /// Renews the limit with each period. What a period leaves unspent is not carried over.
    #[must_use]
    pub fn per(self, period: Period) -> Self {
        Self { period: Some(period), ..self }
    }

    /// Sets the time zone in which each period begins at midnight. The default is UTC.
    #[must_use]
    pub fn in_zone(self, zone: Zone) -> Self {
        Self { zone, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The most that its runs may spend in one period.
    pub fn limit(&self) -> Usd {
        self.limit
    }

    /// How often the limit is renewed, if it is.
    pub fn period(&self) -> Option<Period> {
        self.period
    }

    /// The zone of its periods.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }
}

pub(crate) fn is_name(name: &str) -> bool {
    (1..=200).contains(&name.chars().count())
        && !name.contains(char::is_control)
        && name.trim() == name
}

/// A pool in its current period.
#[derive(Debug, Clone, PartialEq)]
pub struct PoolStatus {
    pub(crate) pool: Pool,
    pub(crate) spent: Usd,
    pub(crate) held: Usd,
    pub(crate) began_at: Timestamp,
    pub(crate) renews_at: Option<Timestamp>,
}

impl PoolStatus {
    /// Its settings.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The amount spent in this period. A call whose driver died while it was in flight counts at its bound.
    pub fn spent(&self) -> Usd {
        self.spent
    }

    /// The bounds of the calls in flight.
    pub fn held(&self) -> Usd {
        self.held
    }

    /// What is neither spent nor held.
    pub fn left(&self) -> Usd {
        self.pool.limit.saturating_sub(self.spent + self.held)
    }

    /// The largest bound that fits now, or will if the calls in flight cost nothing.
    #[doc(hidden)]
    pub fn room(&self) -> Usd {
        self.pool.limit.saturating_sub(self.spent)
    }

    /// When the period began. For a pool with no periods, that is when it was made.
    pub fn began_at(&self) -> Timestamp {
        self.began_at
    }

    /// When the next period begins, if the pool has periods.
    pub fn renews_at(&self) -> Option<Timestamp> {
        self.renews_at
    }
}
