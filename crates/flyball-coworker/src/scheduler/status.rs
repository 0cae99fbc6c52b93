use std::fmt;

use flyball_contracts::Timestamp;
use serde::Serialize;

use super::Counts;
use crate::{Code, Error, Message};

/// How a co-worker stands, and why.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// In a word.
    #[serde(rename = "status")]
    pub phase: Phase,
    /// What it has just done, or why it does nothing.
    pub code: Code,
    /// The meaning of `code`, in words.
    pub reason: String,
    /// The message that it has just decided on, or has just delivered or failed to.
    pub message: Option<Message>,
    /// When it can next act; `None` if that takes a change in the sources.
    pub next_wake: Option<Timestamp>,
    /// What it has used today.
    pub today: Counts,
}

/// A [`Status`] in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// It is not enabled.
    Off,
    /// Another process is reviewing or delivering.
    Reviewing,
    /// The day's allowance is used up.
    BudgetLimited,
    /// Its last review or delivery failed.
    Failed,
    /// It waits for a change, or for its time.
    Waiting,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a round ends where it does, and when that may change.
pub(super) struct Pause {
    pub(super) why: Error,
    pub(super) until: Option<Timestamp>,
}

impl Pause {
    pub(super) fn new(
        code: Code,
        reason: impl fmt::Display,
        until: impl Into<Option<Timestamp>>,
    ) -> Self {
        Self { why: Error::new(code, reason), until: until.into() }
    }

    pub(super) fn phase(&self) -> Phase {
        use Code::*;
        match self.why.code() {
            Disabled => Phase::Off,
            ReviewAttemptConflict => Phase::Reviewing,
            DailyBudgetUsed => Phase::BudgetLimited,
            UserBusy
            | NoKnowledge
            | PendingProposalExists
            | TooSoon
            | NothingChanged
            | NothingToSay
            | Repeat
            | Withdrawn
            | Expired
            | Delivered
            | Due => Phase::Waiting,
            code if code.is_interruption() => Phase::Waiting,
            _ => Phase::Failed,
        }
    }
}

impl From<Error> for Pause {
    fn from(why: Error) -> Self {
        Self { why, until: None }
    }
}
