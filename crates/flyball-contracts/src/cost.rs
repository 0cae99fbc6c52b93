use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::Text;
use crate::{Result, Usd};

/// Dollars and tokens: what a call cost, or the most that it can cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spend {
    usd: Usd,
    tokens: u64,
}

impl Spend {
    /// Nothing.
    pub const ZERO: Self = Self::new(Usd::ZERO, 0);

    /// Dollars and tokens. For dollars alone, use `Spend::from(usd)`.
    pub const fn new(usd: Usd, tokens: u64) -> Self {
        Self { usd, tokens }
    }

    /// The dollars.
    pub const fn usd(self) -> Usd {
        self.usd
    }

    /// The tokens.
    pub const fn tokens(self) -> u64 {
        self.tokens
    }

    /// Whether both parts are zero.
    pub fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    /// The difference in each part, or zero where `other` is larger.
    pub const fn saturating_sub(self, other: Self) -> Self {
        Self::new(self.usd.saturating_sub(other.usd), self.tokens.saturating_sub(other.tokens))
    }
}

impl From<Usd> for Spend {
    fn from(usd: Usd) -> Self {
        Self::new(usd, 0)
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.tokens {
            0 => self.usd.fmt(f),
            1 => f.pad(&format!("{} and 1 token", self.usd)),
            tokens => f.pad(&format!("{} and {tokens} tokens", self.usd)),
        }
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.usd + other.usd, self.tokens.saturating_add(other.tokens))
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

/// What a verdict or an outcome cost. The engine fills in the spend from its ledger.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Cost {
    usd: Usd,
    tokens: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wall_clock_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    by_adapter: BTreeMap<Text, Spend>,
}

impl Cost {
    /// Replaces the total.
    pub fn with_spend(self, spend: Spend) -> Self {
        Self { usd: spend.usd, tokens: spend.tokens, ..self }
    }

    /// Notes how long the work took.
    pub fn with_wall_clock(self, time: Duration) -> Self {
        Self { wall_clock_ms: Some(crate::time::millis(time)), ..self }
    }

    /// Notes the share of the total that went through one adapter, whose name must not be empty.
    pub fn with_adapter(mut self, name: impl Into<String>, spend: Spend) -> Result<Self> {
        self.by_adapter.insert(Text::new("an adapter's name", name)?, spend);
        Ok(self)
    }

    /// The total.
    pub fn spend(&self) -> Spend {
        Spend::new(self.usd, self.tokens)
    }

    /// How long the work took, if that was noted.
    pub fn wall_clock(&self) -> Option<Duration> {
        self.wall_clock_ms.map(Duration::from_millis)
    }

    /// The share of each adapter, by name.
    pub fn by_adapter(&self) -> impl Iterator<Item = (&str, Spend)> {
        self.by_adapter.iter().map(|(name, spend)| (&**name, *spend))
    }
}
