//! The exact paired test (McNemar's): of the tasks that only one side solved, how one-sided is the split?

use std::fmt;

use serde::Serialize;

/// Two-sided, so a change with no effect is called better in at most half of that share of trials.
pub(crate) const SIGNIFICANCE: f64 = 0.05;
pub(crate) const POWER: f64 = 0.8;

/// What a trial shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// The change has an [advantage](Comparison::advantage) that chance does not explain.
    Better,
    /// Fewer tasks succeed with it than chance explains.
    Worse,
    /// Chance could explain the difference. That is no proof that there is none.
    Inconclusive,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The way in which a change is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Advantage {
    /// More tasks succeed.
    SolvesMore,
    /// It costs less, and as many succeed, within a [margin](crate::SequentialTest::with_margin).
    CostsLess,
}

/// The results of tasks that were each run without a change and with it.
///
/// ```
/// use flyball_proposals::{Comparison, Effect};
///
/// let results = [(false, true); 6].into_iter().chain([(true, true); 4]);
/// let comparison = Comparison::of(results);
/// assert_eq!((comparison.effect, comparison.gained), (Effect::Better, 6));
/// assert!((comparison.p_value - 2.0 / 64.0).abs() < 1e-12);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// What it shows.
    pub effect: Effect,
    /// The tasks that succeeded only with the change.
    pub gained: u32,
    /// Those that succeeded only without it.
    pub lost: u32,
    /// Those that succeeded both times.
    pub both: u32,
    /// Those that failed both times.
    pub neither: u32,
    /// How likely evidence this strong is, at most, if the change has no effect.
    pub p_value: f64,
    /// The way in which it is better, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advantage: Option<Advantage>,
}

impl Comparison {
    /// With fewer tasks than this, every trial is inconclusive.
    pub const MIN_TASKS: u32 = 6;

    /// The exact test for a number of tasks that was fixed beforehand. To stop as soon as there is a
    /// result, or to count a saving, use [`SequentialTest`](crate::SequentialTest).
    ///
    /// Each item says whether a task succeeded without the change, and with it.
    pub fn of(results: impl IntoIterator<Item = (bool, bool)>) -> Self {
        let (effect, [gained, lost, both, neither]) = (Effect::Inconclusive, [0; 4]);
        let mut it = Self { effect, gained, lost, both, neither, p_value: 1.0, advantage: None };
        results.into_iter().for_each(|(without, with)| it.count(without, with));
        let tail = binomial(it.gained + it.lost, 0.5).take(it.gained.min(it.lost) as usize + 1);
        it.p_value = (2.0 * tail.sum::<f64>()).min(1.0);
        match it.p_value <= SIGNIFICANCE {
            true if it.gained > it.lost => it.better(Advantage::SolvesMore, it.p_value),
            true => Self { effect: Effect::Worse, ..it },
            false => it,
        }
    }

    pub(crate) fn count(&mut self, without: bool, with: bool) {
        match (without, with) {
            (false, true) => self.gained += 1,
            (true, false) => self.lost += 1,
            (true, true) => self.both += 1,
            (false, false) => self.neither += 1,
        }
    }

    pub(crate) fn better(self, advantage: Advantage, p_value: f64) -> Self {
        Self { effect: Effect::Better, advantage: Some(advantage), p_value, ..self }
    }

    /// How many tasks it takes for four trials in five to find a gain of this many points in the rate
    /// of success. `None` unless the gain is from 5 to 99.
    ///
    /// It assumes the noisiest case: every run is a toss of a coin, with the two rates on either side
    /// of a half. Tasks that give the same result each time need fewer.
    pub fn tasks_needed(gain_points: u32) -> Option<u32> {
        let with = 0.5 + f64::from(gain_points) / 200.0;
        let (gains, losses) = (with * with, (1.0 - with) * (1.0 - with));
        // For each number of tasks on which the two sides differ, the chance of a verdict of better.
        let mut found = Vec::new();
        (5..=99).contains(&gain_points).then_some(0..)?.find(|&tasks| {
            let tails = binomial(tasks, 0.5).scan(0.0, |tail, chance| {
                *tail += chance;
                Some(*tail)
            });
            let losses_allowed = tails.take_while(|tail| 2.0 * tail <= SIGNIFICANCE).count();
            found
                .push(binomial(tasks, losses / (gains + losses)).take(losses_allowed).sum::<f64>());
            let differing = binomial(tasks, gains + losses).zip(&found);
            differing.map(|(chance, found)| chance * found).sum::<f64>() >= POWER
        })
    }
}

/// The chance of 0, 1, 2 … hits in `tries`. It works in logarithms, as the ends are tiny.
pub(crate) fn binomial(tries: u32, chance: f64) -> impl Iterator<Item = f64> {
    let odds = (chance / (1.0 - chance)).ln();
    (0..=tries).scan(f64::from(tries) * (1.0 - chance).ln(), move |log, hits| {
        let this = log.exp();
        *log += (f64::from(tries - hits) / (f64::from(hits) + 1.0)).ln() + odds;
        Some(this)
    })
}
