//! When a run is due, as a store indexes it, and what a host asks for.

use std::collections::BTreeMap;

use flyball_contracts::{Timestamp, Usd};

use super::Store;
use crate::journal::stored;
use crate::{Result, Status, Summary};

/// What a [host](crate::Host) asks a store for: up to `limit` runs that have no lease, in this order.
///
/// 1. Those whose [`Schedule::at`] is `now` or earlier, the earliest first.
/// 2. For each of `pools`, those that wait for it and need no more than its room, the smallest first.
/// 3. Those whose `at` is [`Schedule::QUEUED`].
///
/// Among equals the oldest run comes first.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DueQuery {
    /// The host's time.
    pub now: Timestamp,
    /// The pools that have room, and how much.
    pub pools: BTreeMap<String, Usd>,
    /// The most runs to return.
    pub limit: usize,
}

impl DueQuery {
    /// Creates a query for up to `limit` runs that are due at `now`. Its `pools` is empty.
    pub fn new(now: Timestamp, limit: usize) -> Self {
        Self { now: now.min(Schedule::LATEST), pools: BTreeMap::new(), limit }
    }
}

/// When a run is due. Work it out anew whenever the run gets a summary or a signal.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Schedule {
    /// From when a host is to take the run, if it has no lease. Its milliseconds fit an `i64`.
    pub at: Option<Timestamp>,
    /// A pool that the run waits for, and the room that it needs there.
    pub pool: Option<(String, Usd)>,
    /// If the run waits, how many signals it has taken, where its format says.
    signals: Option<Option<usize>>,
}

impl Schedule {
    /// The value of [`Schedule::at`] for a queued run. It sorts last, so runs that have begun are taken first.
    pub const QUEUED: Timestamp = Timestamp::from_millis(i64::MAX as u64);
    const LATEST: Timestamp = Timestamp::from_millis(i64::MAX as u64 - 1);
    /// A run that was left running goes first, since it may hold money that others wait for.
    const RUNNING: Timestamp = Timestamp::from_millis(0);
    const SIGNALLED: Timestamp = Timestamp::from_millis(1);

    /// Returns the schedule of a run that has this summary and no new signal. A run whose summary cannot be
    /// read is never due.
    pub fn of(summary: &str) -> Self {
        // A metered run writes such a summary with most commits.
        if summary.get(1..).is_some_and(|rest| rest.starts_with(r#" {"status":"running""#)) {
            return Self { at: Some(Self::RUNNING), ..Self::default() };
        }
        let Ok(summary) = stored::decode::<Summary>("", summary) else { return Self::default() };
        match summary.status {
            Status::Running => Self { at: Some(Self::RUNNING), ..Self::default() },
            Status::Queued => Self { at: Some(Self::QUEUED), ..Self::default() },
            Status::Waiting | Status::OutOfBudget => Self {
                at: summary.timer.map(|time| time.min(Self::LATEST)),
                pool: summary.empty_pool().and_then(|it| Some((it.pool().into(), it.need()?))),
                signals: Some(summary.signals),
            },
            _ => Self::default(),
        }
    }

    /// Whether the number of the run's signals matters.
    pub(crate) fn awaits_signals(&self) -> bool {
        self.signals.is_some()
    }

    /// Updates the schedule from the run's total number of signals. A waiting run is due if it has signals
    /// that it has not yet taken.
    #[must_use]
    pub fn with_signals(self, count: usize) -> Self {
        if self.signals.flatten().is_some_and(|taken| count > taken) {
            self.signalled()
        } else {
            self
        }
    }

    /// Updates the schedule after a signal has been posted to the run. A waiting run becomes due at once.
    #[must_use]
    pub fn signalled(self) -> Self {
        Self { at: self.signals.map(|_| Self::SIGNALLED).or(self.at), ..self }
    }
}

pub(super) async fn scan(
    store: &(impl Store + ?Sized),
    due: &DueQuery,
) -> Result<Vec<(String, String)>> {
    let mut ranked = Vec::new();
    for (id, summary) in store.list().await? {
        let mut schedule = Schedule::of(&summary);
        // Here and below, an error means that the run has just been deleted.
        if schedule.awaits_signals()
            && let Ok(signals) = store.signals(&id, 0).await
        {
            schedule = schedule.with_signals(signals.len());
        }
        let fits = |(pool, need): &(String, Usd)| due.pools.get(pool).is_some_and(|it| need <= it);
        let rank = match (schedule.at, schedule.pool.filter(fits)) {
            (Some(at), _) if at <= due.now => (0, at.as_millis()),
            (_, Some((_, need))) => (1, need.as_nanos()),
            (Some(Schedule::QUEUED), _) => (2, 0),
            _ => continue,
        };
        // A store that cannot tell calls every run leased, so only a run that is running is asked about.
        if schedule.at != Some(Schedule::RUNNING) || !store.is_leased(&id).await.unwrap_or(true) {
            ranked.push((rank, (id, summary)));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    Ok(ranked.into_iter().take(due.limit).map(|(_, run)| run).collect())
}

pub(super) async fn scan_pools(store: &(impl Store + ?Sized)) -> Result<BTreeMap<String, Usd>> {
    let mut needs = BTreeMap::new();
    for (pool, need) in store.list().await?.iter().filter_map(|it| Schedule::of(&it.1).pool) {
        needs.entry(pool).and_modify(|least: &mut Usd| *least = need.min(*least)).or_insert(need);
    }
    Ok(needs)
}
