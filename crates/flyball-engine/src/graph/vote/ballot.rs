use flyball_contracts::{Ruling, Served, Spend};
use serde::{Deserialize, Serialize};

use super::TrackRecord;

/// What a voter can say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Vote {
    /// For.
    Approve,
    /// Against.
    Reject,
    /// Neither.
    Abstain,
}

impl From<Vote> for Ruling {
    fn from(vote: Vote) -> Self {
        match vote {
            Vote::Approve => Self::Approve,
            Vote::Reject => Self::Reject,
            Vote::Abstain => Self::Abstain,
        }
    }
}

/// One voter's part in a vote.
#[derive(Debug, Clone, PartialEq)]
pub struct Ballot {
    pub(super) voter: String,
    /// `None` if the voter failed.
    pub(super) cast: Option<Vote>,
    pub(super) reasoning: String,
    served: Option<Served>,
    pub(super) cost: Spend,
    pub(super) track_record: Option<TrackRecord>,
}

impl Ballot {
    /// A ballot that was cast.
    pub fn new(voter: impl Into<String>, vote: Vote, reasoning: impl Into<String>) -> Self {
        Self { cast: Some(vote), ..Self::failed(voter, reasoning) }
    }

    /// A voter that erred, or whose ballot was malformed. It abstains, and has no class.
    pub fn failed(voter: impl Into<String>, error: impl Into<String>) -> Self {
        let (voter, reasoning) = (voter.into(), error.into());
        Self { voter, cast: None, reasoning, served: None, cost: Spend::ZERO, track_record: None }
    }

    /// Names the model that answered, which gives the ballot its class.
    pub fn with_served(self, served: Served) -> Self {
        Self { served: Some(served), ..self }
    }

    /// Says what the ballot cost.
    pub fn with_cost(self, cost: impl Into<Spend>) -> Self {
        Self { cost: cost.into(), ..self }
    }

    /// Says how often the voter has been right.
    pub fn with_track_record(self, record: TrackRecord) -> Self {
        Self { track_record: Some(record), ..self }
    }

    pub(super) fn vote(&self) -> Vote {
        self.cast.unwrap_or(Vote::Abstain)
    }

    pub(super) fn served(&self) -> Option<&Served> {
        self.cast.and(self.served.as_ref())
    }
}
