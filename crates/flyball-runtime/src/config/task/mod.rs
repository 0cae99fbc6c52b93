//! A task file, checked and ready to run.

mod format;
mod workers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flyball_contracts::{Budget, BudgetMode, Playbook, Usd};
use flyball_engine::{Graph, LoopConfig, OnEscalation};
use flyball_models::Endpoint;
use flyball_workbench::{
    Agent, Assignment, Case, CaseRules, Environment, Name, Part, Repository, Staff, Workbench,
};
use serde_json::Value;
use workers::{Successor, WorkerConfig};

use super::endpoints::{Endpoints, attachment};
use super::limits::{NewLimits, dollars, duration, patience};
use super::settings::loop_config;
use super::toml_file::TomlFile;
use crate::{Error, Result};

/// A task, with all that a run of it needs.
#[derive(Debug, Clone)]
pub struct TaskFile {
    goal: String,
    /// The assignment without its parts and its staff, which depend on the environment.
    assignment: Assignment,
    /// The only child of a task that has a command of its own.
    whole: Option<Part>,
    max_usd: Option<Usd>,
    /// The listed children, each with its own agent if it has one.
    parts: Vec<(Part, Option<Agent>)>,
    workers: WorkerConfig,
    /// The keys under `[loop]`, or `null`.
    settings: Value,
    parallel: Option<usize>,
    pools: Vec<String>,
    on_escalation: OnEscalation,
    /// If the parts are items of a backlog: the stopped runs that some of them are taken over from.
    pub(crate) backlog: Option<Vec<Name>>,
}

/// A task as it would run in one environment.
pub(crate) struct Prepared {
    pub(crate) assignment: Assignment,
    pub(crate) staff: Staff,
    pub(crate) endpoints: Endpoints,
    pub(crate) config: LoopConfig,
    pub(crate) graph: Graph,
    pub(crate) pools: Vec<String>,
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

    /// A task with no file. It still needs a command, a model or an agent.
    pub fn new(
        goal: impl Into<String>,
        checks: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let goal = goal.into();
        Ok(Self {
            assignment: Assignment::new(&goal, checks)?,
            goal,
            whole: None,
            max_usd: None,
            parts: Vec::new(),
            workers: WorkerConfig::default(),
            settings: Value::Null,
            parallel: None,
            pools: Vec::new(),
            on_escalation: OnEscalation::Ask,
            backlog: None,
        })
    }

    /// Takes `protect`, `pool`, `shell`, `[confine]`, `[models]` and `[agents]` from a task file, and nothing else.
    /// Call it before choosing a model or an agent.
    pub fn with_shared_settings(self, path: impl AsRef<Path>) -> Result<Self> {
        self.with_shared(&TomlFile::read(path.as_ref())?)
    }

    pub(crate) fn with_shared(self, file: &TomlFile) -> Result<Self> {
        let format::Shared { protect, confinement, shell, workers, pools } =
            format::Shared::read(file)?;
        let assignment = protect.into_iter().try_fold(self.assignment, Assignment::with_protect)?;
        let assignment = shell.into_iter().fold(assignment, Assignment::with_shell);
        Ok(Self { assignment: assignment.with_confinement(confinement), workers, pools, ..self })
    }

    /// Has one command do all of the work, in place of any children. Fails if it is blank.
    pub fn with_command(self, command: &str) -> Result<Self> {
        let whole = Some(Part::whole(&self.goal)?.with_command(command)?);
        Ok(Self { whole, parts: Vec::new(), ..self })
    }

    /// Replaces `model`. Fails unless it is a name under `[models]`, or `provider/model`.
    pub fn with_model(self, name: &str) -> Result<Self> {
        Ok(Self { workers: self.workers.with_model(name.to_owned())?, ..self })
    }

    /// Has a model implement, and gives it no other role.
    pub(crate) fn with_implementer(self, name: &str) -> Result<Self> {
        Ok(Self { workers: self.workers.with_implementer(name.to_owned())?, ..self })
    }

    /// Replaces `agent`. Fails unless it is a preset or a name under `[agents]`.
    pub fn with_agent(self, name: &str) -> Result<Self> {
        Ok(Self { workers: self.workers.with_agent(name.to_owned())?, ..self })
    }

