//! The rules of pools, as a pure function. A store loads the rows that a change names into a [`Book`],
//! applies the change, and saves the book, all in one transaction.

#![expect(missing_docs, reason = "hidden")]

use std::collections::BTreeMap;

use flyball_contracts::{Spend, Timestamp, Usd};

use crate::balance::Balance;
use crate::calendar::quarter_of;
use crate::update::{Charge, Grant, Spender, Update};
use crate::{Error, ErrorKind, Pool, PoolStatus, Refusal, Result};

const MAX_PAYEE_CHARS: usize = 200;

#[derive(Debug, Clone)]
#[expect(clippy::exhaustive_enums, reason = "hidden")]
pub enum Change {
    Set(Pool),
    Update(Update),
}

/// One grant for each of an update's wants.
pub type Outcome = Result<Vec<Grant>>;

/// How far a run's updates have got.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cursor {
    pub epoch: u64,
    pub serial: u64,
    /// The position in its journal up to which charges are booked.
    pub booked: u64,
}

/// What the index sums spend by.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub run: String,
    pub quarter: Timestamp,
    /// Empty if the call named none.
    pub payee: String,
}

#[derive(Debug, Default)]
pub struct Book {
    pub pools: BTreeMap<String, Balance>,
    /// By the key of the run.
    pub cursors: BTreeMap<String, Cursor>,
    /// The runs that changes have named, for a store that has yet to hear of them.
    pub runs: BTreeMap<String, Spender>,
    /// What to add to the index.
    pub lines: BTreeMap<Line, Spend>,
}

impl Change {
    /// The pools to load.
    pub fn pools(&self) -> Vec<&str> {
        match self {
            Self::Set(pool) => vec![pool.name()],
            Self::Update(update) => update.run.pools.iter().map(String::as_str).collect(),
        }
    }

    /// The key of the cursor to load.
    pub fn run(&self) -> Option<&str> {
        let Self::Update(update) = self else { return None };
        Some(&update.run.key)
    }
}

impl Book {
    /// A change that fails has changed nothing.
    pub fn apply(&mut self, change: &Change, now: Timestamp) -> Outcome {
        for name in change.pools() {
            self.pools.get_mut(name).into_iter().for_each(|balance| balance.advance(now));
        }
        match change {
            Change::Update(update) => return self.update(update, now),
            Change::Set(pool) => match self.pools.get_mut(pool.name()) {
                Some(balance) => balance.set(pool.clone(), now),
                None => {
                    drop(self.pools.insert(pool.name().into(), Balance::new(pool.clone(), now)))
                }
            },
        }
        Ok(Vec::new())
    }

    fn update(&mut self, update: &Update, now: Timestamp) -> Outcome {
        let Update { run, epoch, serial, .. } = update;
        let old = self.cursors.get(&run.key).copied().unwrap_or_default();
        if (*epoch, *serial) < (old.epoch, old.serial) {
            let why = format!(
                "run `{}` has another driver, or is a copy of a run that has gone on since; \
                 to go on from a copy, fork it",
                run.id
            );
            return Err(Error::new(ErrorKind::Superseded, why));
        }
        // What was spent is booked even if a pool has been removed since.
        let missing = run.pools.iter().find(|name| !self.pools.contains_key(*name));
        if let Some(name) = missing.filter(|_| !update.wants.is_empty()) {
            return Err(Error::unknown(name));
        }

        update.charges.iter().for_each(|charge| self.charge(run, charge, old.booked));
        if *epoch > old.epoch {
            self.each_pool(run, |balance| balance.keep(&run.key, None));
        }
        for number in &update.releases {
            self.each_pool(run, |balance| _ = balance.release(&run.key, *number));
        }
        let until = update.keep_for.map(|time| now + time);
        self.each_pool(run, |balance| balance.keep(&run.key, until));
        let grants = self.grant(run, &update.wants, now);
        self.each_pool(run, |balance| balance.keep(&run.key, until));

        let booked = update.charges.iter().map(|it| it.position).fold(old.booked, u64::max);
        self.cursors.insert(run.key.clone(), Cursor { epoch: *epoch, serial: *serial, booked });
        self.runs.entry(run.key.clone()).or_insert_with(|| run.clone());
        Ok(grants)
    }

    fn charge(&mut self, run: &Spender, charge: &Charge, booked: u64) {
        let (is_new, mut taken) = (charge.position > booked, None);
        self.each_pool(run, |balance| {
            let held = charge.hold.and_then(|number| balance.release(&run.key, number));
            // A hold that is gone was booked before, or belongs to an earlier period.
            if held.is_some() || charge.hold.is_none() && is_new {
                balance.charge(charge.cost.usd());
            }
            taken = taken.or(held);
        });
        if (is_new || taken.is_some()) && !charge.cost.is_zero() {
            let quarter = quarter_of(taken.unwrap_or(charge.at));
            // Postgres can index neither a NUL nor a long text.
            let payee = charge.payee.iter().flat_map(|it| it.chars()).filter(|it| *it != '\0');
            let payee = payee.take(MAX_PAYEE_CHARS).collect();
            *self.lines.entry(Line { run: run.key.clone(), quarter, payee }).or_default() +=
                charge.cost;
        }
    }

    /// Each want gets a hold in all the run's pools, or in none. None overtakes one that has to wait.
    fn grant(&mut self, run: &Spender, wants: &[(u64, Spend)], now: Timestamp) -> Vec<Grant> {
        let pools = run.pools.iter().filter_map(|name| self.pools.get(name));
        let mut statuses: Vec<_> = pools.map(|balance| balance.status(now)).collect();
        let mut is_queueing = false;
        let grant = |&(number, bound): &(u64, Spend)| {
            let lacks = |status: &&mut PoolStatus| {
                !self.pools[status.pool().name()].has_hold(&run.key, number)
            };
            let mut lacking: Vec<_> = statuses.iter_mut().filter(lacks).collect();
            let need = bound.usd();
            // The pool that renews last is the one that the run has to wait for.
            let empty = lacking.iter().filter(|it| !bound.is_priced() || need > it.room());
            let refusals = empty.map(|status| Refusal::new(status, bound));
            if let Some(it) = refusals.max_by_key(|it| (it.renews_at().is_none(), it.renews_at())) {
                return Grant::Refused(Box::new(it));
            }
            is_queueing |= lacking.iter().any(|status| need > status.left());
            if is_queueing && !lacking.is_empty() {
                return Grant::Later;
            }
            lacking.iter_mut().for_each(|status| status.held += need);
            self.hold(run, number, need, now);
            Grant::Held
        };
        wants.iter().map(grant).collect()
    }

    fn hold(&mut self, run: &Spender, number: u64, bound: Usd, now: Timestamp) {
        self.each_pool(run, |balance| balance.hold(&run.key, number, bound, now));
    }

    fn each_pool(&mut self, run: &Spender, mut act: impl FnMut(&mut Balance)) {
        for name in &run.pools {
            self.pools.get_mut(name).into_iter().for_each(&mut act);
        }
    }
}
