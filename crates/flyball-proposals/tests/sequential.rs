//! The sequential test, on seeded simulations. `--nocapture` prints the figures that the manual gives.

#![expect(clippy::print_stdout, reason = "a summary for --nocapture")]

use fastrand::Rng;
use flyball_proposals::contracts::{Spend, Usd};
use flyball_proposals::{Advantage, Arm, Comparison, Effect, SequentialTest};

const TRIALS: usize = 10_000;

/// A task's chance of success.
type Rate = fn(&mut Rng) -> f64;

/// Tasks that are solved always or never; those of which one pair in ten differs; and coin tosses.
const KINDS: [(&str, Rate); 3] = [
    ("steady", |random| f64::from(u8::from(random.f64() < 0.7))),
    ("mostly steady", |random| [0.5, 0.0, 1.0, 1.0, 1.0][random.usize(..5)]),
    ("coin tosses", |_| 0.5),
];

/// Its cost varies by up to half from one run to the next.
fn run(random: &mut Rng, rate: f64, cents: f64) -> Arm {
    let cost = Usd::nanos((cents * 1e7 * (0.5 + random.f64())) as u64);
    Arm::new(random.f64() < rate, 1, cost.into())
}

/// For each trial, the pair after which the change has won, if it has.
fn wins(pairs: usize, rates: impl Fn(&mut Rng) -> (f64, f64), cost_ratio: f64) -> Vec<Option<u32>> {
    let random = &mut Rng::with_seed(1);
    let mut pair = || {
        let ((without, with), size) = (rates(random), 10.0 + 90.0 * random.f64());
        (run(random, without, size), run(random, with, size * cost_ratio))
    };
    let trial = |_| {
        let it = SequentialTest::new().compare((0..pairs).map(|_| pair()));
        (it.effect == Effect::Better).then_some(it.gained + it.lost + it.both + it.neither)
    };
    let mut wins: Vec<_> = (0..TRIALS).map(trial).collect();
    wins.sort_by_key(|pairs| pairs.unwrap_or(u32::MAX));
    wins
}

#[test]
fn a_change_with_no_effect_wins_at_most_one_trial_in_twenty() {
    for (name, rate) in KINDS {
        let won = wins(120, |random| [rate(random); 2].into(), 1.0).iter().flatten().count();
        println!("no effect, {name}: {won} of {TRIALS}");
        assert!(won <= TRIALS / 20);
    }
}

#[test]
fn half_the_cost_at_equal_success_is_found_soon() {
    let medians = KINDS.map(|(_, rate)| wins(120, |it| [rate(it); 2].into(), 0.5)[TRIALS / 2]);
    assert_eq!(medians, [Some(13), Some(13), Some(46)]);
}

#[test]
fn a_cheap_change_that_loses_the_margin_wins_at_most_one_trial_in_twenty() {
    let won = wins(120, |_| (0.9, 0.65), 0.25).iter().flatten().count();
    println!("loses the margin: {won} of {TRIALS}");
    assert!(won <= TRIALS / 20);
}

#[test]
fn the_stated_number_of_pairs_finds_a_gain_four_times_in_five() {
    let needed = [20, 40, 0, 100].map(SequentialTest::pairs_needed);
    assert_eq!(needed, [Some(157), Some(40), None, None]);
    for (pairs, rates) in [(157, (0.4, 0.6)), (40, (0.3, 0.7))] {
        let wins = wins(pairs, |_| rates, 1.0);
        println!("{rates:?}: a median of {:?} pairs", wins[TRIALS / 2]);
        assert!((7800..=8300).contains(&wins.iter().flatten().count()));
    }
}

#[test]
fn it_decides_at_the_first_pair_that_is_enough() {
    let arm = |succeeded, cents| Arm::new(succeeded, 1, Usd::cents(cents).into());
    let result = |pair, pairs| {
        let it = SequentialTest::new().compare(std::iter::repeat_n(pair, pairs));
        (it.effect, it.advantage, it.gained + it.lost + it.both + it.neither)
    };
    let (gain, least) = ((arm(false, 1), arm(true, 1)), Comparison::MIN_TASKS);
    assert_eq!(result(gain, 5), (Effect::Inconclusive, None, 5));
    assert_eq!(result(gain, 50), (Effect::Better, Some(Advantage::SolvesMore), least));
    assert_eq!(result((arm(true, 9), arm(false, 1)), 50), (Effect::Worse, None, least));
    let free = (arm(true, 1), arm(true, 0));
    assert_eq!(result(free, 50), (Effect::Better, Some(Advantage::CostsLess), 13));

    // Failing more cheaply is no gain, and an unknown cost is not a low one.
    assert_eq!(result((arm(false, 9), arm(false, 1)), 50).0, Effect::Inconclusive);
    let unknown = (arm(true, 9), Arm::new(true, 1, Spend::unpriced(5)));
    assert_eq!(result(unknown, 50).0, Effect::Inconclusive);
}

#[test]
fn a_margin_out_of_range_is_refused_wherever_it_comes_from() {
    assert!(SequentialTest::new().with_margin(0).is_err());
    assert!(serde_json::from_str::<SequentialTest>(r#"{"margin": 100}"#).is_err());
}