    /// Replaces `escalate`: the models or agents that make a child's second attempt, its third, and so on.
    /// Fails if a name is neither.
    pub fn with_escalation(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        self.workers.escalation.clear();
        let mut names = names.into_iter().map(Into::into);
        Ok(Self { workers: names.try_fold(self.workers, WorkerConfig::with_successor)?, ..self })
    }

    /// Replaces `max_usd`: what one attempt may cost, of the task's own command or of an agent whose
    /// child does not say.
    pub fn with_max_usd(self, max: Usd) -> Result<Self> {
        Ok(Self { max_usd: Some(dollars(max)?), ..self })
    }

    /// Adds a protected path. Fails if the pattern is malformed.
    pub fn with_protect(self, pattern: &str) -> Result<Self> {
        Ok(Self { assignment: self.assignment.with_protect(pattern)?, ..self })
    }

    /// Adds a command that prepares a checkout. Fails if it is blank.
    pub fn with_setup(self, command: &str) -> Result<Self> {
        Ok(Self { assignment: self.assignment.with_setup(command)?, ..self })
    }

    /// Brings an ignored file or folder into every checkout. Fails unless it is inside the repository.
    pub fn with_copy(self, path: impl Into<PathBuf>) -> Result<Self> {
        Ok(Self { assignment: self.assignment.with_copy(path)?, ..self })
    }

    /// Replaces `patience_minutes`. Fails unless it is from 0 to a year.
    pub fn with_patience_minutes(self, minutes: f64) -> Result<Self> {
        let assignment = self.assignment.with_patience(patience(minutes)?);
        Ok(Self { assignment, ..self })
    }

    /// Replaces `command_minutes`. Fails unless it is above 0 and at most a year.
    pub fn with_command_minutes(self, minutes: f64) -> Result<Self> {
        Ok(Self { assignment: self.assignment.with_command_limit(duration(minutes)?), ..self })
    }

    /// Replaces `workdir`: the folder in which commands start, from the top of the repository.
    pub fn with_workdir(self, folder: impl Into<PathBuf>) -> Result<Self> {
        Ok(Self { assignment: self.assignment.with_workdir(folder)?, ..self })
    }

    /// Starts from a branch, a tag or a commit, and not from the current commit.
    pub fn with_base(self, revision: &str) -> Self {
        Self { assignment: self.assignment.with_base(revision), ..self }
    }

    pub(crate) fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    /// The same workers for a case, in place of the task's own goal, checks and children.
    pub(crate) async fn for_case(
        &self,
        repository: &Repository,
        rules: &CaseRules,
        case: &Case,
    ) -> Result<Self> {
        let assignment = rules.assignment(repository, case, self.assignment.clone()).await?;
        let part = Part::whole(case.goal())?;
        let whole = self.whole.as_ref().map(|whole| part.with_worker_of(whole));
        Ok(Self { assignment, whole, parts: Vec::new(), ..self.clone() })
    }

    /// Whether it has a worker for a goal that is not one of its own children.
    pub(crate) fn has_general_worker(&self) -> bool {
        self.whole.is_some()
            || self.workers.agent.is_some()
            || self.workers.staff(false).can_implement()
    }

    /// The same workers and rules for the items of a backlog, in place of the task's own goal and children.
    pub(crate) fn with_items(
        self,
        goal: &str,
        items: Vec<Part>,
        taken_over: Vec<Name>,
    ) -> Result<Self> {
        let with_worker = |item: Part| {
            let item = self.whole.iter().fold(item, Part::with_worker_of);
            (self.max_usd.into_iter().fold(item, Part::with_max_usd), None)
        };
        let parts = items.into_iter().map(with_worker).collect();
        Ok(Self {
            goal: goal.to_owned(),
            assignment: self.assignment.with_goal(goal)?,
            whole: None,
            parts,
            // Side by side, several items would be half done when the money ends.
            parallel: self.parallel.or(Some(1)),
            backlog: Some(taken_over),
            ..self
        })
    }

    /// Replaces some of the file's limits.
    pub fn with_limits(self, limits: NewLimits) -> Self {
        let budget = limits.apply(self.assignment.budget());
        Self { assignment: self.assignment.with_budget(budget), ..self }
    }

