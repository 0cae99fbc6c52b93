//! The keys of a task file, and what each must hold.

use std::collections::BTreeMap;

use flyball_contracts::{Budget, BudgetMode, Usd};
use flyball_engine::{LoopConfig, OnEscalation, task_order};
use flyball_workbench::{Agent, AgentSpec, Assignment, Confinement, Name, Part};
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::TaskFile;
use super::workers::{ModelTable, RoleTable, SuccessorEntry, WorkerConfig};
use crate::config::limits::{
    NewLimits, dollars, duration, not_blank, parallel_children, patience, within,
};
use crate::config::toml_file::{Homes, TomlFile};
use crate::{Error, Result};

const MAX_CHILDREN: usize = 10_000;
const MAX_RERUNS: u32 = 20;
const HOMES: &Homes = &[
    (
        "above the first [table]",
        &[
            "goal",
            "checks",
            "protect",
            "setup",
            "copy",
            "pass_env",
            "command_minutes",
            "reruns",
            "parallel",
            "max_diff_lines",
            "max_turns",
            "patience_minutes",
            "workdir",
            "model",
            "escalate",
            "shell",
            "pool",
        ],
    ),
    ("above the first [table], or in a [[child]]", &["run", "agent", "max_usd"]),
    ("under [budget]", &["usd", "tokens", "minutes"]),
    (
        "under [models.NAME]",
        &[
            "api",
            "base_url",
            "effort",
            "silence_seconds",
            "stream",
            "thinking_tokens",
            "timeout_seconds",
        ],
    ),
    ("under [loop]", &["max_retries", "max_replans"]),
    ("in a [[child]]", &["id", "after", "allow_empty"]),
];

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    goal: Text,
    checks: Spanned<Vec<String>>,
    #[serde(default)]
    protect: Vec<Text>,
    #[serde(default)]
    setup: Vec<Text>,
    #[serde(default)]
    copy: Vec<Text>,
    #[serde(default)]
    pass_env: Vec<Text>,
    workdir: Option<Text>,
    command_minutes: Option<Spanned<f64>>,
    patience_minutes: Option<Spanned<f64>>,
    reruns: Option<Spanned<u32>>,
    parallel: Option<Spanned<usize>>,
    max_diff_lines: Option<u64>,
    run: Option<Text>,
    max_usd: Option<Spanned<Usd>>,
    model: Option<Text>,
    agent: Option<Text>,
    #[serde(default)]
    escalate: Vec<Spanned<SuccessorEntry>>,
    shell: Option<bool>,
    max_turns: Option<Spanned<u32>>,
    pool: Option<Text>,
    #[serde(default)]
    budget: Limits,
    /// This is parsed as a `LoopConfig`, so that an error in it points to its line.
    r#loop: Option<LoopConfig>,
    #[serde(default)]
    confine: Confine,
    #[serde(default)]
    model_for: RoleTable,
    #[serde(default)]
    models: BTreeMap<Text, ModelTable>,
    #[serde(default)]
    agents: BTreeMap<Text, AgentSpec>,
    #[serde(default)]
    child: Vec<Child>,
}

/// Only the keys that the file gives, as the playbook may fill in the rest.
#[derive(Deserialize)]
struct OwnSettings {
    r#loop: Value,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { usd = 2.00 }")]
struct Limits {
    usd: Option<Spanned<Usd>>,
    tokens: Option<Spanned<u64>>,
    minutes: Option<Spanned<f64>>,
    #[serde(default)]
    mode: BudgetMode,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "a table, such as { network = true }")]
struct Confine {
    enabled: Option<bool>,
    network: bool,
    writable: Vec<Text>,
    readable: Vec<Text>,
    reach: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[child]] table")]
struct Child {
    id: Spanned<Name>,
    goal: Option<Text>,
    run: Option<Text>,
    agent: Option<Text>,
    #[serde(default)]
    checks: Vec<Text>,
    #[serde(default)]
    after: Vec<Name>,
    #[serde(default)]
    allow_empty: bool,
    max_usd: Option<Spanned<Usd>>,
    #[serde(default)]
    budget: Limits,
}

