//! One pool's spend and holds in its current period. A store keeps this as JSON.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use flyball_contracts::{Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Period, Pool, PoolStatus, Result};

/// A clock that is behind the current period by less than this is waited for.
const CLOCK_SLACK: Duration = Duration::from_secs(24 * 3600);

/// A pool, and what it has given out.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Balance {
    pool: Pool,
    current: Tally,
    /// The period before it, in case that was left only because a clock was wrong.
    previous: Option<Tally>,
    /// Like `previous`, but for the last period that was not left for the next, with all that was spent since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before_jump: Option<Tally>,
    /// The open holds of the current period, by run.
    holds: BTreeMap<String, Holds>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tally {
    start: Timestamp,
    end: Option<Timestamp>,
    spent: Usd,
    /// The part of `spent` that came from the period before, because the clock went back.
    inherited: Usd,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Holds {
    /// After this, the driver is taken to be dead.
    until: Timestamp,
    /// The bound of each, and when it was taken.
    open: BTreeMap<u64, (Usd, Timestamp)>,
}

impl Tally {
    fn new(Range { start, end }: Range<Timestamp>) -> Self {
        Self { start, end: Some(end), spent: Usd::ZERO, inherited: Usd::ZERO }
    }

    fn contains(&self, time: Timestamp) -> bool {
        self.start <= time && self.end.is_none_or(|end| time < end)
    }
}

impl Holds {
    fn total(&self) -> Usd {
        self.open.values().map(|(bound, _)| *bound).sum()
    }
}

impl Balance {
    pub(crate) fn new(pool: Pool, now: Timestamp) -> Self {
        let current = match pool.period() {
            Some(period) => Tally::new(pool.zone().period_at(period, now)),
            None => Tally { end: None, ..Tally::new(now..now) },
        };
        Self { pool, current, previous: None, before_jump: None, holds: BTreeMap::new() }
    }

    /// Reads what [`Balance::to_json`] wrote.
    pub fn from_json(name: &str, json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| {
            Error::new(ErrorKind::Corrupt, format!("pool `{name}` cannot be read: {error}"))
        })
    }

    /// The text that a store keeps.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("all its keys are text or numbers")
    }

    /// Changes the settings. What is spent stays, and a new zone applies from the next period.
    pub(crate) fn set(&mut self, pool: Pool, now: Timestamp) {
        if pool.period() != self.pool.period() {
            self.current.end = Self::new(pool.clone(), now).current.end;
            (self.previous, self.before_jump) = (None, None);
        }
        self.pool = pool;
    }

    /// Moves to the period that holds `now`. Call this before anything else.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        let (Some(period), Some(end), old) = (self.pool.period(), self.current.end, self.current)
        else {
            return;
        };
        if now < end && old.start <= now + CLOCK_SLACK {
            return;
        }
        let next = Tally::new(self.period_after(period, end, now));
        let is_next = end <= now && next.start == end;
        let mut known = self.previous.into_iter().chain(self.before_jump.filter(|_| !is_next));
        self.current = match known.find(|known| known.contains(now)) {
            // The clock was wrong and is right again, so what was spent meanwhile counts here.
            Some(known) => {
                let spent = known.spent + old.spent.saturating_sub(old.inherited);
                self.current = Tally { spent, ..known };
                (self.previous, self.before_jump) = (None, None);
                return;
            }
            None if now < end => {
                let earlier = Tally::new(self.pool.zone().period_at(period, now));
                Tally { spent: old.spent, inherited: old.spent, ..earlier }
            }
            None => next,
        };
        // A hold belongs to the period in which it was taken.
        let left = if now < end { BTreeMap::new() } else { std::mem::take(&mut self.holds) };
        let spent = old.spent + left.values().map(Holds::total).sum();
        self.previous = Some(Tally { spent, ..old });
        match &mut self.before_jump {
            Some(earlier) if is_next => earlier.spent += spent.saturating_sub(old.inherited),
            None if is_next => {}
            _ => self.before_jump = self.previous,
        }
    }

    /// After a change of zone, the first period runs to the midnight that makes it nearest to a whole one.
    fn period_after(&self, period: Period, end: Timestamp, now: Timestamp) -> Range<Timestamp> {
        let zone = self.pool.zone();
        let around = zone.period_at(period, end);
        let is_short = around.end.since(end) < end.since(around.start);
        let first_end = if is_short { zone.period_at(period, around.end).end } else { around.end };
        if now < first_end { end..first_end } else { zone.period_at(period, now) }
    }

    pub(crate) fn status(&self, now: Timestamp) -> PoolStatus {
        let total = |is_live: bool| {
            let holds = self.holds.values().filter(|holds| (now < holds.until) == is_live);
            holds.map(Holds::total).sum::<Usd>()
        };
        PoolStatus {
            pool: self.pool.clone(),
            spent: self.current.spent + total(false),
            held: total(true),
            began_at: self.current.start,
            renews_at: self.current.end,
        }
    }

    /// How it stands at a time that it has not been [advanced](Balance::advance) to.
    pub fn status_at(mut self, now: Timestamp) -> PoolStatus {
        self.advance(now);
        self.status(now)
    }

    pub(crate) fn has_hold(&self, run: &str, number: u64) -> bool {
        self.holds.get(run).is_some_and(|holds| holds.open.contains_key(&number))
    }

    pub(crate) fn hold(&mut self, run: &str, number: u64, bound: Usd, now: Timestamp) {
        self.holds.entry(run.to_owned()).or_default().open.insert(number, (bound, now));
    }

    /// Returns when the hold was taken, if it is one of this period's.
    pub(crate) fn release(&mut self, run: &str, number: u64) -> Option<Timestamp> {
        Some(self.holds.get_mut(run)?.open.remove(&number)?.1)
    }

    pub(crate) fn charge(&mut self, cost: Usd) {
        self.current.spent += cost;
    }

    /// Keeps a run's holds alive until this time, or gives them all back.
    pub(crate) fn keep(&mut self, run: &str, until: Option<Timestamp>) {
        match (self.holds.get_mut(run), until) {
            (Some(holds), Some(until)) if !holds.open.is_empty() => holds.until = until,
            _ => drop(self.holds.remove(run)),
        }
    }
}
