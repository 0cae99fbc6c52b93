//! The keys of a task file, and what each must hold.

use flyball_contracts::{Budget, BudgetMode, Usd};
use flyball_engine::{LoopConfig, task_order};
use flyball_workbench::{Assignment, Name, Part, Workbench};
use serde::Deserialize;
use toml::Spanned;

use super::{ONLY_CHILD, TaskFile};
use crate::limits::{dollars, duration, parallel_children, within};
use crate::toml_file::TomlFile;
use crate::{Error, NewLimits, Result};

const MAX_CHILDREN: usize = 10_000;
const MAX_RERUNS: u32 = 20;
const TOP_KEYS: &[&str] = &[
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
    command_minutes: Option<Spanned<f64>>,
    reruns: Option<Spanned<u32>>,
    parallel: Option<Spanned<usize>>,
    max_diff_lines: Option<u64>,
    run: Option<Text>,
    max_usd: Option<Spanned<Usd>>,
    #[serde(default)]
    budget: Limits,
    r#loop: Option<Spanned<LoopConfig>>,
    #[serde(default)]
    child: Vec<Child>,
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[child]] table")]
struct Child {
    id: Spanned<Name>,
    goal: Option<Text>,
    run: Text,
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
    let file: File = source.parse(TOP_KEYS)?;
    let goal = source.convert(file.goal, not_blank)?;
    let mut assignment = source.convert(file.checks, |checks| Assignment::new(&goal, checks))?;
    assignment = source.fold(assignment, file.protect, Assignment::with_protect)?;
    assignment = source.fold(assignment, file.setup, Assignment::with_setup)?;
    assignment = source.fold(assignment, file.copy, Assignment::with_copy)?;
    assignment = source.fold(assignment, file.pass_env, Assignment::with_pass_env)?;
    assignment = source.fold(assignment, file.command_minutes, |assignment, minutes| {
        duration(minutes).map(|limit| assignment.with_command_limit(limit))
    })?;
    assignment = source.fold(assignment, file.reruns, |assignment, reruns| {
        within("reruns", reruns, 0..=MAX_RERUNS).map(|reruns| assignment.with_reruns(reruns))
    })?;
    assignment = file.max_diff_lines.into_iter().fold(assignment, Assignment::with_max_diff_lines);
    assignment = assignment.with_budget(file.budget.budget(source)?);

    let stray = file.run.as_ref().map(Spanned::span).or(file.max_usd.as_ref().map(Spanned::span));
    let parts = match (file.run, stray) {
        (Some(run), _) if file.child.is_empty() => {
            let part = source.convert(run, |run| Part::new(ONLY_CHILD.parse()?, &goal, run))?;
            vec![with_max_usd(source, part, file.max_usd)?]
        }
        _ if file.child.is_empty() => {
            let hint = "add `run = \"COMMAND\"` below `checks`, or list [[child]] tables that each have one";
            return Err(Error::input("the task has nothing to do the work").with_hint(hint));
        }
        (_, Some(span)) => {
            let error = Error::input("a task that lists children has no command of its own");
            return Err(error.with_hint("move this key into a [[child]]").at(source.place(span)));
        }
        _ => parts(source, file.child, &goal)?,
    };

    let graph = match file.r#loop {
        Some(config) => source.convert(config, |config| Workbench::graph(&config))?,
        None => Workbench::graph(&LoopConfig::default())?,
    };
    let graph = source.fold(graph, file.parallel, |graph, parallel| {
        parallel_children(parallel).map(|parallel| graph.parallel(parallel))
    })?;
    Ok(TaskFile {
        assignment: parts.into_iter().fold(assignment, Assignment::with_part),
        graph: graph.build()?,
    })
}

fn parts(source: &TomlFile, children: Vec<Child>, goal: &str) -> Result<Vec<Part>> {
    if let Some(extra) = children.get(MAX_CHILDREN) {
        let error = Error::input(format!(
            "{} children are over the limit of {MAX_CHILDREN}",
            children.len()
        ));
        return Err(error.with_hint("split the task").at(source.place(extra.id.span())));
    }
    let ids: Vec<_> = children.iter().map(|child| child.id.clone()).collect();
    let parts =
        children.into_iter().map(|child| child.part(source, goal)).collect::<Result<Vec<_>>>()?;
    task_order(parts.iter().map(Part::task)).map_err(|error| {
        let blamed = ids.iter().rfind(|id| Some(id.get_ref().as_str()) == error.subject());
        let hint = "give each child its own id, and let `after` name only other children that can come first";
        Error::input(&error).with_hint(hint).at(source.place(blamed.map(Spanned::span).unwrap_or_default()))
    })?;
    Ok(parts)
}

impl Child {
    fn part(self, source: &TomlFile, task_goal: &str) -> Result<Part> {
        let goal = self.goal.map(|goal| source.convert(goal, not_blank)).transpose()?;
        let (id, goal) = (self.id.into_inner(), goal.as_deref().unwrap_or(task_goal));
        let mut part = source.convert(self.run, |run| Part::new(id, goal, run))?;
        part = source.fold(part, self.checks, Part::with_check)?;
        part = self.after.iter().try_fold(part, Part::with_after)?;
        part = part.with_allow_empty(self.allow_empty).with_budget(self.budget.budget(source)?);
        with_max_usd(source, part, self.max_usd)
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

fn with_max_usd(source: &TomlFile, part: Part, max: Option<Spanned<Usd>>) -> Result<Part> {
    source.fold(part, max, |part, max| dollars(max).map(|max| part.with_max_usd(max)))
}

fn not_blank(goal: String) -> Result<String> {
    if goal.trim().is_empty() {
        return Err(Error::input("the goal is blank").with_hint("say what is to be done"));
    }
    Ok(goal)
}
