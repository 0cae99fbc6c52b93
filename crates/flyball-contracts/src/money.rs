use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const NANOS_PER_DOLLAR: u64 = 1_000_000_000;

/// An amount of US dollars, held as a whole number of nano-dollars.
///
/// It serializes as a decimal number, which is exact up to a million dollars. Sums stop at
/// [`Usd::MAX`], so they cannot wrap round to a small amount.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Usd(u64);

impl Usd {
    /// No money.
    pub const ZERO: Self = Self(0);
    /// The largest amount: a billion dollars.
    pub const MAX: Self = Self(NANOS_PER_DOLLAR * NANOS_PER_DOLLAR);

    /// Whole dollars.
    pub const fn dollars(dollars: u64) -> Self {
        Self::nanos(dollars.saturating_mul(NANOS_PER_DOLLAR))
    }

    /// Hundredths of a dollar.
    pub const fn cents(cents: u64) -> Self {
        Self::nanos(cents.saturating_mul(NANOS_PER_DOLLAR / 100))
    }

    /// Billionths of a dollar.
    pub const fn nanos(nanos: u64) -> Self {
        if nanos > Self::MAX.0 { Self::MAX } else { Self(nanos) }
    }

    /// The amount in billionths of a dollar.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The difference, or zero if `other` is larger.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The amount as a plain decimal with at least two places, such as `0.50` or `0.0125`.
    pub fn to_decimal(self) -> String {
        let fraction = format!("{:09}", self.0 % NANOS_PER_DOLLAR);
        format!("{}.{:0<2}", self.0 / NANOS_PER_DOLLAR, fraction.trim_end_matches('0'))
    }
}

/// Rounds to the nearest nano-dollar, so that the noise of `0.1 + 0.2` is not read as money.
impl TryFrom<f64> for Usd {
    type Error = Error;

    fn try_from(dollars: f64) -> Result<Self> {
        if !(0.0..=f64::from(Self::MAX)).contains(&dollars) {
            return Err(Error::new(format!(
                "{dollars:?} is not an amount of dollars; use a number such as 2.50"
            )));
        }
        Ok(Self::nanos((dollars * NANOS_PER_DOLLAR as f64).round() as u64))
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> f64 {
        amount.0 as f64 / NANOS_PER_DOLLAR as f64
    }
}

/// Reads `2`, `0.50` or `$0.50`.
impl FromStr for Usd {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = text.trim().strip_prefix('$').unwrap_or(text.trim());
        let dollars: f64 = number.parse().map_err(|_| {
            Error::new(format!("{text:?} is not an amount of dollars; write it like 2.50"))
        })?;
        dollars.try_into()
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("${}", self.to_decimal()))
    }
}

impl fmt::Debug for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::nanos(self.0 + other.0)
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}
