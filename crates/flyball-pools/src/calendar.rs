//! Days, weeks and months by the clocks of a time zone.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use flyball_contracts::Timestamp;
use jiff::ToSpan;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// How often a pool's limit is renewed. Each period begins at midnight in the pool's zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Period {
    /// Every day.
    Day,
    /// Every Monday.
    Week,
    /// On the first of every month.
    Month,
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "day" => Ok(Self::Day),
            "week" => Ok(Self::Week),
            "month" => Ok(Self::Month),
            _ => Err(Error::invalid(format!("{text:?} is not a period; use day, week or month"))),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A time zone, parsed from a name such as `Europe/Berlin`. The default is UTC.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(TimeZone);

impl Zone {
    /// The system's zone, or UTC if that has no name. This reads `TZ`.
    pub fn system() -> Self {
        Some(TimeZone::system()).filter(|it| it.iana_name().is_some()).map(Self).unwrap_or_default()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// What its clocks show at a time, for a person to read. The format may change.
    pub fn show(&self, time: Timestamp) -> String {
        self.0.to_datetime(instant(time)).strftime("%F %R").to_string()
    }

    pub(crate) fn date(&self, time: Timestamp) -> jiff::civil::Date {
        self.0.to_datetime(instant(time)).date()
    }

    /// The period that holds this time. One that would end beyond the calendar never does.
    pub(crate) fn period_at(&self, period: Period, time: Timestamp) -> Range<Timestamp> {
        let today = self.date(time);
        let (first, length) = match period {
            Period::Day => (today, 1.day()),
            Period::Week => {
                (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week())
            }
            Period::Month => (today.first_of_month(), 1.month()),
        };
        let midnight = |date: jiff::civil::Date| {
            let millis =
                self.0.to_timestamp(date.into()).map_or(i64::MAX, |it| it.as_millisecond());
            Timestamp::from_millis(millis.try_into().unwrap_or(0))
        };
        let (next, after_next) = (first.saturating_add(length), first.saturating_add(length * 2));
        // Where clocks go back across midnight, the old date shows again after the new one has begun.
        match midnight(next) <= time {
            true => midnight(next)..midnight(after_next),
            false => midnight(first)..midnight(next),
        }
    }
}

/// When the quarter of an hour that holds this time began. Every time zone's days begin on one, so the
/// index sums spend by those.
pub(crate) fn quarter_of(time: Timestamp) -> Timestamp {
    const QUARTER_HOUR: u64 = 15 * 60 * 1000;
    Timestamp::from_millis(time.as_millis() - time.as_millis() % QUARTER_HOUR)
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    let millis = i64::try_from(time.as_millis()).unwrap_or(i64::MAX);
    jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX)
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        TimeZone::get(name.trim()).ok().filter(|it| !it.is_unknown()).map(Self).ok_or_else(|| {
            Error::invalid(format!(
                "{name:?} is not a time zone on this system; use a name such as Europe/Berlin"
            ))
        })
    }
}

impl TryFrom<String> for Zone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.name().to_owned()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
