//! Questions to the index of spend, and their answers.

use std::collections::BTreeMap;

use flyball_contracts::{Spend, Timestamp, Usd};
use serde::Serialize;

use crate::Zone;
use crate::calendar::quarter_of;

/// The stores keep times as signed numbers.
const LATEST: Timestamp = Timestamp::from_millis(i64::MAX as u64);

/// What spend is summed by.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Group {
    /// The run's id.
    Run,
    /// The model or other payee that a call names.
    Model,
    /// The date in this zone, such as `2027-01-31`.
    Day(Zone),
    /// The pool's name. A run in two pools counts in both.
    Pool,
    /// The value of the label with this key.
    Label(String),
}

/// Which spend to sum, and by what.
#[derive(Debug, Clone)]
#[must_use]
#[non_exhaustive]
pub struct SpendQuery {
    #[doc(hidden)]
    pub group: Group,
    #[doc(hidden)]
    pub since: Timestamp,
    #[doc(hidden)]
    pub until: Timestamp,
    #[doc(hidden)]
    pub pool: Option<String>,
    #[doc(hidden)]
    pub label: Option<(String, String)>,
}

impl SpendQuery {
    /// All spend, summed in this way.
    pub fn by(group: Group) -> Self {
        Self { group, since: Timestamp::default(), until: LATEST, pool: None, label: None }
    }

    /// Leaves out what was spent before this time. The index counts in quarters of an hour, and
    /// the quarter that holds the time is included.
    pub fn since(self, time: Timestamp) -> Self {
        Self { since: quarter_of(time.min(LATEST)), ..self }
    }

    /// Leaves out what was spent from this time on. The index counts in 15-minute intervals, and an
    /// interval is left out if it begins at this time or later.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: time.min(LATEST), ..self }
    }

    /// Takes only the runs of this pool. It may have been removed since.
    pub fn in_pool(self, pool: impl Into<String>) -> Self {
        Self { pool: Some(pool.into()), ..self }
    }

    /// Takes only the runs that have this label.
    pub fn with_label(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { label: Some((key.into(), value.into())), ..self }
    }

    /// Turns a store's sums into the answer: days in order, and anything else with the largest first.
    pub(crate) fn totals(&self, sums: Vec<Sum>) -> Vec<Total> {
        let mut totals = BTreeMap::<_, Spend>::new();
        for Sum { key, spend } in sums {
            let key = match (&self.group, key) {
                (Group::Day(zone), Column::Quarter(time)) => Some(zone.date(time).to_string()),
                (Group::Model, Column::Text(payee)) => payee.filter(|it| !it.is_empty()),
                (_, Column::Text(text)) => text,
                (_, Column::Quarter(_)) => None,
            };
            *totals.entry(key).or_default() += spend;
        }
        let mut totals: Vec<_> =
            totals.into_iter().map(|(key, spend)| Total { key, spend }).collect();
        if !matches!(self.group, Group::Day(_)) {
            totals.sort_by_key(|total| std::cmp::Reverse(total.spend.usd()));
        }
        totals
    }
}

/// What was spent under one key of a [`Group`].
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Total {
    key: Option<String>,
    spend: Spend,
}

impl Total {
    /// The value that this total is grouped by. It is `None` for the spend that has no model, no pool or no
    /// such label.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The sum.
    pub fn spend(&self) -> Spend {
        self.spend
    }
}

/// One row of a store's answer. Several may have the same key.
#[derive(Debug)]
#[expect(missing_docs, reason = "hidden")]
pub struct Sum {
    pub key: Column,
    pub spend: Spend,
}

/// A store sums by quarters of an hour for [`Group::Day`], and otherwise by text.
#[derive(Debug)]
#[expect(missing_docs, clippy::exhaustive_enums, reason = "hidden")]
pub enum Column {
    Quarter(Timestamp),
    Text(Option<String>),
}

impl Sum {
    /// A spend as a store's columns have it: nano-dollars, tokens, and 1 if any call had no price.
    /// Each is capped, so that adding two cannot overflow.
    pub fn columns(spend: Spend) -> [i64; 3] {
        let capped = |number: u64| number.min(Usd::MAX.as_nanos()).cast_signed();
        [capped(spend.usd().as_nanos()), capped(spend.tokens()), (!spend.is_priced()).into()]
    }

    /// The reverse.
    pub fn new(key: Column, [usd, tokens, unpriced]: [i64; 3]) -> Self {
        let known = Spend::new(Usd::nanos(usd.cast_unsigned()), tokens.cast_unsigned());
        Self { key, spend: if unpriced > 0 { known + Spend::unpriced(0) } else { known } }
    }
}