pub(super) fn parse(source: &TomlFile) -> Result<TaskFile> {
    let file: File = source.parse(HOMES)?;
    let goal = source.convert(file.goal, |goal| not_blank("goal", goal))?;
    let mut assignment = source.convert(file.checks, |checks| Assignment::new(&goal, checks))?;
    assignment = source.fold(assignment, file.protect, Assignment::with_protect)?;
    assignment = source.fold(assignment, file.setup, Assignment::with_setup)?;
    assignment = source.fold(assignment, file.copy, Assignment::with_copy)?;
    assignment = source.fold(assignment, file.pass_env, Assignment::with_pass_env)?;
    assignment = source.fold(assignment, file.command_minutes, |assignment, minutes| {
        duration(minutes).map(|limit| assignment.with_command_limit(limit))
    })?;
    assignment = source.fold(assignment, file.workdir, Assignment::with_workdir)?;
    assignment = source.fold(assignment, file.patience_minutes, |assignment, minutes| {
        patience(minutes).map(|patience| assignment.with_patience(patience))
    })?;
    assignment = source.fold(assignment, file.reruns, |assignment, reruns| {
        within("reruns", reruns, 0..=MAX_RERUNS).map(|reruns| assignment.with_reruns(reruns))
    })?;
    if let Some(lines) = file.max_diff_lines {
        assignment = assignment.with_max_diff_lines(lines);
    }
    assignment = assignment.with_budget(file.budget.budget(source)?);

    assignment = source.fold(assignment, file.max_turns, |assignment, turns| {
        within("max_turns", turns, 1..=1000).map(|turns| assignment.with_max_turns(turns))
    })?;
    assignment = assignment.with_confinement(file.confine.confinement(source)?);
    if let Some(has_shell) = file.shell {
        assignment = assignment.with_shell(has_shell);
    }

    refuse_two_workers(source, file.run.as_ref(), file.agent.as_ref())?;
    let mut workers = WorkerConfig::define(source, file.models, file.agents)?;
    workers = source.fold(workers, file.model, WorkerConfig::with_model)?;
    workers = source
        .fold(workers, file.agent, WorkerConfig::with_agent)?
        .with_roles(source, file.model_for)?;
    workers = source.fold(workers, file.escalate, WorkerConfig::with_entry)?;

    let misplaced = |why| Error::input(why).with_hint("move this key into a [[child]]");
    let whole = file
        .run
        .map(|run| {
            source.convert(run, |run| match file.child.is_empty() {
                true => Ok(Part::whole(&goal)?.with_command(run)?),
                false => Err(misplaced("a task that lists children has no command of its own")),
            })
        })
        .transpose()?;
    let has_command = file.child.iter().any(|it| it.run.is_some() && it.max_usd.is_none());
    let max_usd = file
        .max_usd
        .map(|max| {
            source.convert(max, |max| match has_command && !workers.uses_max_usd() {
                true => Err(misplaced("this `max_usd` is for agents, and does not reach a `run`")),
                false => dollars(max),
            })
        })
        .transpose()?;
    let parts = parts(source, file.child, &goal, &workers)?;
    let parallel =
        file.parallel.map(|count| source.convert(count, parallel_children)).transpose()?;
    let settings = match file.r#loop {
        Some(_) => source.parse::<OwnSettings>(&[])?.r#loop,
        None => Value::Null,
    };
    Ok(TaskFile {
        goal,
        assignment,
        whole,
        max_usd,
        parts,
        workers,
        settings,
        parallel,
        pools: pools(source, file.pool)?,
        on_escalation: OnEscalation::Ask,
        backlog: None,
    })
}

/// What holds for any task in the repository.
pub(super) struct Shared {
    pub(super) protect: Vec<String>,
    pub(super) confinement: Option<Confinement>,
    pub(super) shell: Option<bool>,
    pub(super) workers: WorkerConfig,
    pub(super) pools: Vec<String>,
}

impl Shared {
    /// The file's other keys are not looked at.
    pub(super) fn read(source: &TomlFile) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Keys {
            protect: Vec<String>,
            pool: Option<Text>,
            confine: Confine,
            shell: Option<bool>,
            models: BTreeMap<Text, ModelTable>,
            agents: BTreeMap<Text, AgentSpec>,
        }

