//! The paired test, against known values and seeded simulations.

use flyball_proposals::{Comparison, Effect};

/// How many of 1,000 trials find the change better. Each task has a rate of success of its own.
fn found_better(seed: u64, tasks: u32, rates: impl Fn(&mut fastrand::Rng) -> (f64, f64)) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut task = || {
        let (without, with) = rates(&mut random);
        (random.f64() < without, random.f64() < with)
    };
    (0..1000)
        .filter(|_| Comparison::of((0..tasks).map(|_| task())).effect == Effect::Better)
        .count()
}

#[test]
fn the_p_value_is_the_exact_two_sided_one() {
    let cases = [
        (0, 0, 1.0, Effect::Inconclusive),
        (5, 0, 0.0625, Effect::Inconclusive),
        (Comparison::MIN_TASKS as usize, 0, 0.03125, Effect::Better),
        (1, 9, 22.0 / 1024.0, Effect::Worse),
        (8, 2, 112.0 / 1024.0, Effect::Inconclusive),
        (5000, 5000, 1.0, Effect::Inconclusive),
    ];
    for (gained, lost, p_value, effect) in cases {
        let found =
            Comparison::of([vec![(false, true); gained], vec![(true, false); lost]].concat());
        assert!((found.p_value - p_value).abs() < 1e-9 && found.effect == effect, "{found:?}");
    }
}

#[test]
#[expect(clippy::print_stdout, reason = "a summary for --nocapture")]
fn a_change_with_no_effect_is_called_better_in_at_most_one_trial_in_twenty() {
    for tasks in [6, 10, 30, 100, 300] {
        let even = found_better(tasks.into(), tasks, |_| (0.5, 0.5));
        let mixed = found_better(tasks.into(), tasks, |random| [random.f64(); 2].into());
        println!("{tasks} tasks: {even} and {mixed} of 1,000");
        assert!(even <= 50 && mixed <= 50);
    }
}

#[test]
fn the_stated_number_of_tasks_finds_a_gain_four_times_in_five() {
    assert_eq!([20, 40, 0, 100].map(Comparison::tasks_needed), [Some(107), Some(29), None, None]);
    for (tasks, rates) in [(107, (0.4, 0.6)), (29, (0.3, 0.7))] {
        assert!((770..=850).contains(&found_better(1, tasks, |_| rates)));
    }
}
