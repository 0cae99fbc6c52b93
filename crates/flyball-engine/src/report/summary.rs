use flyball_contracts::{Budget, Spend, Timestamp};
use flyball_pools::Refusal;
use serde::{Deserialize, Serialize};

use super::{Status, Tags};

/// A run in a [listing](crate::Engine::list), which is made without reading any journal.
///
/// In its JSON, `wake_at` is only the time of a timer. A pool's next period is in `empty_pool`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub(crate) status: Status,
    pub(crate) created: Timestamp,
    pub(crate) budget: Budget,
    pub(crate) spend: Spend,
    pub(crate) reserved: Spend,
    pub(crate) outcome: Option<flyball_contracts::OutcomeStatus>,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub(crate) tags: Tags,
    #[serde(default, rename = "wake_at", skip_serializing_if = "Option::is_none")]
    pub(crate) timer: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) empty_pool: Option<Box<Refusal>>,
    /// How many of its drivers have died in a row.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) crashes: u32,
    /// How many signals the run had taken. A run of format 1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signals: Option<usize>,
    /// Worked out for each listing, since it changes with the time and with signals.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_ready: bool,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Summary {
    /// How the run stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Whether a resume would get further: the run is queued or interrupted, its timer is due, its
    /// pool has room again, or it waits and has been sent something since. It may find that what was sent does not help.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// When a run that waits can go on even if nobody answers.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.timer.into_iter().chain(self.empty_pool().and_then(Refusal::renews_at)).min()
    }

    /// The pool that had no room for a call, if the run is out of budget for that reason.
    pub fn empty_pool(&self) -> Option<&Refusal> {
        self.empty_pool.as_deref()
    }

    /// The value of one of the run's [labels](crate::Run::label).
    pub fn label(&self, key: &str) -> Option<&str> {
        self.tags.label(key)
    }

    /// The [version](crate::Run::version) of the code that started the run.
    pub fn version(&self) -> u32 {
        self.tags.version
    }

    /// When the run was created.
    pub fn created(&self) -> Timestamp {
        self.created
    }

    /// The budget that its last driver worked under.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// All that the run has been charged.
    pub fn spend(&self) -> Spend {
        self.spend
    }

    /// The status of the run's output, if it completed with an
    /// [`Outcome`](flyball_contracts::Outcome).
    pub fn outcome(&self) -> Option<flyball_contracts::OutcomeStatus> {
        self.outcome
    }
}
