//! A task file, checked and ready to run.

mod format;

use std::path::Path;

use flyball_contracts::{Budget, BudgetMode, Playbook};
use flyball_engine::{Graph, LoopConfig, OnEscalation};
use flyball_workbench::{Assignment, Part, Workbench};

use crate::toml_file::TomlFile;
use crate::{Error, NewLimits, Result};

/// The name of the only child of a task that lists none.
const ONLY_CHILD: &str = "work";

/// A task, with all that a run of it needs.
#[derive(Debug, Clone)]
pub struct TaskFile {
    assignment: Assignment,
    graph: Graph,
}

impl TaskFile {
    /// Reads a task file. An error in it has a [place](Error::place).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        format::parse(&TomlFile::read(path.as_ref())?)
    }

    /// Reads the text of a task file. `path` is only shown in errors.
    pub fn parse(path: impl AsRef<Path>, text: impl Into<String>) -> Result<Self> {
        format::parse(&TomlFile::new(path.as_ref(), text.into()))
    }

    /// A task with no file: one command works on the goal until the checks pass.
    pub fn from_command(goal: &str, checks: &[String], command: &str) -> Result<Self> {
        let assignment = Assignment::new(goal, checks)?.with_part(Part::new(
            ONLY_CHILD.parse()?,
            goal,
            command,
        )?);
        Ok(Self { assignment, graph: Workbench::graph(&LoopConfig::default())?.build()? })
    }

    /// Adds a protected path. Fails if the pattern is malformed.
    pub fn with_protect(self, pattern: &str) -> Result<Self> {
        Ok(Self { assignment: self.assignment.with_protect(pattern)?, ..self })
    }

    /// Replaces some of the file's limits.
    pub fn with_limits(self, limits: NewLimits) -> Self {
        let budget = limits.apply(self.assignment.budget());
        Self { assignment: self.assignment.with_budget(budget), ..self }
    }

    /// Gives up wherever the run would ask a person.
    pub fn without_asking(self) -> Result<Self> {
        Ok(Self {
            graph: self.graph.to_builder().on_escalation(OnEscalation::GiveUp).build()?,
            ..self
        })
    }

    /// The budget that a run of it starts with.
    pub fn budget(&self) -> Budget {
        self.assignment.budget()
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Fails if the run could spend money without a ceiling, and nobody has said that it may.
    pub(crate) fn assignment(&self, playbook: Playbook) -> Result<Assignment> {
        let budget = self.assignment.budget();
        if self.assignment.can_spend()
            && budget.usd().is_none()
            && budget.mode() != BudgetMode::Unlimited
        {
            let hint =
                "pass --budget, or under [budget] set `usd = 2.00` or `mode = \"unlimited\"`";
            return Err(Error::input("a child has `max_usd`, but the run has no limit in dollars")
                .with_hint(hint));
        }
        Ok(self.assignment.clone().with_playbook(playbook))
    }
}
