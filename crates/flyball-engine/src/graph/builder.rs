use flyball_contracts::{Headroom, Payload};

use super::{Contract, FanOut, Gate, Graph, Kind, OnEscalation, Shape, Stage, Step};
use crate::{Error, Result};

/// Builds a [`Graph`].
#[derive(Debug, Clone)]
#[must_use]
pub struct GraphBuilder(pub(super) Shape);

impl GraphBuilder {
    pub(super) fn new() -> Self {
        Self(Shape {
            input: Contract::Any,
            stages: Vec::new(),
            parallel: 4,
            headroom: Headroom::NONE,
            on_escalation: OnEscalation::default(),
            config: Payload::default(),
        })
    }

    /// Says what the run's input must be. With [`Contract::Task`], the task's budget is the run's
    /// unless another is given, and its authority is the ceiling for the children.
    pub fn input(self, contract: Contract) -> Self {
        Self(Shape { input: contract, ..self.0 })
    }

    /// Adds a step.
    pub fn step(mut self, step: impl Into<Step>) -> Self {
        self.0.stages.push(step.into().0);
        self
    }

    /// Adds a gate.
    pub fn gate(mut self, gate: impl Into<Gate>) -> Self {
        self.0.stages.push(gate.into().into_stage());
        self
    }

    /// Adds a fan-out. The step before it must return its tasks.
    pub fn fan_out(mut self, fan_out: FanOut) -> Self {
        self.0.stages.push(fan_out.into_stage());
        self
    }

    /// Passes over a step or gate that was added earlier. It needs no executor, and reports show it
    /// as skipped. Fails if there is none of that name.
    pub fn skip(mut self, name: &str) -> Result<Self> {
        let stage = find(&mut self.0.stages, name);
        stage.ok_or_else(|| Error::config(format!("there is no step `{name}` to skip")))?.skipped =
            true;
        Ok(self)
    }

    /// Sets how many children run at once. The default is 4.
    pub fn parallel(self, children: usize) -> Self {
        Self(Shape { parallel: children, ..self.0 })
    }

    /// Holds back a share of the run's budget. The default is none.
    pub fn headroom(self, headroom: Headroom) -> Self {
        Self(Shape { headroom, ..self.0 })
    }

    /// Says what an escalation does.
    pub fn on_escalation(self, on_escalation: OnEscalation) -> Self {
        Self(Shape { on_escalation, ..self.0 })
    }

    /// Stores settings with the run, for nodes to [read](crate::Context::config).
    pub fn config(self, config: Payload) -> Self {
        Self(Shape { config, ..self.0 })
    }

    /// Fails if a chain is empty, a name is repeated, or a stage refers to one that is not before it.
    pub fn build(self) -> Result<Graph> {
        self.0.try_into()
    }
}

fn find<'a>(stages: &'a mut [Stage], name: &str) -> Option<&'a mut Stage> {
    stages.iter_mut().find_map(|stage| {
        if &*stage.name == name && stage.children().is_empty() {
            return Some(stage);
        }
        let Kind::FanOut { stages, .. } = &mut stage.kind else { return None };
        find(stages, name)
    })
}
