//! What the provider, the person and the nodes have seen, and the promises that must hold of it.
//!
//! It uses nothing of the engine's: not its journal, its accounts or its rules for matching.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use flyball_contracts::{Budget, BudgetMode, Spend, Usd};

use super::program::CallPlan;

#[derive(Default)]
pub(super) struct Oracle {
    /// The process that was last given a lease.
    pub(super) owner: u32,
    pub(super) allows_takeover: bool,
    /// The highest budget that the run has had.
    pub(super) ceiling: Budget,
    /// The same for its pool, which binds whatever the budget's mode.
    pub(super) pool_limit: Option<Usd>,
    pub(super) lines: Vec<Billed>,
    /// The processes whose drivers came to rest, and so stored all that they were told.
    pub(super) rested: HashSet<u32>,
    /// What has been billed within each budget, without overruns.
    totals: HashMap<String, Spend>,
    /// The values that nodes have been given and that are on the disk, by operation.
    past: HashMap<String, Seen>,
    /// The operation that was given each event.
    receivers: HashMap<String, String>,
    /// How often a person has allowed each unrepeatable call to be made again.
    retries: HashMap<String, usize>,
    pub(super) violations: Vec<String>,
}

/// One request that reached the provider.
pub(super) struct Billed {
    pub(super) process: Option<u32>,
    pub(super) call: String,
    pub(super) key: String,
    pub(super) child: Option<String>,
    pub(super) limits: Arc<Vec<(String, Budget)>>,
    /// What it cost within its bound, and beyond that.
    pub(super) cost: Spend,
    pub(super) excess: Spend,
}

/// A value that an operation returned, and the outcomes that had led to the operation.
pub(super) struct Seen {
    pub(super) id: String,
    /// `None` if code that fails its check led there, since sound code may come by another way.
    pub(super) trace: Option<String>,
    pub(super) value: String,
}

impl Oracle {
    pub(super) fn violate(&mut self, violation: String) {
        self.violations.push(violation);
    }

    /// A driver that has been taken over may still be acting on an older past.
    fn is_current(&self, process: Option<u32>) -> bool {
        process == Some(self.owner)
    }

    pub(super) fn arrive(&mut self, process: Option<u32>, id: &str, trace: &str) {
        let past = self.past.get(id).and_then(|past| past.trace.as_deref());
        if self.is_current(process) && past.is_some_and(|past| past != trace) {
            self.violate(format!("promise 2: an outcome that {id} was built on has changed"));
        }
    }

    pub(super) fn compare(&mut self, process: Option<u32>, seen: &Seen) {
        if let Some(past) = self.past.get(&seen.id).filter(|past| past.value != seen.value)
            && self.is_current(process)
        {
            self.violate(format!(
                "promise 2: {} gave {}, and then {}",
                seen.id, past.value, seen.value
            ));
        }
    }

    pub(super) fn confirm(&mut self, process: Option<u32>, seen: Seen) {
        if !self.is_current(process) {
            return;
        }
        if seen.value.starts_with("mail")
            && let Some(other) = self.receivers.insert(seen.value.clone(), seen.id.clone())
            && other != seen.id
        {
            self.violate(format!("{} went to {other} and to {}", seen.value, seen.id));
        }
        self.past.entry(seen.id.clone()).or_insert(seen);
    }

    pub(super) fn allow_retry(&mut self, call: &str) {
        *self.retries.entry(call.to_owned()).or_default() += 1;
    }

    /// Returns the number of the line.
    pub(super) fn bill(&mut self, line: Billed, plan: CallPlan) -> usize {
        let (call, is_current) = (&line.call, self.is_current(line.process));
        let earlier: Vec<_> = self.lines.iter().filter(|it| it.call == *call).collect();
        let allowed = self.retries.get(call).copied().unwrap_or(0);
        let broken = [
            (line.process.is_none(), "was made by a check of new code"),
            (!is_current && !self.allows_takeover, "was made by a second driver (promise 4)"),
            (
                is_current && self.past.contains_key(call),
                "was made again after it had returned (promise 2)",
            ),
            (
                plan.is_unrepeatable && earlier.len() > allowed,
                "is unrepeatable, and was repeated unasked (promise 2)",
            ),
            (
                plan.has_key && earlier.iter().any(|it| it.key != line.key),
                "has a key, and got another idempotency key",
            ),
            (
                self.lines.iter().any(|it| it.key == line.key && it.call != *call),
                "got the idempotency key of another call",
            ),
        ];
        self.violations
            .extend(broken.iter().filter(|it| it.0).map(|(_, what)| format!("{call} {what}")));

        let run = ("the run".to_owned(), self.ceiling);
        for (name, budget) in line.limits.iter().chain([&run]) {
            let total = self.totals.entry(name.clone()).or_default();
            *total += line.cost;
            let is_over = budget.usd().is_some_and(|limit| total.usd() > limit)
                || budget.tokens().is_some_and(|limit| total.tokens() > limit);
            if is_over && self.ceiling.mode() == BudgetMode::Enforce {
                self.violations
                    .push(format!("promise 1: {name} was billed {total}, under {budget:?}"));
            }
        }
        if let Some(limit) = self.pool_limit.filter(|limit| self.totals[&run.0].usd() > *limit) {
            self.violations.push(format!("promise 1: the pool was billed more than {limit}"));
        }
        self.lines.push(line);
        self.lines.len() - 1
    }

    /// The least that the engine must have charged a chain. An overrun can be lost only with a crash.
    pub(super) fn owed_by(&self, child: Option<&str>) -> Spend {
        let was_heard = |line: &Billed| line.process.is_some_and(|it| self.rested.contains(&it));
        let lines = self.lines.iter().filter(|line| line.child.as_deref() == child);
        lines.map(|line| if was_heard(line) { line.cost + line.excess } else { line.cost }).sum()
    }
}
