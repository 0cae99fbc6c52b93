//! Who works on a case.

use std::fmt;
use std::path::{Path, PathBuf};

use flyball_contracts::Usd;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::config::{NewLimits, TASK_FILE, TaskFile, TomlFile, read_text};

/// A model, an agent, a command or a task file's workers, to be measured on cases.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contender {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) max_usd: Option<Usd>,
    minutes: Option<f64>,
    /// The text of the task file that defines it, once it is pinned.
    definition: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Model,
    Agent,
    Command,
    Task,
}

impl Contender {
    /// A model with the built-in tools, and no plan, vote or review. `name` is `provider/model`, or a name under
    /// `[models]` in the repository's task file.
    pub fn model(name: impl Into<String>) -> Self {
        Self::new(Kind::Model, name.into())
    }

    /// A coding agent: a preset, or a name under `[agents]` in the repository's task file.
    pub fn agent(name: impl Into<String>) -> Self {
        Self::new(Kind::Agent, name.into())
    }

    /// A shell command. It cannot see the repository, so a script of its own must be kept elsewhere.
    pub fn command(command: impl Into<String>) -> Self {
        Self::new(Kind::Command, command.into())
    }

    /// The workers, the loop settings and the budget of a task file. The budget is for each case. A relative
    /// path starts at the top of the repository.
    pub fn task_file(path: impl AsRef<Path>) -> Self {
        Self::new(Kind::Task, path.as_ref().to_string_lossy().into_owned())
    }

    /// Sets what one attempt of an agent or a command may cost.
    pub fn with_max_usd(self, max: Usd) -> Self {
        Self { max_usd: Some(max), ..self }
    }

    /// Sets how long it may work on one case, checks included. Fails unless it is a positive number.
    pub fn with_minutes(self, minutes: f64) -> Result<Self> {
        NewLimits::new().with_minutes(minutes).map(|_| Self { minutes: Some(minutes), ..self })
    }

    fn new(kind: Kind, name: String) -> Self {
        Self { kind, name, max_usd: None, minutes: None, definition: None }
    }

    /// The task file that defines it. It need not exist, unless it is the contender.
    fn file(&self, root: &Path) -> PathBuf {
        root.join(if self.kind == Kind::Task { &self.name } else { TASK_FILE })
    }

    fn definition(&self, root: &Path) -> Result<String> {
        match (&self.definition, self.file(root)) {
            (Some(text), _) => Ok(text.clone()),
            (None, file) if self.kind == Kind::Task || file.exists() => read_text(&file),
            (None, _) => Ok(String::new()),
        }
    }

    /// Keeps its task file as it is now, so that a later edit cannot change the worker halfway.
    pub(crate) fn pinned(&self, root: &Path) -> Result<Self> {
        Ok(Self { definition: Some(self.definition(root)?), ..self.clone() })
    }

    /// Whether the same words name both, whatever their task files have held.
    pub(crate) fn is_named_as(&self, other: &Self) -> bool {
        let named = |it: &Self| Self { definition: None, ..it.clone() };
        named(self) == named(other)
    }

    /// A task for it, whose goal and checks are for a case to replace.
    pub(crate) fn task(&self, root: &Path) -> Result<TaskFile> {
        let (file, text) = (self.file(root), self.definition(root)?);
        let shared =
            || TaskFile::new("A case", ["false"])?.with_shared(&TomlFile::new(&file, text.clone()));
        let task = match self.kind {
            Kind::Model => shared()?.with_implementer(&self.name)?,
            Kind::Agent => shared()?.with_agent(&self.name)?,
            Kind::Command => shared()?.with_command(&self.name)?,
            Kind::Task => TaskFile::parse(&file, &text)?,
        };
        let limits =
            self.minutes.into_iter().try_fold(NewLimits::new(), NewLimits::with_minutes)?;
        self.max_usd.into_iter().try_fold(task.with_limits(limits), TaskFile::with_max_usd)
    }
}

/// Its name, its command or its path.
impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}
