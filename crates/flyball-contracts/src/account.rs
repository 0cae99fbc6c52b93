use serde::{Deserialize, Serialize};

use crate::{Budget, BudgetMode, Error, Result, Spend, Usd};

/// The arithmetic of reserving and settling, for one level of a budget.
///
/// ```
/// use flyball_contracts::{Account, Budget, Fit, Headroom, Spend, Usd};
///
/// let budget = Budget::from(Usd::cents(50));
/// let bound = Spend::from(Usd::cents(30));
/// let mut account = Account::default();
///
/// account.reserve(bound);
/// assert_eq!(account.fit(&budget, Headroom::NONE, bound), Fit::Later);
/// account.settle(bound, Usd::cents(10).into());
/// assert_eq!(account.fit(&budget, Headroom::NONE, bound), Fit::Now);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    settled: Spend,
    presumed: Spend,
    reserved: Spend,
}

/// Whether a call fits a budget. Later variants are worse, so `max` combines levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::exhaustive_enums, reason = "there is no fourth answer")]
pub enum Fit {
    /// It fits.
    Now,
    /// It would fit but for the reservations that are open.
    Later,
    /// It does not fit even if every open reservation turns out free.
    Never,
}

impl Account {
    /// Whether a call with this bound fits. Equality fits. One of unknown price never fits a limit in
    /// dollars.
    pub fn fit(&self, budget: &Budget, headroom: Headroom, bound: Spend) -> Fit {
        if budget.mode() == BudgetMode::Unlimited {
            return Fit::Now;
        }
        if !bound.is_priced() && budget.usd().is_some() {
            return Fit::Never;
        }
        let need = headroom.reserve(budget, bound);
        let fit = |limit: Option<u64>, part: fn(Spend) -> u64| {
            let Some(limit) = limit.map(u128::from) else { return Fit::Now };
            let taken = u128::from(part(self.spent())) + u128::from(part(need));
            if taken > limit {
                Fit::Never
            } else if taken + u128::from(part(self.reserved)) > limit {
                Fit::Later
            } else {
                Fit::Now
            }
        };
        let usd = fit(budget.usd().map(Usd::as_nanos), |spend| spend.usd().as_nanos());
        usd.max(fit(budget.tokens(), Spend::tokens))
    }

    /// Takes a bound. Ask [`Account::fit`] first.
    pub fn reserve(&mut self, bound: Spend) {
        self.reserved += bound;
    }

    /// Gives a bound back, and charges what the call really cost.
    pub fn settle(&mut self, bound: Spend, cost: Spend) {
        self.reserved = self.reserved.saturating_sub(bound);
        self.settled += cost;
    }

    /// Charges a whole bound, because what the call cost is not known.
    pub fn presume(&mut self, bound: Spend) {
        self.reserved = self.reserved.saturating_sub(bound);
        self.presumed += bound;
    }

    /// All that was charged, whether settled or presumed.
    pub fn spent(&self) -> Spend {
        self.settled + self.presumed
    }

    /// The part of [`Account::spent`] that was charged at its bound.
    pub fn presumed(&self) -> Spend {
        self.presumed
    }

    /// The bounds of the calls in flight.
    pub fn reserved(&self) -> Spend {
        self.reserved
    }
}

/// The share of a budget that must still be left for any call to be made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Headroom {
    billionths: u32,
}

impl Headroom {
    /// The whole budget may be used.
    pub const NONE: Self = Self { billionths: 0 };
    const WHOLE: u32 = 1_000_000_000;

    /// What must be left before a call: its bound, or this share of the limit if that is more.
    pub fn reserve(self, budget: &Budget, bound: Spend) -> Spend {
        let share = |limit: u64| {
            (u128::from(limit) * u128::from(self.billionths)).div_ceil(Self::WHOLE.into()) as u64
        };
        let usd = Usd::nanos(budget.usd().map_or(0, |limit| share(limit.as_nanos())));
        bound + Spend::new(usd, budget.tokens().map_or(0, share)).saturating_sub(bound)
    }
}

impl TryFrom<f64> for Headroom {
    type Error = Error;

    fn try_from(fraction: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&fraction) {
            return Err(Error::new(format!("headroom is from 0 to 1, not {fraction}")));
        }
        Ok(Self { billionths: (fraction * f64::from(Self::WHOLE)).round() as u32 })
    }
}

impl From<Headroom> for f64 {
    fn from(headroom: Headroom) -> f64 {
        f64::from(headroom.billionths) / f64::from(Headroom::WHOLE)
    }
}
