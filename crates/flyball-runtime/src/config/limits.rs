//! The ranges of the values that a user gives, and changing a budget by some of them.

use std::time::Duration;

use flyball_contracts::{Budget, BudgetMode, Usd};

use crate::{Error, Result};

const MAX_USD: Usd = Usd::dollars(1_000_000);
const MAX_TOKENS: u64 = 1_000_000_000_000_000;
const MAX_MINUTES: f64 = 366.0 * 24.0 * 60.0;

/// New totals for some of a run's limits. Those that are not set stay as they are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct NewLimits {
    usd: Option<Usd>,
    tokens: Option<u64>,
    time: Option<Duration>,
}

impl NewLimits {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits dollars, in a run that was unlimited too. Fails above a million.
    pub fn with_usd(self, usd: Usd) -> Result<Self> {
        Ok(Self { usd: Some(dollars(usd)?), ..self })
    }

    /// Limits tokens, in a run that was unlimited too. Fails above 10^15.
    pub fn with_tokens(self, tokens: u64) -> Result<Self> {
        if tokens > MAX_TOKENS {
            return Err(
                Error::input(format!("{tokens} tokens is no real limit")).with_hint("leave it out")
            );
        }
        Ok(Self { tokens: Some(tokens), ..self })
    }

    /// Limits running time. Fails unless it is above 0 and at most a year.
    pub fn with_minutes(self, minutes: f64) -> Result<Self> {
        Ok(Self { time: Some(duration(minutes)?), ..self })
    }

    /// The budget with these limits in place of its own.
    #[doc(hidden)]
    pub fn apply(self, mut budget: Budget) -> Budget {
        if self.usd.is_some() || self.tokens.is_some() {
            budget = budget.with_mode(BudgetMode::Enforce);
        }
        if let Some(usd) = self.usd {
            budget = budget.with_usd(usd);
        }
        if let Some(tokens) = self.tokens {
            budget = budget.with_tokens(tokens);
        }
        if let Some(time) = self.time {
            budget = budget.with_time(time);
        }
        budget
    }
}

pub(crate) fn dollars(usd: Usd) -> Result<Usd> {
    if usd > MAX_USD {
        let hint = "give dollars, such as 2.50, or set `mode = \"unlimited\"` under [budget]";
        return Err(
            Error::input(format!("{usd} is over the limit of a million dollars")).with_hint(hint)
        );
    }
    Ok(usd)
}

pub(crate) fn patience(minutes: f64) -> Result<Duration> {
    let patience = if minutes == 0.0 { Ok(Duration::ZERO) } else { duration(minutes) };
    patience
        .map_err(|error| error.with_hint("give a number from 0 up to a year, such as 30 or 0.5"))
}

pub(crate) fn duration(minutes: f64) -> Result<Duration> {
    if !(minutes > 0.0 && minutes <= MAX_MINUTES) {
        let hint = "give a number above 0 and up to a year, such as 30 or 0.5";
        return Err(Error::input(format!("{minutes:?} is not a time in minutes")).with_hint(hint));
    }
    Ok(Duration::from_secs_f64(minutes * 60.0))
}

pub(crate) fn parallel_children(count: usize) -> Result<usize> {
    within("parallel", count, 1..=256)
}

pub(crate) fn within<T: PartialOrd + std::fmt::Display>(
    key: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<T> {
    if !range.contains(&value) {
        return Err(Error::input(format!(
            "`{key}` must be from {} to {}",
            range.start(),
            range.end()
        )));
    }
    Ok(value)
}

pub(crate) fn not_blank(what: &str, text: String) -> Result<String> {
    if text.trim().is_empty() {
        return Err(Error::input(format!("the {what} is blank")).with_hint("fill it in"));
    }
    Ok(text)
}
