//! Random programs, made of every operation that a node has.

use fastrand::Rng;
use flyball_contracts::{Budget, Spend, Usd};

use super::plan::budget;

pub(super) struct Op {
    /// Unique in the run, and the same in every execution of its node.
    pub(super) id: String,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Call(CallPlan),
    /// With its deadline, if it has one. All times are in milliseconds.
    Ask(Option<u64>),
    Receive(Option<u64>),
    Timer(u64),
    Sleep(u64),
    /// An error that comes and goes, and has nothing to do with any call.
    Bug,
    /// Only new code has this, and only for runs of version 1.
    Added(Box<Op>),
    Sequence(Vec<Op>),
    Join(Vec<Op>),
    TryJoin(Vec<Op>),
    /// Its result depends on the order in which its branches end.
    Unordered(Vec<Op>),
    Select(Box<[Op; 2]>),
    /// Its failure is ignored.
    Scope(Budget, Box<Op>),
    Race(Budget, Vec<Op>),
}

#[derive(Clone, Copy)]
pub(super) struct CallPlan {
    pub(super) bound: Spend,
    pub(super) has_key: bool,
    pub(super) is_unrepeatable: bool,
    pub(super) is_refusable: bool,
    pub(super) keeps: bool,
    /// Whether new code gives it another name.
    pub(super) is_renamed: bool,
    /// Whether the node is first busy with something that is not recorded.
    pub(super) pauses: bool,
    pub(super) on_failure: OnFailure,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnFailure {
    Retry,
    Ignore,
    Fail,
    /// Makes another call, and then fails.
    CleanUp,
    Unavailable,
}

/// Where an operation stands.
#[derive(Clone, Copy)]
struct Place {
    depth: u32,
    /// Whether its speed or its failure picks a path. What is not recorded must not do that.
    decides: bool,
}

pub(super) fn generate(random: &mut Rng, id: String) -> Op {
    let depth = random.u32(..4);
    op(random, id, Place { depth, decides: false })
}

fn op(random: &mut Rng, id: String, place: Place) -> Op {
    let inner = |decides: bool| Place {
        depth: place.depth.saturating_sub(1),
        decides: place.decides || decides,
    };
    let one = |random: &mut Rng, index: usize, decides| {
        op(random, format!("{id}.{index}"), inner(decides))
    };
    let some = |random: &mut Rng, decides| {
        (0..random.usize(2..4)).map(|n| one(random, n, decides)).collect()
    };
    let time = |random: &mut Rng| random.u64(1..40);
    let kind = match random.u8(if place.depth == 0 { 0..24 } else { 18..44 }) {
        0 => Kind::Ask(None),
        1 => Kind::Ask(Some(5 * time(random))),
        2 => Kind::Receive(Some(5 * time(random)).filter(|time| time % 2 == 0)),
        3 => Kind::Timer(5 * time(random)),
        4 | 5 => Kind::Sleep(time(random)),
        6 if !place.decides => Kind::Bug,
        6..24 => Kind::Call(call(random, place)),
        24 => Kind::Added(Box::new(one(random, 0, false))),
        25..32 => Kind::Sequence(some(random, false)),
        32..35 => Kind::Join(some(random, false)),
        35 => Kind::TryJoin(some(random, false)),
        36 => Kind::Unordered(some(random, true)),
        37 | 38 => {
            let timeout = Op { id: format!("{id}.1"), kind: Kind::Sleep(time(random)) };
            Kind::Select(Box::new([one(random, 0, true), timeout]))
        }
        39 => Kind::Select(Box::new([one(random, 0, true), one(random, 1, true)])),
        40..42 => Kind::Scope(budget(random, 12).without_time(), Box::new(one(random, 0, true))),
        _ => Kind::Race(budget(random, 20).without_time(), some(random, true)),
    };
    Op { id, kind }
}

fn call(random: &mut Rng, place: Place) -> CallPlan {
    use OnFailure::{CleanUp, Fail, Ignore, Retry, Unavailable};
    let (is_unrepeatable, has_key) = (random.u8(..8) == 0, random.u8(..5) == 0);
    let keeps = !is_unrepeatable && random.u8(..3) == 0;
    let on_failure = [Retry, Retry, Ignore, Fail, CleanUp, Unavailable]
        [random.usize(..if place.decides { 4 } else { 6 })];
    CallPlan {
        bound: Spend::new(Usd::cents(random.u64(..8)), random.u64(..60)),
        has_key,
        is_unrepeatable,
        is_refusable: random.u8(..8) == 0,
        keeps,
        is_renamed: (has_key || !keeps) && random.u8(..3) == 0,
        pauses: !place.decides && random.u8(..4) == 0,
        on_failure: if is_unrepeatable && on_failure == Retry { Ignore } else { on_failure },
    }
}