        let Keys { protect, pool, confine, shell, models, agents } = source.parse(&[])?;
        Ok(Self {
            protect,
            shell,
            confinement: confine.confinement(source)?,
            workers: WorkerConfig::define(source, models, agents)?,
            pools: pools(source, pool)?,
        })
    }
}

impl Confine {
    fn confinement(self, source: &TomlFile) -> Result<Option<Confinement>> {
        let confinement = Confinement::new().with_network(self.network);
        let confinement = source.fold(confinement, self.writable, Confinement::with_writable)?;
        let confinement = source.fold(confinement, self.readable, Confinement::with_readable)?;
        let confinement = source.fold(confinement, self.reach, Confinement::with_reach)?;
        Ok(self.enabled.unwrap_or(true).then_some(confinement))
    }
}

fn pools(source: &TomlFile, pool: Option<Text>) -> Result<Vec<String>> {
    pool.into_iter().map(|name| source.convert(name, |name| not_blank("pool", name))).collect()
}

fn refuse_two_workers(source: &TomlFile, run: Option<&Text>, agent: Option<&Text>) -> Result<()> {
    agent.filter(|_| run.is_some()).map_or(Ok(()), |agent| {
        let error = Error::input("both `run` and `agent` are given, but only one can do the work");
        Err(error.with_hint("remove one").at(source.place(agent.span())))
    })
}

fn parts(
    source: &TomlFile,
    children: Vec<Child>,
    goal: &str,
    workers: &WorkerConfig,
) -> Result<Vec<(Part, Option<Agent>)>> {
    if let Some(extra) = children.get(MAX_CHILDREN) {
        let error = Error::input(format!(
            "{} children are over the limit of {MAX_CHILDREN}",
            children.len()
        ));
        return Err(error.with_hint("split the task").at(source.place(extra.id.span())));
    }
    let ids: Vec<_> = children.iter().map(|child| child.id.clone()).collect();
    let parts = children
        .into_iter()
        .map(|child| child.part(source, goal, workers))
        .collect::<Result<Vec<_>>>()?;
    task_order(parts.iter().map(|(part, _)| part.task())).map_err(|error| {
        let blamed = ids.iter().rfind(|id| Some(id.get_ref().as_str()) == error.subject());
        let hint = "give each child its own id, and let `after` name only other children that can come first";
        Error::input(&error).with_hint(hint).at(source.place(blamed.map(Spanned::span).unwrap_or_default()))
    })?;
    Ok(parts)
}

impl Child {
    fn part(
        self,
        source: &TomlFile,
        task_goal: &str,
        workers: &WorkerConfig,
    ) -> Result<(Part, Option<Agent>)> {
        refuse_two_workers(source, self.run.as_ref(), self.agent.as_ref())?;
        let agent = self.agent.map(|name| source.convert(name, |name| workers.agent_named(&name)));
        let goal = self
            .goal
            .map(|goal| source.convert(goal, |goal| not_blank("goal", goal)))
            .transpose()?;
        let (id, goal) = (self.id.into_inner(), goal.as_deref().unwrap_or(task_goal));
        let mut part = source.fold(Part::new(id, goal)?, self.run, Part::with_command)?;
        part = source.fold(part, self.checks, Part::with_check)?;
        part = self.after.iter().try_fold(part, Part::with_after)?;
        part = part.with_allow_empty(self.allow_empty).with_budget(self.budget.budget(source)?);
        part = source
            .fold(part, self.max_usd, |part, max| dollars(max).map(|max| part.with_max_usd(max)))?;
        Ok((part, agent.transpose()?))
    }
}

impl Limits {
    fn budget(self, source: &TomlFile) -> Result<Budget> {
        let mut limits = source.fold(NewLimits::new(), self.usd, NewLimits::with_usd)?;
        limits = source.fold(limits, self.tokens, NewLimits::with_tokens)?;
        limits = source.fold(limits, self.minutes, NewLimits::with_minutes)?;
        Ok(limits.apply(Budget::new()).with_mode(self.mode))
    }
}
