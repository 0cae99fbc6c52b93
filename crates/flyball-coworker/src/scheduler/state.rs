//! What a co-worker remembers between reviews, besides its messages.

use std::collections::BTreeSet;
use std::time::Duration;

use flyball_contracts::{Spend, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use crate::{Code, Error, Result, Settings, Source};

/// The kind of source that a message about a failure cites.
pub(super) const OWN_KIND: &str = "coworker";

const DAY: Duration = Duration::from_secs(24 * 3600);
const FIRST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(6 * 3600);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct State {
    /// When the latest review began, whatever came of it.
    pub(super) last_began: Option<Timestamp>,
    /// The id and the knowledge revision of the latest one that was committed.
    pub(super) last_review: Option<(String, String)>,
    /// The current sources that a committed review has been offered.
    pub(super) reviewed: BTreeSet<Source>,
    pub(super) next_review_at: Option<Timestamp>,
    pub(super) attempt: Option<Reserved>,
    /// The current series of failed reviews. A committed review ends it.
    pub(super) failure: Option<Failure>,
    /// The current series of failures to read the sources. A successful read ends it.
    pub(super) unreadable: Option<Failure>,
    pub(super) starved: Option<Starved>,
    /// Whether the live message may have been handed over, by a process that then died.
    pub(super) is_handing_over: bool,
    /// When to try again to deliver the live message.
    pub(super) delivery: Option<Backoff>,
    day: Day,
}

/// The one review that is under way, or was interrupted.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reserved {
    pub(super) id: String,
    pub(super) basis: Basis,
    pub(super) progress: Option<String>,
}

/// What a review was made from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Basis {
    pub(super) knowledge: String,
    pub(super) settings: String,
}

/// An unbroken series of failures.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Failure {
    pub(super) since: Timestamp,
    pub(super) basis: Basis,
    pub(super) caps: Caps,
    pub(super) backoff: Backoff,
}

/// The calls and the dollars for a day.
pub(super) type Caps = (u32, Option<Usd>);

/// A call that the day had no room for, with no commit since.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Starved {
    pub(super) why: Error,
    pub(super) caps: Caps,
    pub(super) until: Timestamp,
    /// On how many days that has happened.
    pub(super) days: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Backoff {
    pub(super) error: Error,
    pub(super) failures: u32,
    pub(super) until: Timestamp,
}

impl Backoff {
    /// The wait doubles from a minute to six hours.
    pub(super) fn after(earlier: Option<&Self>, error: Error, now: Timestamp) -> Self {
        let failures = earlier.map_or(1, |earlier| earlier.failures.saturating_add(1));
        let wait = FIRST_BACKOFF.saturating_mul(1 << (failures - 1).min(16)).min(LONGEST_BACKOFF);
        Self { error, failures, until: now + wait }
    }
}

impl Failure {
    /// The source that the single message about this failure cites.
    pub(super) fn source(&self) -> Result<Source> {
        Source::new(OWN_KIND, "failure", self.since.as_millis().to_string())
    }
}

/// What has been used of a day's allowance.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Counts {
    /// Calls of a model, failed ones too.
    pub calls: u32,
    /// What they cost; the bound, for a call whose cost is not known.
    pub usd: Usd,
    /// Messages that were delivered.
    pub messages: u32,
    /// When the day ends.
    pub until: Timestamp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Day {
    zone: String,
    /// Its dollars are a copy of the allowance's.
    counts: Counts,
    #[serde(default)]
    allowance: Allowance,
}

/// A call that has been taken from a day.
#[derive(Debug, Clone, Copy)]
pub(super) struct Call {
    day: Timestamp,
    number: u32,
}

impl Settings {
    pub(super) fn caps(&self) -> Caps {
        (self.calls_a_day, self.usd_a_day)
    }
}

impl State {
    /// Whether this day ends so far ahead that the clock must have been wrong when it began.
    pub(super) fn is_from_a_wrong_clock(&self, now: Timestamp) -> bool {
        self.day.counts.until > now + 3 * DAY
    }

    /// Starts a new day if the last is over. The first one in another zone lasts at least 24 hours.
    pub(super) fn today(&mut self, settings: &Settings, now: Timestamp) -> &mut Counts {
        if self.is_from_a_wrong_clock(now) {
            self.day.counts.until = settings.day_zone.next_midnight(now);
        }
        let (zone, Day { zone: old_zone, counts, .. }) = (&settings.day_zone, &self.day);
        if counts.until <= now {
            let earliest = if old_zone == zone.name() {
                now
            } else {
                now.max(counts.until + (DAY - Duration::from_millis(1)))
            };
            let counts = Counts { until: zone.next_midnight(earliest), ..Counts::default() };
            self.day =
                Day { zone: zone.name().to_owned(), counts, allowance: Allowance::default() };
        }
        &mut self.day.counts
    }

    /// Takes one of the day's calls, and its bound.
    pub(super) fn reserve_call(
        &mut self,
        settings: &Settings,
        bound: Spend,
        now: Timestamp,
    ) -> Result<Call> {
        let today = *self.today(settings, now);
        let limit = match settings.usd_a_day {
            _ if !bound.is_priced() => {
                return Code::SettingInvalid.because("the model has no known price; give it one");
            }
            None if bound.usd() > Usd::ZERO => {
                return Code::SettingInvalid
                    .because("the model costs money; set the dollars for a day");
            }
            limit => limit.unwrap_or_default(),
        };
        if bound.usd() > limit {
            return Code::SettingInvalid.because(format!(
                "one call may cost {}, which is more than a day's {limit}",
                bound.usd()
            ));
        }
        if today.calls >= settings.calls_a_day {
            return Code::DailyBudgetUsed
                .because(format!("the day's {} calls are used up", settings.calls_a_day));
        }
        let Day { counts, allowance, .. } = &mut self.day;
        // A day that was stored by the first release has dollars, and no allowance yet.
        allowance.set(limit, today.usd, now)?;
        if !allowance.hold(today.calls, bound.usd(), now)? {
            return Code::DailyBudgetUsed.because(format!(
                "the next call does not fit in what is left of the day's {limit}"
            ));
        }
        (counts.calls, counts.usd) = (today.calls + 1, allowance.spent(now));
        Ok(Call { day: today.until, number: today.calls })
    }

    pub(super) fn settle_call(&mut self, call: Call, cost: Usd, now: Timestamp) -> Result<()> {
        let Day { counts, allowance, .. } = &mut self.day;
        if counts.until == call.day {
            allowance.charge(Some(call.number), cost, now)?;
            counts.usd = allowance.spent(now);
        }
        Ok(())
    }
}
