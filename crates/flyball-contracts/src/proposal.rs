use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Timestamp;

/// An idea for an improvement, with the reasoning that led to it. Each part is free-form JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Proposal {
    /// Figures on recent work.
    pub observations: Map<String, Value>,
    /// The patterns in them, and their likely causes.
    pub reflections: Map<String, Value>,
    /// The changes that might help.
    pub hypotheses: Map<String, Value>,
    /// How those were or would be tried.
    pub validations: Map<String, Value>,
    /// Where it is in its life cycle.
    pub status: ProposalStatus,
    /// When it was made, in Unix milliseconds.
    pub created_at: i64,
}

impl Proposal {
    /// A proposal that awaits review, with nothing in it yet.
    pub fn new(now: Timestamp) -> Self {
        let (observations, reflections, hypotheses, validations) = Default::default();
        let (status, created_at) = (ProposalStatus::PendingReview, now.as_millis().cast_signed());
        Self { observations, reflections, hypotheses, validations, status, created_at }
    }
}

/// Where a [`Proposal`] is in its life cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProposalStatus {
    /// Nobody has decided yet.
    PendingReview,
    /// A person wants it.
    Approved,
    /// A person does not.
    Rejected,
    /// Its change is in force.
    Applied,
    /// Its change was undone.
    RolledBack,
}

impl ProposalStatus {
    /// The statuses that may follow this one.
    pub fn next(self) -> &'static [Self] {
        match self {
            Self::PendingReview => &[Self::Approved, Self::Rejected],
            Self::Approved => &[Self::Applied, Self::Rejected],
            Self::Applied => &[Self::RolledBack],
            Self::Rejected | Self::RolledBack => &[],
        }
    }
}

/// As it is stored, such as `pending_review`.
impl fmt::Display for ProposalStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
