use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::Text;
use crate::{Cost, Error, Finding, Result, Served, is_default};

/// A gate's ruling on a task, with its reasons.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Verdict {
    task_id: Text,
    gate: Text,
    #[serde(rename = "result")]
    ruling: Ruling,
    confidence: Confidence,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    voters: Vec<Voter>,
    #[serde(default, skip_serializing_if = "is_default")]
    cost: Cost,
    #[serde(default, skip_serializing_if = "is_default")]
    skips_retries: bool,
}

/// The part of a verdict that steers the work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ruling {
    /// A judgement in favour. It clears the gate.
    Approve,
    /// The checks passed. It clears the gate.
    Pass,
    /// A judgement against. It blocks.
    Reject,
    /// A check failed. It blocks.
    Fail,
    /// No opinion. It blocks, because unknown is not success.
    Abstain,
    /// A person must decide.
    Escalate,
}

impl Ruling {
    /// Whether the work may go on.
    pub fn clears(self) -> bool {
        matches!(self, Self::Approve | Self::Pass)
    }
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Verdict {
    /// A verdict with full confidence and no findings. Fails if a name is empty.
    pub fn new(
        task_id: impl Into<String>,
        gate: impl Into<String>,
        ruling: Ruling,
    ) -> Result<Self> {
        Ok(Self {
            task_id: Text::new("a verdict's task id", task_id)?,
            gate: Text::new("a verdict's gate", gate)?,
            ruling,
            confidence: Confidence(1.0),
            findings: Vec::new(),
            voters: Vec::new(),
            cost: Cost::default(),
            skips_retries: false,
        })
    }

    /// Sets the confidence. Fails unless it is from 0 to 1.
    pub fn with_confidence(self, confidence: f64) -> Result<Self> {
        Ok(Self { confidence: confidence.try_into()?, ..self })
    }

    /// Adds findings.
    pub fn with_findings(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self
    }

    /// Adds the members of a panel.
    pub fn with_voters(mut self, voters: impl IntoIterator<Item = Voter>) -> Self {
        self.voters.extend(voters);
        self
    }

    /// Replaces the cost.
    pub fn with_cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    /// Says that another try would end the same way. If it blocks, it then escalates as though no retry
    /// were left.
    pub fn without_retries(self) -> Self {
        Self { skips_retries: true, ..self }
    }

    /// Whether it is [without retries](Verdict::without_retries).
    pub fn skips_retries(&self) -> bool {
        self.skips_retries
    }

    /// The task that was judged.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// The gate that judged it.
    pub fn gate(&self) -> &str {
        &self.gate
    }

    /// The ruling.
    pub fn ruling(&self) -> Ruling {
        self.ruling
    }

    /// From 0 to 1. It never steers.
    pub fn confidence(&self) -> f64 {
        self.confidence.0
    }

    /// What the gate noticed.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The panel in order, if there was one.
    pub fn voters(&self) -> &[Voter] {
        &self.voters
    }

    /// What the verdict cost.
    pub fn cost(&self) -> &Cost {
        &self.cost
    }
}

/// How one member of a panel voted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Voter {
    voter: Text,
    vote: Ruling,
    reasoning: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    served: Option<Served>,
}

impl Voter {
    /// Fails if the name is empty.
    pub fn new(
        name: impl Into<String>,
        vote: Ruling,
        reasoning: impl Into<String>,
    ) -> Result<Self> {
        let voter = Text::new("a voter's name", name)?;
        Ok(Self { voter, vote, reasoning: reasoning.into(), served: None })
    }

    /// Names the model that answered.
    pub fn with_served(self, served: Served) -> Self {
        Self { served: Some(served), ..self }
    }

    /// The voter's name.
    pub fn name(&self) -> &str {
        &self.voter
    }

    /// The vote.
    pub fn vote(&self) -> Ruling {
        self.vote
    }

    /// Why. It may be empty.
    pub fn reasoning(&self) -> &str {
        &self.reasoning
    }

    /// The model that answered.
    pub fn served(&self) -> Option<&Served> {
        self.served.as_ref()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Confidence(f64);

impl TryFrom<f64> for Confidence {
    type Error = Error;

    fn try_from(value: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&value) {
            return Err(Error::new(format!("confidence is from 0 to 1, not {value}")));
        }
        Ok(Self(value))
    }
}
