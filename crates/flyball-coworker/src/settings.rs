use std::str::FromStr;
use std::time::Duration;

use flyball_contracts::{Timestamp, Usd};
use jiff::civil::Time;
use jiff::tz::TimeZone;

use crate::text::instant;
use crate::{Code, Error, Result};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// When a co-worker may review and speak, and how much in a day.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
pub struct Settings {
    pub(crate) is_enabled: bool,
    pub(crate) interval: Duration,
    pub(crate) messages_a_day: u32,
    pub(crate) calls_a_day: u32,
    pub(crate) usd_a_day: Option<Usd>,
    pub(crate) window: Option<Window>,
    pub(crate) day_zone: Zone,
    pub(crate) call_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            is_enabled: false,
            interval: 60 * MINUTE,
            messages_a_day: 2,
            calls_a_day: 24,
            usd_a_day: None,
            window: None,
            day_zone: Zone(TimeZone::UTC),
            call_timeout: 10 * MINUTE,
        }
    }
}

impl Settings {
    /// Off; a review an hour at most; 2 messages and 24 calls in a day, which starts at midnight UTC.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether scheduled reviews happen. Watching, or asking for a review, needs no such consent.
    pub fn with_enabled(self, is_enabled: bool) -> Self {
        Self { is_enabled, ..self }
    }

    /// Sets the least time between reviews. Fails unless it is from 1 to 1,440 minutes.
    pub fn with_interval_minutes(self, minutes: u32) -> Result<Self> {
        Ok(Self { interval: within("the interval", minutes, 1440)? * MINUTE, ..self })
    }

    /// Fails unless it is from 1 to 100.
    pub fn with_messages_a_day(self, messages: u32) -> Result<Self> {
        Ok(Self { messages_a_day: within("the number of messages", messages, 100)?, ..self })
    }

    /// Fails unless it is from 1 to 100,000.
    pub fn with_calls_a_day(self, calls: u32) -> Result<Self> {
        Ok(Self { calls_a_day: within("the number of calls", calls, 100_000)?, ..self })
    }

    /// Sets the dollars for a day. Without them, only a model that is free is called.
    pub fn with_usd_a_day(self, usd: Usd) -> Self {
        Self { usd_a_day: Some(usd), ..self }
    }

    /// Sets the active hours, outside which nothing is reviewed or delivered.
    pub fn with_window(self, window: Window) -> Self {
        Self { window: Some(window), ..self }
    }

    /// Says at whose midnight a day ends. Changing it never gives a second allowance.
    pub fn with_day_zone(self, day_zone: Zone) -> Self {
        Self { day_zone, ..self }
    }

    /// Sets how long one call may take. The default is ten minutes.
    pub fn with_call_timeout(self, call_timeout: Duration) -> Self {
        Self { call_timeout, ..self }
    }
}

fn within(what: &str, value: u32, max: u32) -> Result<u32> {
    if (1..=max).contains(&value) {
        Ok(value)
    } else {
        Code::SettingInvalid.because(format!("{what} must be from 1 to {max}"))
    }
}

/// A time zone. It parses from an IANA name, such as `Europe/Berlin`.
#[derive(Debug, Clone, PartialEq)]
pub struct Zone(TimeZone);

#[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
impl Zone {
    pub(crate) fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// When the day that holds this moment ends there.
    pub(crate) fn next_midnight(&self, after: Timestamp) -> Timestamp {
        let tomorrow = self.0.to_datetime(instant(after)).date().tomorrow();
        let midnight = tomorrow.and_then(|date| self.0.to_timestamp(date.into()));
        midnight
            .map_or(after + DAY, |at| Timestamp::from_millis(at.as_millisecond().cast_unsigned()))
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || {
            format!("{name:?} is not a time zone on this system; use a name such as Europe/Berlin")
        };
        TimeZone::get(name.trim()).map(Self).or_else(|_| Code::SettingInvalid.because(unknown()))
    }
}

/// The hours of each day in which the user may be spoken to, by the clocks of one zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    start: Time,
    end: Time,
    zone: Zone,
}

impl Window {
    /// From `start` until just before `end`, across midnight if need be, or always if they are equal.
    /// Fails unless both are written like `09:00`.
    pub fn new(start: &str, end: &str, zone: Zone) -> Result<Self> {
        let time = |text: &str| {
            let malformed =
                format!("{text:?} is not a time of day; write it like 09:00, up to 23:59");
            Time::strptime("%H:%M", text.trim())
                .or_else(|_| Code::SettingInvalid.because(malformed))
        };
        Ok(Self { start: time(start)?, end: time(end)?, zone })
    }

    /// Whether it is open.
    pub fn contains(&self, at: Timestamp) -> bool {
        let time = self.zone.0.to_datetime(instant(at)).time();
        if self.start < self.end {
            self.start <= time && time < self.end
        } else {
            self.start <= time || time < self.end
        }
    }

    /// The first moment, from this one on, at which it is open. A start that a change of the clocks
    /// leaves out is the next minute that there is.
    pub fn next_opening(&self, from: Timestamp) -> Timestamp {
        let minute = Timestamp::from_millis(from.as_millis() - from.as_millis() % 60_000);
        let later = (1..=3 * 24 * 60).map(|minutes| minute + minutes * MINUTE);
        [from].into_iter().chain(later).find(|at| self.contains(*at)).unwrap_or(from + DAY)
    }
}