    /// Replaces `pool`. Each call of the run must then fit all of these pools.
    pub fn with_pools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { pools: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Gives up wherever the run would ask a person.
    pub fn without_asking(self) -> Self {
        Self { on_escalation: OnEscalation::GiveUp, ..self }
    }

    /// The budget that a run of it starts with.
    pub fn budget(&self) -> Budget {
        self.assignment.budget()
    }

    pub(crate) fn prepare(
        &self,
        environment: &Environment,
        playbook: Playbook,
    ) -> Result<Prepared> {
        let (budget, config) = (self.budget(), loop_config(&self.settings, &playbook)?);
        // If an agent has no key, and the run has a time limit but no dollars, a subscription must
        // be paying.
        let is_timed_only = budget.usd().is_none()
            && budget.time().is_some()
            && budget.mode() == BudgetMode::Enforce;
        let with_billing = |agent: &Agent| match is_timed_only && !agent.has_key(environment) {
            true => agent.clone().with_subscription(true),
            false => agent.clone(),
        };
        let mut staff = self.workers.staff(config.vote().provider_diverse());
        if self.backlog.is_some() {
            // A plan that was voted down would hold back every item.
            staff = staff.without_planning();
        }
        if let Some(agent) = &self.workers.agent {
            staff = staff.with_agent(with_billing(agent));
        }
        for successor in &self.workers.escalation {
            staff = match successor {
                Successor::Model(name) => staff.with_escalation_to_model(name),
                Successor::Agent(agent) => staff.with_escalation_to_agent(with_billing(agent)),
                Successor::Command(command) => staff.with_escalation_to_command(command)?,
            };
        }
        if self.whole.is_none() && self.parts.is_empty() && !staff.can_implement() {
            return Err(Error::input("the task has nothing to do the work").with_hint(
                "pass --model or --agent, or in the task file add `model`, `agent` or `run` below `checks`",
            ));
        }
        let endpoints = self.workers.endpoints_for(&staff, environment)?;
        let (mut assignment, mut whole) = (self.assignment.clone(), self.whole.clone());
        if let Some(max) = self.max_usd {
            assignment = assignment.with_max_usd(max);
            whole = whole.map(|part| part.with_max_usd(max));
        }
        let parts = self.parts.iter().map(|(part, agent)| match agent {
            Some(agent) => part.clone().with_agent(with_billing(agent)),
            None => part.clone(),
        });
        let assignment = parts
            .chain(whole)
            .fold(assignment, Assignment::with_part)
            .with_playbook(playbook)
            .with_attachment(attachment(&endpoints, &self.workers.endpoints, &self.settings));
        let mut graph = Workbench::graph(&config, &staff)?.on_escalation(self.on_escalation);
        if let Some(count) = self.parallel {
            graph = graph.parallel(count);
        }
        Ok(Prepared {
            assignment,
            staff,
            endpoints,
            config,
            graph: graph.build()?,
            pools: self.pools.clone(),
        })
    }
}

/// The endpoint of one model, which the task file at `path` may define. The file need not exist.
pub(crate) fn endpoint_of(
    model: &str,
    path: &Path,
    environment: &Environment,
) -> Result<Endpoints> {
    endpoint_among(BTreeMap::new(), model, path, environment)
}

/// Like `endpoint_of`, but where the models that a run's own task defined come before those of the file.
pub(super) fn endpoint_among(
    defined: BTreeMap<String, Endpoint>,
    model: &str,
    path: &Path,
    environment: &Environment,
) -> Result<Endpoints> {
    let mut workers = if path.exists() && !defined.contains_key(model) {
        format::Shared::read(&TomlFile::read(path)?)?.workers
    } else {
        WorkerConfig::default()
    };
    workers.endpoints.extend(defined);
    workers.endpoints_for(&Staff::new().with_model(model), environment)
}

#[cfg(test)]
#[test]
fn no_task_file_makes_a_panic() {
    flyball_tests::fuzz::fuzz(
        &[&flyball_tests::fixture::read("format-1/program/flyball.toml")],
        |text| {
            let prepared = TaskFile::parse("task", text)
                .and_then(|it| it.prepare(&Environment::default(), Playbook::default()));
            prepared.map_err(|error| error.to_string()).is_ok()
        },
    );
}
