//! A comparison as it is stored.

use flyball_contracts::{Playbook, Spend, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::cases::{CaseSet, Contender};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Record {
    pub(super) began: Timestamp,
    pub(super) contenders: Vec<Contender>,
    pub(super) set: CaseSet,
    pub(super) playbook: Playbook,
    pub(super) max_retries: u32,
    pub(super) budget: Usd,
    pub(super) is_out_of_budget: bool,
    /// One for each case that has been begun, in the order of `set`.
    pub(super) rows: Vec<Row>,
    pub(super) notes: Vec<String>,
}

/// One case. Every contender tries it before any tries the next, so a stop leaves results that can be compared.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Row {
    /// One for each contender that has finished, in order.
    pub(super) outcomes: Vec<Outcome>,
    /// What the next contender has spent on it.
    pub(super) unfinished: Spend,
    /// Why it is left out, if it is.
    pub(super) dropped: Option<String>,
}

/// One contender's run on one case.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Outcome {
    pub(super) is_solved: bool,
    /// What each attempt cost.
    pub(super) attempts: Vec<Spend>,
    pub(super) spend: Spend,
    pub(super) seconds: f64,
    pub(super) why_not: Option<String>,
}

impl Record {
    /// The places of the case and the contender that are to run next; `None` once it is finished.
    pub(super) fn next(&self) -> Option<(usize, usize)> {
        let next = match self.rows.last() {
            Some(row) if row.dropped.is_none() && row.outcomes.len() < self.contenders.len() => {
                (self.rows.len() - 1, row.outcomes.len())
            }
            _ => (self.rows.len(), 0),
        };
        Some(next).filter(|(case, _)| *case < self.set.cases.len())
    }

    /// The outcomes of each case that every contender has finished.
    pub(super) fn complete_rows(&self) -> impl Iterator<Item = &[Outcome]> {
        let rows = self.rows.iter().map(|row| row.outcomes.as_slice());
        rows.filter(|outcomes| outcomes.len() == self.contenders.len())
    }
}
