use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Usd};

/// Dollars and tokens: what a call cost, or the most that it can cost.
///
/// A sum that has an [unpriced](Spend::unpriced) part says so, in text and in JSON, where `usd` is
/// then `null` and `known_usd` has the rest.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Spend {
    pub(crate) usd: Usd,
    pub(crate) tokens: u64,
    /// A count and not a flag, so that a reservation can be given back.
    pub(crate) unpriced_calls: u32,
}

impl Spend {
    /// Nothing.
    pub const ZERO: Self = Self::new(Usd::ZERO, 0);

    /// Dollars and tokens. For dollars alone, use `Spend::from(usd)`.
    pub const fn new(usd: Usd, tokens: u64) -> Self {
        Self { usd, tokens, unpriced_calls: 0 }
    }

    /// One call whose dollars are not known. As a bound, it fits no budget in dollars.
    pub const fn unpriced(tokens: u64) -> Self {
        Self { usd: Usd::ZERO, tokens, unpriced_calls: 1 }
    }

    /// The dollars that are known: all of them, if this [is priced](Spend::is_priced).
    pub const fn usd(self) -> Usd {
        self.usd
    }

    /// The tokens.
    pub const fn tokens(self) -> u64 {
        self.tokens
    }

    /// Whether all of the dollars are known.
    pub const fn is_priced(self) -> bool {
        self.unpriced_calls == 0
    }

    /// Whether it is known to be nothing.
    pub fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    /// This amount without its tokens.
    pub const fn without_tokens(self) -> Self {
        Self { tokens: 0, ..self }
    }

    /// The difference in each part, or zero where `other` is larger.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self {
            usd: self.usd.saturating_sub(other.usd),
            tokens: self.tokens.saturating_sub(other.tokens),
            unpriced_calls: self.unpriced_calls.saturating_sub(other.unpriced_calls),
        }
    }
}

impl From<Usd> for Spend {
    fn from(usd: Usd) -> Self {
        Self::new(usd, 0)
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = match self.usd {
            usd if self.is_priced() => usd.to_string(),
            Usd::ZERO => "unknown dollars".to_owned(),
            usd => format!("{usd} plus unknown dollars"),
        };
        match self.tokens {
            0 => f.pad(&dollars),
            1 => f.pad(&format!("{dollars} and 1 token")),
            tokens => f.pad(&format!("{dollars} and {tokens} tokens")),
        }
    }
}

impl fmt::Debug for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            usd: self.usd + other.usd,
            tokens: self.tokens.saturating_add(other.tokens),
            unpriced_calls: self.unpriced_calls.saturating_add(other.unpriced_calls),
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    usd: Option<Usd>,
    tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    known_usd: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unpriced_calls: Option<u32>,
}

impl From<Spend> for Stored {
    fn from(Spend { usd, tokens, unpriced_calls }: Spend) -> Self {
        match unpriced_calls {
            0 => Self { usd: Some(usd), tokens, known_usd: None, unpriced_calls: None },
            calls => Self { usd: None, tokens, known_usd: Some(usd), unpriced_calls: Some(calls) },
        }
    }
}

impl TryFrom<Stored> for Spend {
    type Error = Error;

    fn try_from(Stored { usd, tokens, known_usd, unpriced_calls }: Stored) -> Result<Self> {
        match (usd, known_usd, unpriced_calls) {
            (Some(usd), None, None) => Ok(Self::new(usd, tokens)),
            (None, Some(usd), Some(unpriced_calls @ 1..)) => {
                Ok(Self { usd, tokens, unpriced_calls })
            }
            _ => Err(Error::new("a spend has `usd`, or `known_usd` and `unpriced_calls`")),
        }
    }
}
