//! A test that may be looked at after every pair: testing by betting, as in Waudby-Smith and Ramdas,
//! "Estimating means of bounded random variables by betting".
//!
//! Each claim has a capital that starts at 1, and a share of it is bet on every pair. If the claim is
//! false, no bet is expected to gain. By Ville's inequality, the capital then reaches `k` with a chance
//! of at most `1/k`, however long the trial goes on.

use flyball_contracts::Spend;
use serde::{Deserialize, Serialize};

use crate::statistics::{POWER, SIGNIFICANCE, binomial};
use crate::{Advantage, Arm, Comparison, Effect, Error, ErrorKind};

/// The share of its capital that each part bets, and that part's capital at the start. The large bet
/// finds a clear effect soon, and the small one outlasts the losses that come with a modest effect.
const BETS: [(f64, f64); 3] = [(0.95, 0.45), (0.6, 0.25), (0.35, 0.3)];

/// The capital that proves a difference in tasks solved, and a saving. As 1/30 + 1/60 = 1/20, a change
/// with no effect wins in at most 5% of trials.
const PROOF_OF_DIFFERENCE: f64 = 30.0;
const PROOF_OF_SAVING: f64 = 60.0;
/// The capital that proves that less than the margin is lost.
const PROOF_OF_MARGIN: f64 = 20.0;

const DEFAULT_MARGIN: u8 = 25;

/// A test of paired runs that stays valid when a trial stops as soon as it has a result.
///
/// A change is better if it solves more tasks, or if it costs less and loses less than a margin of
/// them. It is worse if it solves fewer.
///
/// ```
/// use flyball_proposals::contracts::Usd;
/// use flyball_proposals::{Advantage, Arm, SequentialTest};
///
/// let solved_for = |cents| Arm::new(true, 1, Usd::cents(cents).into());
/// let pairs = [(solved_for(40), solved_for(20)); 13];
/// assert_eq!(SequentialTest::new().compare(pairs).advantage, Some(Advantage::CostsLess));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct SequentialTest {
    margin: u8,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    margin: u8,
}

impl TryFrom<Stored> for SequentialTest {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self, Error> {
        Self::new().with_margin(stored.margin)
    }
}

impl Default for SequentialTest {
    fn default() -> Self {
        Self { margin: DEFAULT_MARGIN }
    }
}

impl SequentialTest {
    /// A test with a margin of 25 points.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many points of the rate of success a cheaper change must be shown not to lose. A
    /// narrow margin takes more pairs. Fails unless it is from 1 to 50.
    pub fn with_margin(self, points: u8) -> Result<Self, Error> {
        if !(1..=50).contains(&points) {
            let why = format!("a margin of {points} points is out of range; give one from 1 to 50");
            return Err(Error::new(ErrorKind::InvalidInput, None, why));
        }
        Ok(Self { margin: points })
    }

    /// The margin, in points of the rate of success.
    pub fn margin(self) -> u8 {
        self.margin
    }

    /// Reads pairs of runs, each without the change and with it, up to the first that decides.
    pub fn compare(self, pairs: impl IntoIterator<Item = (Arm, Arm)>) -> Comparison {
        let margin = f64::from(self.margin) / 100.0;
        let [mut more, mut fewer, mut cheaper, mut as_many] = [Capital::new(); 4];
        let (mut result, mut cost) = (Comparison::of([]), [Spend::ZERO; 2]);
        for (without, with) in pairs {
            result.count(without.succeeded, with.succeeded);
            cost = [cost[0] + without.spend, cost[1] + with.spend];
            let gain = f64::from(i8::from(with.succeeded) - i8::from(without.succeeded));
            more.bet(gain);
            fewer.bet(-gain);
            cheaper.bet(saving(without.spend, with.spend));
            as_many.bet((gain + margin) / (1.0 - margin));

            result.p_value = p_value(more.peak.max(fewer.peak), PROOF_OF_DIFFERENCE);
            if more.peak >= PROOF_OF_DIFFERENCE {
                return result
                    .better(Advantage::SolvesMore, p_value(more.peak, PROOF_OF_DIFFERENCE));
            }
            if fewer.peak >= PROOF_OF_DIFFERENCE {
                return Comparison { effect: Effect::Worse, ..result };
            }
            if cheaper.peak >= PROOF_OF_SAVING
                && as_many.peak >= PROOF_OF_MARGIN
                && is_cheaper_for_each_solved(&result, cost)
            {
                return result.better(Advantage::CostsLess, p_value(cheaper.peak, PROOF_OF_SAVING));
            }
        }
        result
    }

