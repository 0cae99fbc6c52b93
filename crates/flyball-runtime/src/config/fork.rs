use flyball_engine::{Graph, LoopConfig, OnEscalation};
use flyball_workbench::{Staff, Workbench};
use serde_json::Value;

use super::limits::{NewLimits, parallel_children};
use super::settings;
use crate::{Error, Result};

/// How a fork differs from its original.
#[derive(Debug, Clone, Default)]
pub struct ForkChanges {
    pub(crate) limits: NewLimits,
    settings: Vec<(String, Value)>,
    on_escalation: Option<OnEscalation>,
}

impl ForkChanges {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces some of the original's limits.
    pub fn with_limits(self, limits: NewLimits) -> Self {
        Self { limits, ..self }
    }

    /// Changes `parallel`, or a setting of the loop by its dotted key. It is checked when the fork is made.
    pub fn with_setting(mut self, key: impl Into<String>, value: Value) -> Self {
        self.settings.push((key.into(), value));
        self
    }

    /// Gives up wherever the fork would ask a person.
    pub fn without_asking(self) -> Self {
        Self { on_escalation: Some(OnEscalation::GiveUp), ..self }
    }

    pub(crate) fn graph(&self, original: &Graph, staff: &Staff) -> Result<Graph> {
        let (mut config, mut parallel) =
            (original.config().parse::<Value>().map_err(Error::input)?, original.parallel());
        for (key, value) in &self.settings {
            if key == "parallel" {
                parallel = parallel_children(serde_json::from_value(value.clone()).unwrap_or(0))?;
                continue;
            }
            *settings::entry(&mut config, key) = value.clone();
        }
        let graph = Workbench::graph(&LoopConfig::from_json(&config)?, staff)?.parallel(parallel);
        Ok(graph.on_escalation(self.on_escalation.unwrap_or(original.on_escalation())).build()?)
    }
}
