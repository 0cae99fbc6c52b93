use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The stored form of a step, a gate or a fan-out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stage {
    pub(crate) name: Arc<str>,
    pub(crate) kind: Kind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    executors: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) skipped: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(crate) enum Kind {
    Step(Contract),
    Gate { rule: Rule, retry: Option<Retry> },
    FanOut { stages: Vec<Stage>, specialists: Vec<String> },
}

/// How much a gate's block weighs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rule {
    Advisory,
    Judgement,
    Binding,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Retry {
    pub(crate) from: String,
    pub(crate) max: u32,
}

impl Stage {
    fn new(name: String, kind: Kind) -> Self {
        Self { name: name.into(), kind, executors: Vec::new(), input: None, skipped: false }
    }

    /// The keys under which to look for an executor, in order.
    pub(crate) fn executors(&self) -> impl Iterator<Item = &str> {
        let own_name = self.executors.is_empty().then_some(&*self.name);
        self.executors.iter().map(String::as_str).chain(own_name)
    }

    pub(crate) fn contract(&self) -> Contract {
        match self.kind {
            Kind::Step(contract) => contract,
            Kind::Gate { .. } => Contract::Verdict,
            Kind::FanOut { .. } => Contract::Any,
        }
    }

    pub(crate) fn rule(&self) -> Option<Rule> {
        match self.kind {
            Kind::Gate { rule, .. } => Some(rule),
            _ => None,
        }
    }

    pub(crate) fn retry(&self) -> Option<&Retry> {
        match &self.kind {
            Kind::Gate { retry, .. } => retry.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn children(&self) -> &[Stage] {
        match &self.kind {
            Kind::FanOut { stages, .. } => stages,
            _ => &[],
        }
    }
}

/// What a step must return. A value that breaks it is dropped, and the step has failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Contract {
    /// Any serde value.
    Any,
    /// A [`Task`](flyball_contracts::Task).
    Task,
    /// A list of tasks with distinct ids and no cycle in `after`, none of more authority than the
    /// run's own task.
    Tasks,
    /// A [`Brief`](flyball_contracts::Brief).
    Brief,
    /// A [`Verdict`](flyball_contracts::Verdict). The engine fills in its cost.
    Verdict,
    /// An [`Outcome`](flyball_contracts::Outcome). The engine fills in its cost.
    Outcome,
}

/// A step, which turns the output of the step before it into its own. A name converts into one.
#[derive(Debug, Clone)]
pub struct Step(pub(super) Stage);

impl Step {
    /// A step that may return anything, served by the executor of the same name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Stage::new(name.into(), Kind::Step(Contract::Any)))
    }

    /// Says what the step must return.
    pub fn returns(self, contract: Contract) -> Self {
        Self(Stage { kind: Kind::Step(contract), ..self.0 })
    }

    /// Gives the step the output of an earlier step or gate of its chain, in place of the latest.
    pub fn input_from(self, earlier: impl Into<String>) -> Self {
        Self(Stage { input: Some(earlier.into()), ..self.0 })
    }

    /// Looks for the executor under this key, not the step's name. Call it again to add a fallback.
    pub fn executor(mut self, key: impl Into<String>) -> Self {
        self.0.executors.push(key.into());
        self
    }
}

impl From<&str> for Step {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// A gate, which judges the output of the step before it and passes that output on.
///
/// Its node returns a [`Verdict`](flyball_contracts::Verdict). A ruling that clears lets the work
/// go on. Any other adds the verdict's findings to the chain's, and then a block uses a retry,
/// while `escalate`, or a block with no retry left, [escalates](crate::OnEscalation).
#[derive(Debug, Clone)]
pub struct Gate {
    stage: Stage,
    rule: Rule,
    retry: Option<Retry>,
}

impl Gate {
    /// A gate with no retries, served by the executor of the same name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { stage: Step::new(name).0, rule: Rule::Judgement, retry: None }
    }

    /// Sends blocked work back to an earlier step, at most `max` times. Gates that send work back
    /// to the same step share one count.
    pub fn retry(self, from: impl Into<String>, max: u32) -> Self {
        Self { retry: Some(Retry { from: from.into(), max }), ..self }
    }

    /// Keeps the gate's findings and goes on, whatever it rules.
    pub fn advisory(self) -> Self {
        Self { rule: Rule::Advisory, ..self }
    }

    /// Makes the gate's block a fact, like a failing test, which no person can overrule.
    pub fn binding(self) -> Self {
        Self { rule: Rule::Binding, ..self }
    }

    /// Looks for the executor under this key, not the gate's name. Call it again to add a fallback.
    pub fn executor(mut self, key: impl Into<String>) -> Self {
        self.stage.executors.push(key.into());
        self
    }

    pub(super) fn into_stage(self) -> Stage {
        Stage { kind: Kind::Gate { rule: self.rule, retry: self.retry }, ..self.stage }
    }
}

impl From<&str> for Gate {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// A chain that runs once for each [`Task`](flyball_contracts::Task) that the step before returns.
///
/// The chain's first step receives the child's task. The step after the fan-out receives a
/// `Vec<`[`Child`](crate::Child)`>`, in the order of the tasks.
#[derive(Debug, Clone)]
pub struct FanOut {
    name: String,
    stages: Vec<Stage>,
    specialists: Vec<String>,
}

impl FanOut {
    /// A fan-out with an empty chain to add to.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), stages: Vec::new(), specialists: Vec::new() }
    }

    /// Adds a step to each child's chain.
    pub fn step(mut self, step: impl Into<Step>) -> Self {
        self.stages.push(step.into().0);
        self
    }

    /// Adds a gate to each child's chain.
    pub fn gate(mut self, gate: impl Into<Gate>) -> Self {
        self.stages.push(gate.into().into_stage());
        self
    }

    /// Adds a fan-out to each child's chain. The step before it must return its tasks.
    ///
    /// The calls of those tasks count against the child's budget too. In events and in the ids of
    /// questions they go by their path, such as `api/tests`.
    pub fn fan_out(mut self, fan_out: FanOut) -> Self {
        self.stages.push(fan_out.into_stage());
        self
    }

    /// Adds a child `<root id>.<name>` after the others. The root is the task of the chain that
    /// fans out, so for the main chain the run's input must be a task.
    pub fn specialist(mut self, name: impl Into<String>) -> Self {
        self.specialists.push(name.into());
        self
    }

    pub(super) fn into_stage(self) -> Stage {
        Stage::new(self.name, Kind::FanOut { stages: self.stages, specialists: self.specialists })
    }
}