    /// Within how many pairs four trials in five find a gain of this many points in the rate of success.
    /// `None` unless the gain is from 10 to 99.
    ///
    /// Like [`Comparison::tasks_needed`], it assumes that every run is a toss of a coin.
    pub fn pairs_needed(gain_points: u32) -> Option<u32> {
        let with = 0.5 + f64::from(gain_points) / 200.0;
        let (gains, losses) = (with * with, (1.0 - with) * (1.0 - with));
        let is_proof = |gained: usize, lost: usize| {
            let part = |(bet, start): &(f64, f64)| {
                start * (gained as f64 * bet.ln_1p() + lost as f64 * (-bet).ln_1p()).exp()
            };
            BETS.iter().map(part).sum::<f64>() >= PROOF_OF_DIFFERENCE
        };
        // Only pairs that differ move the capital. `open[lost]` is the chance of having lost that many
        // of them with no proof yet, and `found[n]` that of a proof within `n` of them.
        let (mut open, mut found) = (vec![1.0], vec![0.0]);
        (10..=99).contains(&gain_points).then_some(1..)?.find(|&pairs| {
            let (mut next, mut proved) = (vec![0.0; open.len() + 1], found[found.len() - 1]);
            for (lost, chance) in open.iter().enumerate() {
                let gain = chance * gains / (gains + losses);
                next[lost + 1] += chance - gain;
                match is_proof(open.len() - lost, lost) {
                    true => proved += gain,
                    false => next[lost] += gain,
                }
            }
            open = next;
            found.push(proved);
            let differing = binomial(pairs, gains + losses).zip(&found);
            differing.map(|(chance, found)| chance * found).sum::<f64>() >= POWER
        })
    }
}

/// Corrects for testing several claims at once, so that each is proved at 0.05.
fn p_value(capital: f64, proof: f64) -> f64 {
    (SIGNIFICANCE * proof / capital).min(1.0)
}

#[derive(Clone, Copy)]
struct Capital {
    parts: [f64; BETS.len()],
    peak: f64,
}

impl Capital {
    fn new() -> Self {
        Self { parts: BETS.map(|(_, start)| start), peak: 1.0 }
    }

    /// `payoff` is at least -1, and its mean is at most 0 if the claim is false.
    fn bet(&mut self, payoff: f64) {
        for (part, (share, _)) in self.parts.iter_mut().zip(BETS) {
            *part *= 1.0 + share * payoff;
        }
        self.peak = self.peak.max(self.parts.iter().sum());
    }
}

/// From 1 for half the cost or less, to -1 for twice the cost or more. An unknown cost counts for neither side.
fn saving(without: Spend, with: Spend) -> f64 {
    if without.usd() == with.usd() || !(without + with).is_priced() {
        return 0.0;
    }
    (f64::from(without.usd()) / f64::from(with.usd())).log2().clamp(-1.0, 1.0)
}

/// The bets weigh each task alike, so they could miss that a few large bills outweigh many small savings.
fn is_cheaper_for_each_solved(result: &Comparison, [without, with]: [Spend; 2]) -> bool {
    let times = |spend: Spend, solved: u32| u128::from(spend.usd().as_nanos()) * u128::from(solved);
    let (before, after) = (result.both + result.lost, result.both + result.gained);
    (without + with).is_priced() && after > 0 && times(with, before) < times(without, after)
}
