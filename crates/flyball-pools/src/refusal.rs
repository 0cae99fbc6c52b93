use std::fmt;

use flyball_contracts::{Spend, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::PoolStatus;

/// Describes a call that did not fit a pool, with the pool's figures at the time of the refusal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pool: String,
    /// `None` if the call has no known price.
    need: Option<Usd>,
    left: Usd,
    limit: Usd,
    renews_at: Option<Timestamp>,
    /// Like `renews_at`, but by the pool's clocks, so that a reader need not know its zone.
    renews_at_local: Option<String>,
}

impl Refusal {
    pub(crate) fn new(status: &PoolStatus, bound: Spend) -> Self {
        let (pool, zone) = (status.pool(), status.pool().zone());
        let need = bound.is_priced().then(|| bound.usd());
        let renews_at = status.renews_at().filter(|_| need.is_some_and(|it| it <= pool.limit()));
        Self {
            pool: pool.name().to_owned(),
            need,
            left: status.room(),
            limit: pool.limit(),
            renews_at,
            renews_at_local: renews_at.map(|at| format!("{} {zone}", zone.show(at))),
        }
    }

    /// The pool's name.
    pub fn pool(&self) -> &str {
        &self.pool
    }

    /// The call's bound, unless it has no known price.
    pub fn need(&self) -> Option<Usd> {
        self.need
    }

    /// What the pool had left.
    pub fn left(&self) -> Usd {
        self.left
    }

    /// The pool's limit.
    pub fn limit(&self) -> Usd {
        self.limit
    }

    /// When the pool's next period begins. It is `None` if the pool has no periods, or if the call would
    /// not fit in the next period either.
    pub fn renews_at(&self) -> Option<Timestamp> {
        self.renews_at
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pool, left, limit, .. } = self;
        let Some(need) = self.need else {
            return write!(f, "the next call has no known price, so it cannot fit pool `{pool}`");
        };
        write!(f, "the next call needs {need}, and pool `{pool}` has {left} left of {limit}")?;
        match &self.renews_at_local {
            Some(time) => write!(f, "; its next period begins at {time}"),
            None => f.write_str("; it goes on only if that limit is raised"),
        }
    }
}
