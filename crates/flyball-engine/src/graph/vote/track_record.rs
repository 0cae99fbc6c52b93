use flyball_contracts::{OutcomeStatus, Ruling, Verdict};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// How often a voter has been right of late.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrackRecord {
    precision: f64,
    labelled: usize,
}

impl TrackRecord {
    /// A record counts only when it rests on this many votes.
    const MIN_LABELLED: usize = 5;

    /// `precision` is the share of `labelled` votes that were right. Fails if it is not a number.
    pub fn new(precision: f64, labelled: usize) -> Result<Self> {
        if precision.is_nan() {
            return Err(Error::invalid("a voter's precision must be a number"));
        }
        Ok(Self { precision: precision.clamp(0.0, 1.0), labelled })
    }

    /// The record of these [labels](label_votes), each of which says whether a vote was right.
    pub fn from_labels(labels: impl IntoIterator<Item = bool>) -> Self {
        let count = |(right, all), is_right| (right + usize::from(is_right), all + 1);
        let (right, labelled): (usize, usize) = labels.into_iter().fold((0, 0), count);
        Self { precision: right as f64 / labelled.max(1) as f64, labelled }
    }

    pub(super) fn weight(self) -> f64 {
        if self.labelled < Self::MIN_LABELLED { 1.0 } else { 0.5 + self.precision.clamp(0.0, 1.0) }
    }
}

/// For the verdict that cleared a run's plan, and the status of that run's outcome: each voter that
/// did not abstain, and whether it was right.
pub fn label_votes(
    cleared: &Verdict,
    outcome: OutcomeStatus,
) -> impl Iterator<Item = (&str, bool)> {
    let succeeded = outcome == OutcomeStatus::Success;
    let cast = cleared.voters().iter().filter(|voter| voter.vote() != Ruling::Abstain);
    cast.map(move |voter| (voter.name(), voter.vote().clears() == succeeded))
}
