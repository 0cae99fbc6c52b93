//! All that outlives a process: the disk, the clock and the oracle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use flyball_contracts::{Budget, Clock, Usd};
use flyball_engine::pools::{MemoryPools, Pool, Pools};
use flyball_engine::store::MemoryStore;
use flyball_engine::{Engine, Question};
use flyball_testkit::VirtualClock;

use super::oracle::Oracle;
use super::plan::Plan;

pub(super) const POOL: &str = "pool";

pub(super) struct World {
    pub(super) plan: Plan,
    pub(super) disk: MemoryStore,
    pub(super) pools: MemoryPools,
    pub(super) clock: VirtualClock,
    state: Mutex<State>,
    oracle: Mutex<Oracle>,
}

pub(super) struct State {
    random: Rng,
    is_stormy: bool,
    counts: BTreeMap<&'static str, u64>,
    pub(super) processes: u32,
    pub(super) is_new_code: bool,
    /// Whether code has been deployed that a check had found to break the run, or could not vouch for.
    pub(super) may_be_broken: bool,
    /// Whether a node has failed. A check cannot see past a call that is to be tried again.
    pub(super) has_failed: bool,
    /// The questions that a person has seen, and may answer long after they have closed.
    pub(super) questions: Vec<Question>,
    /// How many answers and events have been sent.
    pub(super) sent: u32,
}

impl World {
    pub(super) fn new(plan: Plan) -> Arc<Self> {
        let state = State {
            random: Rng::with_seed(!plan.seed),
            is_stormy: false,
            counts: BTreeMap::new(),
            processes: 0,
            is_new_code: plan.version == 1,
            may_be_broken: false,
            has_failed: false,
            questions: Vec::new(),
            sent: 0,
        };
        let mut oracle = Oracle::default();
        (oracle.ceiling, oracle.allows_takeover) = (plan.budget, plan.allows_takeover);
        let clock = VirtualClock::new();
        Arc::new(Self {
            plan,
            disk: MemoryStore::new(),
            pools: MemoryPools::with_clock(clock.clone()),
            clock,
            state: Mutex::new(state),
            oracle: Mutex::new(oracle),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn oracle(&self) -> MutexGuard<'_, Oracle> {
        self.oracle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An engine with no faults and no delays. With takeovers it cannot see a live driver.
    pub(super) fn observer(&self) -> Engine {
        let engine = Engine::with_clock(self.disk.clone(), self.clock.clone());
        if self.plan.pool.is_some() { engine.with_pools(self.pools()) } else { engine }
    }

    pub(super) fn pools(&self) -> Pools {
        Pools::new(self.pools.clone())
    }

    pub(super) async fn set_pool(&self, limit: Usd) -> anyhow::Result<()> {
        self.oracle().pool_limit = Some(limit);
        Ok(self.pools().set(Pool::new(POOL, limit)?).await?)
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
        let ceiling = &mut self.oracle().ceiling;
        if let Some(usd) = budget.usd().max(ceiling.usd()) {
            *ceiling = ceiling.with_usd(usd);
        }
        if let Some(tokens) = budget.tokens().max(ceiling.tokens()) {
            *ceiling = ceiling.with_tokens(tokens);
        }
    }

    pub(super) fn count(&self, what: &'static str) {
        *self.state().counts.entry(what).or_default() += 1;
    }

    pub(super) fn counts(&self) -> Vec<(&'static str, u64)> {
        self.state().counts.clone().into_iter().collect()
    }
}
