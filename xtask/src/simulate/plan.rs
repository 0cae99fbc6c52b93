//! What a seed decides before anything runs.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use flyball_contracts::{Budget, BudgetMode, Headroom, Usd};
use flyball_engine::{FanOut, Gate, Graph, OnEscalation};

pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) graph: Graph,
    pub(super) budget: Budget,
    /// The first limit of the run's pool, if it is in one.
    pub(super) pool: Option<Usd>,
    pub(super) has_pure_nodes: bool,
    /// Whether the store lets a second driver take over, where it would otherwise refuse.
    pub(super) allows_takeover: bool,
    pub(super) stormy_rounds: u32,
    pub(super) crash_rate: f64,
    pub(super) rival_rate: f64,
    pub(super) commit_failure_rate: f64,
    pub(super) call_failure_rate: f64,
    pub(super) overrun_rate: f64,
    /// 1 if the run is started by new code.
    pub(super) version: u32,
    pub(super) snapshots_eagerly: bool,
    pub(super) failures: Failures,
}

/// How nodes fail. A failure can change the order in which a node makes its operations, and the manual
/// says which of those must then have names of their own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failures {
    /// Never, so all scopes share a name, and so do all waits for events.
    None,
    OfCalls,
    /// Also for no recorded reason. So each sleep has a scope, and no call with no key keeps a result
    /// whatever its request.
    OfAnyKind,
}

impl Plan {
    pub(super) fn from_seed(seed: u64) -> Result<Self> {
        let random = &mut Rng::with_seed(seed);
        let mut rate = |most: f64| if random.bool() { most * random.f64() } else { most / 10.0 };
        let (crash_rate, rival_rate, commit_failure_rate, call_failure_rate) =
            (rate(1.0), rate(0.8), rate(0.1), rate(0.5));
        Ok(Self {
            seed,
            graph: graph(random)?,
            budget: budget(random, 60).with_mode(if random.u8(..10) == 0 {
                BudgetMode::Unlimited
            } else {
                BudgetMode::Enforce
            }),
            has_pure_nodes: random.bool(),
            allows_takeover: random.bool(),
            stormy_rounds: random.u32(..8),
            crash_rate,
            rival_rate,
            commit_failure_rate,
            call_failure_rate,
            overrun_rate: if random.u8(..4) == 0 { 0.1 } else { 0.0 },
            version: u32::from(random.u8(..8) == 0),
            snapshots_eagerly: random.u8(..8) == 0,
            failures: [Failures::None, Failures::OfCalls, Failures::OfAnyKind][random.usize(..3)],
            pool: (random.u8(..4) == 0).then(|| Usd::cents(random.u64(..=60))),
        })
    }
}

pub(super) fn budget(random: &mut Rng, most_cents: u64) -> Budget {
    let mut budget = Budget::new();
    if random.u8(..4) > 0 {
        budget = budget.with_usd(Usd::cents(random.u64(..=most_cents)));
    }
    if random.u8(..4) == 0 {
        budget = budget.with_tokens(random.u64(..=10 * most_cents));
    }
    if random.u8(..8) == 0 {
        budget = budget.with_time(Duration::from_millis(random.u64(1..=10 * most_cents)));
    }
    budget
}

fn graph(random: &mut Rng) -> Result<Graph> {
    let mut graph = Graph::builder().step("plan");
    if random.u8(..3) == 0 {
        graph = graph.gate(gate(random, "vote", "plan"));
    }
    if random.u8(..3) == 0 {
        let mut each = FanOut::new("each").step("work");
        if random.u8(..4) == 0 {
            each = each.step("divide").fan_out(FanOut::new("parts").step("part")).step("gather");
        }
        for name in &["test", "review"][..random.usize(..=2)] {
            each = each.gate(gate(random, name, "work"));
        }
        graph = graph.step("split").fan_out(each).step("join");
        if random.u8(..4) == 0 {
            let from = if random.bool() { "split" } else { "join" };
            graph = graph.gate(gate(random, "accept", from));
        }
    }
    let policies = [OnEscalation::Halt, OnEscalation::Ask, OnEscalation::GiveUp];
    let headroom = Headroom::try_from(if random.u8(..4) == 0 { random.f64() / 2.0 } else { 0.0 })?;
    Ok(graph
        .parallel(random.usize(1..=5))
        .on_escalation(policies[random.usize(..3)])
        .headroom(headroom)
        .build()?)
}

fn gate(random: &mut Rng, name: &str, from: &str) -> Gate {
    let gate = Gate::new(name).retry(from, random.u32(..3));
    match random.u8(..4) {
        0 => gate.advisory(),
        1 => gate.binding(),
        _ => gate,
    }
}
