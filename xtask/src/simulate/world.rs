//! All that outlives a process: the disk, the clock, and the provider with its bill.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use flyball_contracts::{Budget, Clock, Spend};
use flyball_engine::Engine;
use flyball_engine::store::MemoryStore;
use flyball_testkit::VirtualClock;

use super::plan::Plan;

pub(super) struct World {
    pub(super) plan: Plan,
    pub(super) disk: MemoryStore,
    pub(super) clock: VirtualClock,
    state: Mutex<State>,
}

pub(super) struct State {
    random: Rng,
    is_stormy: bool,
    counts: BTreeMap<&'static str, u64>,
    pub(super) processes: u32,
    /// The process that was last given a lease.
    pub(super) owner: u32,
    /// The highest budget that the run has had.
    pub(super) ceiling: Budget,
    pub(super) bill: Vec<Billed>,
    /// The calls whose results a node has been told are safe.
    pub(super) acknowledged: HashSet<String>,
    pub(super) violations: Vec<String>,
}

/// One request that reached the provider. It is billed at once, whatever becomes of the caller.
pub(super) struct Billed {
    pub(super) call: String,
    pub(super) child: Option<String>,
    pub(super) cost: Spend,
}

impl World {
    pub(super) fn new(plan: Plan) -> Arc<Self> {
        let state = State {
            random: Rng::with_seed(!plan.seed),
            is_stormy: false,
            counts: BTreeMap::new(),
            processes: 0,
            owner: 0,
            ceiling: plan.budget,
            bill: Vec::new(),
            acknowledged: HashSet::new(),
            violations: Vec::new(),
        };
        Arc::new(Self {
            plan,
            disk: MemoryStore::new(),
            clock: VirtualClock::new(),
            state: Mutex::new(state),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An engine with no faults and no delays. With takeovers it cannot see a live driver.
    pub(super) fn observer(&self) -> Engine {
        Engine::with_clock(self.disk.clone(), self.clock.clone())
    }

    pub(super) fn below(&self, limit: u64) -> u64 {
        self.state().random.u64(..limit)
    }

    pub(super) fn chance(&self, rate: f64) -> bool {
        self.state().random.f64() < rate
    }

    pub(super) async fn pause(&self, most_millis: u64) {
        self.clock
            .sleep_until(self.clock.now() + Duration::from_millis(self.below(most_millis + 1)))
            .await;
    }

    pub(super) fn set_storm(&self, is_stormy: bool) {
        self.state().is_stormy = is_stormy;
    }

    pub(super) fn is_stormy(&self) -> bool {
        self.state().is_stormy
    }

    pub(super) fn raise_ceiling(&self, budget: Budget) {
        self.count("budgets raised");
        let mut state = self.state();
        let before = state.ceiling;
        let budget = budget.usd().max(before.usd()).into_iter().fold(budget, Budget::with_usd);
        state.ceiling =
            budget.tokens().max(before.tokens()).into_iter().fold(budget, Budget::with_tokens);
    }

    pub(super) fn count(&self, what: &'static str) {
        *self.state().counts.entry(what).or_default() += 1;
    }

    pub(super) fn counts(&self) -> Vec<(&'static str, u64)> {
        self.state().counts.clone().into_iter().collect()
    }
}
