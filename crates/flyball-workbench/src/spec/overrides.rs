//! What a person has changed of a run since it began.

use std::collections::BTreeMap;
use std::time::Duration;

use flyball_engine::Report;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::order::{Frame, Order};
use super::staff::Models;
use crate::{Error, Result};

/// All of the changes so far, as the run [records](flyball_engine::Engine::set_overrides) them. None of them
/// alters what counts as success.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Overrides {
    /// For a model that the run began with, the one that has taken its place.
    pub models: BTreeMap<String, String>,
    /// The time limit of one command.
    pub command_limit: Option<Duration>,
    /// How long a call waits for an outage to end.
    pub patience: Option<Duration>,
    /// What takes the place of the run's [attachment](crate::Assignment::with_attachment).
    pub attachment: Option<Value>,
}

impl Overrides {
    pub(crate) fn apply_to(&self, frame: &mut Frame) {
        let successors = frame.escalation.iter_mut().filter_map(|terms| terms.model.as_mut());
        for name in frame.staff.models_mut().chain(successors) {
            if let Some(new) = self.models.get(name) {
                name.clone_from(new);
            }
        }
        frame.rules.command_limit = self.command_limit.unwrap_or(frame.rules.command_limit);
        frame.rules.patience = self.patience.or(frame.rules.patience);
    }

    /// A worker may have made its models before they were changed.
    pub(crate) fn models_from(&self, models: Models) -> Result<Models> {
        let lacks_one = self.models.values().any(|name| models.get(name).is_none());
        match (&models.connect, &self.attachment) {
            (Some(connect), Some(attachment)) if lacks_one => {
                connect(attachment).map_err(Error::invalid)
            }
            _ => Ok(models),
        }
    }
}

impl Order {
    /// A run's order as it stands, with its overrides.
    #[doc(hidden)]
    pub fn current(report: &Report) -> Result<Self> {
        Ok(Self::of(&report.input()?)?.with_overrides(&report.overrides()?.unwrap_or_default()))
    }

    /// The same order with these changes.
    #[doc(hidden)]
    pub fn with_overrides(mut self, overrides: &Overrides) -> Self {
        overrides.apply_to(&mut self.frame);
        Self { attachment: overrides.attachment.clone().unwrap_or(self.attachment), ..self }
    }
}
