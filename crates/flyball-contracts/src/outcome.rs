use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::Text;
use crate::{Cost, Result, Served, is_default};

/// How a piece of work ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Outcome {
    task_id: Text,
    status: OutcomeStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    signals: Vec<Signal>,
    #[serde(default, skip_serializing_if = "is_default")]
    cost: Cost,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trace_ref: Option<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    distill_candidates: Vec<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    served: Option<Served>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    payload: Value,
}

/// The worker's own word on its work. It steers nothing: gates do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutcomeStatus {
    /// All of it was done.
    Success,
    /// Some of it was done.
    Partial,
    /// It was not done.
    Failure,
    /// It was called off.
    Cancelled,
}

impl fmt::Display for OutcomeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Outcome {
    /// Fails if the id is empty.
    pub fn new(task_id: impl Into<String>, status: OutcomeStatus) -> Result<Self> {
        Ok(Self {
            task_id: Text::new("an outcome's task id", task_id)?,
            status,
            signals: Vec::new(),
            cost: Cost::default(),
            trace_ref: None,
            distill_candidates: Vec::new(),
            served: None,
            payload: Value::Null,
        })
    }

    /// Adds signals.
    pub fn with_signals(mut self, signals: impl IntoIterator<Item = Signal>) -> Self {
        self.signals.extend(signals);
        self
    }

    /// Replaces the cost.
    pub fn with_cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    /// Says where the full trace is. Fails if the reference is empty.
    pub fn with_trace_ref(self, reference: impl Into<String>) -> Result<Self> {
        Ok(Self { trace_ref: Some(Text::new("a trace reference", reference)?), ..self })
    }

    /// Adds a trace worth learning from. Fails if the reference is empty.
    pub fn with_distill_candidate(mut self, reference: impl Into<String>) -> Result<Self> {
        self.distill_candidates.push(Text::new("a trace reference", reference)?);
        Ok(self)
    }

    /// Names the model that did the work.
    pub fn with_served(self, served: Served) -> Self {
        Self { served: Some(served), ..self }
    }

    /// Attaches data of your own. Fails if it has no JSON form.
    pub fn with_payload(self, payload: &impl Serialize) -> Result<Self> {
        Ok(Self { payload: serde_json::to_value(payload)?, ..self })
    }

    /// The task that was worked on.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// How it ended.
    pub fn status(&self) -> OutcomeStatus {
        self.status
    }

    /// What was observed.
    pub fn signals(&self) -> &[Signal] {
        &self.signals
    }

    /// What it cost.
    pub fn cost(&self) -> &Cost {
        &self.cost
    }

    /// Where the full trace is.
    pub fn trace_ref(&self) -> Option<&str> {
        self.trace_ref.as_deref()
    }

    /// The traces worth learning from.
    pub fn distill_candidates(&self) -> impl Iterator<Item = &str> {
        self.distill_candidates.iter().map(|reference| &**reference)
    }

    /// The model that did the work.
    pub fn served(&self) -> Option<&Served> {
        self.served.as_ref()
    }

    /// The attached data, which is `null` if there is none. Fails if it is not a `T`.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.payload)?)
    }
}

/// One thing that was observed about a piece of work, such as a check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    name: Text,
    passed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Text>,
}

impl Signal {
    /// Fails if the name is empty.
    pub fn new(name: impl Into<String>, passed: bool) -> Result<Self> {
        Ok(Self { name: Text::new("a signal's name", name)?, passed, detail: None })
    }

    /// Adds detail. Fails if it is empty.
    pub fn with_detail(self, detail: impl Into<String>) -> Result<Self> {
        Ok(Self { detail: Some(Text::new("a signal's detail", detail)?), ..self })
    }

    /// What was observed.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it was as it should be.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// More about it.
    pub fn detail(&self) -> Option<&str> {
        self.detail.as_deref()
    }
}
