//! What a user may change as a run is resumed.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use flyball_engine::Report;
use flyball_workbench::{Environment, Order, Overrides, Role, Staff};

use super::endpoints::{Endpoints, attachment, defined_models, own_settings};
use super::limits::{NewLimits, duration, parallel_children, patience};
use super::task::endpoint_among;
use crate::{Error, Result};

/// How a run is to go on. The run records each change, and keeps it for later resumes.
#[derive(Debug, Clone, Default)]
pub struct ResumeChanges {
    pub(crate) limits: NewLimits,
    pub(crate) parallel: Option<NonZeroUsize>,
    /// Each model to replace, or `None` for the main one, and the model that takes its place.
    models: Vec<(Option<String>, String)>,
    command_limit: Option<Duration>,
    patience: Option<Duration>,
}

impl ResumeChanges {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces some of the run's limits.
    pub fn with_limits(self, limits: NewLimits) -> Self {
        Self { limits, ..self }
    }

    /// Replaces the model that implements, or else the one that plans, in every role that it has. `name` is
    /// `provider/model`, or one under `[models]` in the run's task or the repository's task file.
    pub fn with_model(mut self, name: impl Into<String>) -> Self {
        self.models.push((None, name.into()));
        self
    }

    /// Like [`with_model`](Self::with_model), but for any one of the run's models, such as one under `escalate`.
    pub fn with_model_in_place_of(
        mut self,
        old: impl Into<String>,
        new: impl Into<String>,
    ) -> Self {
        self.models.push((Some(old.into()), new.into()));
        self
    }

    /// Replaces `parallel`. Fails unless it is from 1 to 256.
    pub fn with_parallel(self, children: usize) -> Result<Self> {
        Ok(Self { parallel: NonZeroUsize::new(parallel_children(children)?), ..self })
    }

    /// Replaces `command_minutes`. Fails unless it is above 0 and at most a year.
    pub fn with_command_minutes(self, minutes: f64) -> Result<Self> {
        Ok(Self { command_limit: Some(duration(minutes)?), ..self })
    }

    /// Replaces `patience_minutes`. Fails unless it is from 0 to a year.
    pub fn with_patience_minutes(self, minutes: f64) -> Result<Self> {
        Ok(Self { patience: Some(patience(minutes)?), ..self })
    }

    /// The run's overrides with these changes on top, or `None` if that changes nothing.
    pub(crate) fn overrides(
        &self,
        report: &Report,
        task_file: &Path,
        environment: &Environment,
    ) -> Result<Option<Overrides>> {
        let (original, before) = (Order::of(&report.input()?)?, report.overrides()?);
        let before: Overrides = before.unwrap_or_default();
        let mut after = before.clone();
        after.command_limit = self.command_limit.or(before.command_limit);
        after.patience = self.patience.or(before.patience);
        if self.models.iter().filter(|(old, _)| old.is_none()).count() > 1 {
            return Err(Error::input("two models are to replace the main one")
                .with_hint("name one, and give any other as OLD=NEW"));
        }
        for (old, new) in &self.models {
            let current = original.clone().with_overrides(&after);
            let old = model_to_replace(current.staff(), old.as_deref())?;
            for (first, now) in original.staff().all_models().zip(current.staff().all_models()) {
                if now == old {
                    after.models.insert(first.clone(), new.clone());
                }
            }
            let (mut endpoints, mut defined) =
                (Endpoints::of(&current, environment)?, defined_models(&current)?);
            endpoints.models.remove(old);
            // A model in place of itself is one whose table has been corrected.
            if old == new {
                defined.remove(new);
            }
            let added =
                endpoint_among(defined.clone(), new, task_file, environment).map_err(|error| {
                    let hint = error.hint().filter(|hint| hint.ends_with("[models.NAME]"));
                    match hint.map(|hint| format!("{hint} in {}", task_file.display())) {
                        Some(hint) => error.with_hint(hint),
                        None => error,
                    }
                })?;
            endpoints.models.extend(added.models);
            after.attachment = Some(attachment(&endpoints, &defined, own_settings(&current)));
        }
        Ok((after != before).then_some(after))
    }
}

fn model_to_replace<'a>(staff: &'a Staff, named: Option<&str>) -> Result<&'a String> {
    let mut by_role = [Role::Implement, Role::Plan].into_iter().flat_map(|role| staff.models(role));
    let found = match named {
        Some(name) => staff.all_models().find(|model| *model == name),
        None => by_role.next().or(staff.all_models().next()),
    };
    found.ok_or_else(|| {
        let used = std::collections::BTreeSet::from_iter(staff.all_models().map(String::as_str));
        match named.filter(|_| !used.is_empty()) {
            Some(name) => Error::input(format!("the run has no model `{name}` to replace"))
                .with_hint(format!("name one of {}", Vec::from_iter(used).join(", "))),
            None => Error::input("the run has no model to replace").with_hint(
                "start a new run with --model; an agent's own model is part of its task",
            ),
        }
    })
}
