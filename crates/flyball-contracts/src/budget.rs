use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Usd, is_default};

/// Limits on dollars, tokens and running time. An absent limit is no limit; zero is a real one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Budget {
    #[serde(skip_serializing_if = "is_default")]
    mode: BudgetMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    usd: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<u64>,
    #[serde(rename = "wallClockMin", skip_serializing_if = "Option::is_none")]
    time: Option<Minutes>,
}

/// Whether spend can stop work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BudgetMode {
    /// A call is made only if the most that it can cost still fits.
    #[default]
    Enforce,
    /// Spend is metered and stops nothing. Limits on time and on retries still hold.
    Unlimited,
}

impl Budget {
    /// An enforced budget with no limits yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the mode.
    pub fn with_mode(self, mode: BudgetMode) -> Self {
        Self { mode, ..self }
    }

    /// Limits dollars.
    pub fn with_usd(self, usd: Usd) -> Self {
        Self { usd: Some(usd), ..self }
    }

    /// Limits tokens.
    pub fn with_tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Limits running time. Time spent waiting for a person, or dead, does not count.
    pub fn with_time(self, time: Duration) -> Self {
        Self { time: Some(Minutes { millis: crate::time::millis(time) }), ..self }
    }

    /// Drops the limit on running time.
    pub fn without_time(self) -> Self {
        Self { time: None, ..self }
    }

    /// The mode.
    pub fn mode(&self) -> BudgetMode {
        self.mode
    }

    /// The limit on dollars.
    pub fn usd(&self) -> Option<Usd> {
        self.usd
    }

    /// The limit on tokens.
    pub fn tokens(&self) -> Option<u64> {
        self.tokens
    }

    /// The limit on running time.
    pub fn time(&self) -> Option<Duration> {
        self.time.map(|time| Duration::from_millis(time.millis))
    }
}

impl From<Usd> for Budget {
    fn from(usd: Usd) -> Self {
        Self::new().with_usd(usd)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
struct Minutes {
    millis: u64,
}

impl TryFrom<f64> for Minutes {
    type Error = Error;

    fn try_from(minutes: f64) -> Result<Self> {
        if !(0.0..f64::INFINITY).contains(&minutes) {
            return Err(Error::new(format!("minutes must be 0 or more, not {minutes}")));
        }
        Ok(Self { millis: (minutes * 60_000.0).round() as u64 })
    }
}

impl From<Minutes> for f64 {
    fn from(minutes: Minutes) -> f64 {
        minutes.millis as f64 / 60_000.0
    }
}
