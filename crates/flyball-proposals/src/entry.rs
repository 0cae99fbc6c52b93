use flyball_contracts::{Playbook, Proposal, ProposalStatus, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A stored proposal.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its id. Ids rise, and are never used again.
    pub id: i64,
    /// The proposal.
    #[serde(flatten)]
    pub proposal: Proposal,
    /// What applying it would do, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
}

/// A concrete change to a playbook.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Change {
    /// What is to change.
    pub playbook: Playbook,
    /// The version of the playbook for which it was proposed.
    pub base: String,
    /// What that playbook had in its place.
    pub replaces: Playbook,
    /// The runs that suggested it. A trial leaves their tasks out.
    pub evidence: Vec<String>,
}

impl Change {
    /// A change to `base`, with no evidence yet.
    pub fn new(playbook: Playbook, base: &Playbook) -> Self {
        Self {
            replaces: base.under(&playbook),
            playbook,
            base: base.version(),
            evidence: Vec::new(),
        }
    }
}

/// Who did something, when and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// Who.
    pub by: String,
    /// When.
    pub at: Timestamp,
    /// Why, if they said.
    pub why: Option<String>,
    /// Data of your own, such as what would undo the change; or `null`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
}

impl Note {
    /// A note with no reason yet.
    pub fn new(by: impl Into<String>, at: Timestamp) -> Self {
        Self { by: by.into(), at, why: None, detail: Value::Null }
    }

    /// Says why.
    pub fn with_why(self, why: impl Into<String>) -> Self {
        Self { why: Some(why.into()), ..self }
    }

    /// Attaches data of your own.
    pub fn with_detail(self, detail: Value) -> Self {
        Self { detail, ..self }
    }
}

/// One line of a proposal's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transition {
    /// The status before; `None` where the proposal came into the store.
    pub from: Option<ProposalStatus>,
    /// The status after.
    pub to: ProposalStatus,
    /// Who, when and why.
    #[serde(flatten)]
    pub note: Note,
}
