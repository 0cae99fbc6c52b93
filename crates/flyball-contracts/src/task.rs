use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::Text;
use crate::{Budget, Result, is_default};

/// A piece of work: a goal, its limits, and what would prove it done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Task {
    id: Text,
    goal: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parent: Option<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    after: Vec<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    constraints: Vec<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    budget: Budget,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    evidence: Vec<Evidence>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    definition_of_done: Vec<Check>,
    #[serde(default, skip_serializing_if = "is_default")]
    authority_ceiling: Authority,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    overlay: Option<Text>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    payload: Value,
}

/// The most that a task may do, rising. What a level permits is up to the nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Authority {
    /// Only watch.
    Observe,
    /// Propose changes.
    #[default]
    Suggest,
    /// Judge without blocking.
    Advisory,
    /// Block and change.
    Enforce,
}

impl Task {
    /// Fails if the id or the goal is empty.
    pub fn new(id: impl Into<String>, goal: impl Into<String>) -> Result<Self> {
        Ok(Self {
            id: Text::new("a task's id", id)?,
            goal: Text::new("a task's goal", goal)?,
            parent: None,
            after: Vec::new(),
            constraints: Vec::new(),
            budget: Budget::new(),
            evidence: Vec::new(),
            definition_of_done: Vec::new(),
            authority_ceiling: Authority::default(),
            overlay: None,
            payload: Value::Null,
        })
    }

    /// A child with this task's constraints, ceiling and overlay. Fails as [`Task::new`] does.
    pub fn child(&self, id: impl Into<String>, goal: impl Into<String>) -> Result<Self> {
        Ok(Self {
            parent: Some(self.id.clone()),
            constraints: self.constraints.clone(),
            authority_ceiling: self.authority_ceiling,
            overlay: self.overlay.clone(),
            ..Self::new(id, goal)?
        })
    }

    /// Names a sibling that must succeed before this task starts. Fails if the id is empty.
    pub fn with_after(mut self, sibling: impl Into<String>) -> Result<Self> {
        self.after.push(Text::new("an id in `after`", sibling)?);
        Ok(self)
    }

    /// Adds a rule that the worker must obey. Fails if it is empty.
    pub fn with_constraint(mut self, constraint: impl Into<String>) -> Result<Self> {
        self.constraints.push(Text::new("a constraint", constraint)?);
        Ok(self)
    }

    /// Sets the budget. For a child, that is its slice of the run's.
    pub fn with_budget(self, budget: impl Into<Budget>) -> Self {
        Self { budget: budget.into(), ..self }
    }

    /// Adds something that would prove the task done.
    pub fn with_evidence(mut self, evidence: Evidence) -> Self {
        self.evidence.push(evidence);
        self
    }

    /// Adds a check to the definition of done.
    pub fn with_check(mut self, check: Check) -> Self {
        self.definition_of_done.push(check);
        self
    }

    /// Sets the most that the task may do.
    pub fn with_authority(self, ceiling: Authority) -> Self {
        Self { authority_ceiling: ceiling, ..self }
    }

    /// Names the project settings that apply. Fails if the name is empty.
    pub fn with_overlay(self, overlay: impl Into<String>) -> Result<Self> {
        Ok(Self { overlay: Some(Text::new("an overlay", overlay)?), ..self })
    }

    /// Attaches data of your own. Fails if it has no JSON form.
    pub fn with_payload(self, payload: &impl Serialize) -> Result<Self> {
        Ok(Self { payload: serde_json::to_value(payload)?, ..self })
    }

    /// The id, which is unique among siblings.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What is to be done.
    pub fn goal(&self) -> &str {
        &self.goal
    }

    /// The id of the task that this one is part of.
    pub fn parent(&self) -> Option<&str> {
        self.parent.as_deref()
    }

    /// The siblings that must succeed first.
    pub fn after(&self) -> impl Iterator<Item = &str> {
        self.after.iter().map(|id| &**id)
    }

    /// The rules that the worker must obey.
    pub fn constraints(&self) -> impl Iterator<Item = &str> {
        self.constraints.iter().map(|constraint| &**constraint)
    }

    /// The task's limits.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// What would prove the task done.
    pub fn evidence(&self) -> &[Evidence] {
        &self.evidence
    }

    /// The definition of done.
    pub fn checks(&self) -> &[Check] {
        &self.definition_of_done
    }

    /// The most that the task may do.
    pub fn authority(&self) -> Authority {
        self.authority_ceiling
    }

    /// The id of the project settings that apply.
    pub fn overlay(&self) -> Option<&str> {
        self.overlay.as_deref()
    }

    /// The attached data, which is `null` if there is none. Fails if it is not a `T`.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.payload)?)
    }
}

/// A command that passes when it exits with 0.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    name: Text,
    command: Text,
}

impl Check {
    /// Fails if the name or the command is empty.
    pub fn new(name: impl Into<String>, command: impl Into<String>) -> Result<Self> {
        Ok(Self {
            name: Text::new("a check's name", name)?,
            command: Text::new("a check's command", command)?,
        })
    }

    /// The name to show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The command to run.
    pub fn command(&self) -> &str {
        &self.command
    }
}

/// A pointer to something that would prove a task done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    kind: EvidenceKind,
    r#ref: Text,
}

/// What a piece of [`Evidence`] points to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EvidenceKind {
    /// A test.
    Test,
    /// A job in continuous integration.
    Ci,
    /// A document.
    Doc,
    /// An evaluation.
    Eval,
}

impl Evidence {
    /// Fails if the reference is empty.
    pub fn new(kind: EvidenceKind, reference: impl Into<String>) -> Result<Self> {
        Ok(Self { kind, r#ref: Text::new("a reference to evidence", reference)? })
    }

    /// What it points to.
    pub fn kind(&self) -> EvidenceKind {
        self.kind
    }

    /// Where that is.
    pub fn reference(&self) -> &str {
        &self.r#ref
    }
}
