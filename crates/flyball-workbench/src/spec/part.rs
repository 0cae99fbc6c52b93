use flyball_contracts::{Budget, Check, Finding, Payload, Spend, Task, Usd};
use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::name::Name;
use crate::{Error, Result};

/// Linux refuses an argument of 128 KiB.
const MAX_COMMAND_BYTES: usize = 100_000;

/// One child of an [`Assignment`](crate::Assignment). Unless it is given a worker of its own, the
/// [staff's](crate::Staff) agent or model works on it.
#[derive(Debug, Clone, PartialEq)]
#[doc(alias = "Subtask")]
pub struct Part {
    task: Task,
    pub(crate) worker: Option<Worker>,
    pub(crate) allow_empty: bool,
    pub(crate) max_usd: Option<Usd>,
    pub(crate) item: Option<Item>,
    pub(crate) earlier: Option<Earlier>,
}

/// What changes a child's files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Worker {
    /// A command for the shell.
    Command(String),
    /// A coding agent.
    Agent(Agent),
    /// The model that has the role `implement`, with the built-in tools.
    Model,
}

/// How a child is worked on and judged. It is the payload of the child's task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub(crate) worker: Worker,
    /// The model that does the work, if that is not the one with the role `implement`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    pub(crate) max_usd: Option<Usd>,
    pub(crate) allow_empty: bool,
    /// Whether it must pass all of the task's checks.
    pub(crate) is_only_child: bool,
    /// Whether a model made it up, checks and all.
    pub(crate) is_planned: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) item: Option<Item>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) earlier: Option<Earlier>,
}

/// The item of a backlog that a child works on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Item {
    /// It changes when the item's text does.
    pub key: String,
    /// Its number on the forge, if it is an issue.
    pub issue: Option<u64>,
}

/// A child's work in an earlier run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Earlier {
    pub(crate) run: Name,
    /// Its latest attempt there, if it made one.
    pub(crate) attempt: Option<Payload>,
    /// All that it has cost before this run.
    pub(crate) spend: Spend,
    pub(crate) sequel: Sequel,
}

/// What becomes of earlier work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sequel {
    /// It stays as it is, with what its gates noted.
    Keep(Vec<Finding>),
    /// A worker goes on from it, with this note.
    Redo(String),
}

impl Terms {
    /// What changes the files.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// The model that does the work, if that is not the one with the role `implement`.
    #[doc(hidden)]
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// What one attempt of a command or an agent reserves, or is held to if the agent is metered.
    pub fn max_usd(&self) -> Option<Usd> {
        self.max_usd
    }

    /// The item of a backlog that the child works on.
    #[doc(hidden)]
    pub fn item(&self) -> Option<&Item> {
        self.item.as_ref()
    }

    /// What the child has cost in earlier runs.
    #[doc(hidden)]
    pub fn earlier_spend(&self) -> Spend {
        self.earlier.as_ref().map(|earlier| earlier.spend).unwrap_or_default()
    }

    /// What a person wants changed in the child's earlier work.
    pub(crate) fn note(&self) -> Option<&str> {
        let Sequel::Redo(note) = &self.earlier.as_ref()?.sequel else { return None };
        Some(note.as_str()).filter(|note| !note.is_empty())
    }
}

impl Part {
    /// Fails if the goal is blank.
    pub fn new(id: Name, goal: impl Into<String>) -> Result<Self> {
        let task = Task::new(id.as_str(), check_goal(goal.into())?)?;
        Ok(Self {
            task,
            worker: None,
            allow_empty: false,
            max_usd: None,
            item: None,
            earlier: None,
        })
    }

    /// All of a task, as its only child, `work`. Fails if the goal is blank.
    pub fn whole(goal: impl Into<String>) -> Result<Self> {
        Self::new("work".parse()?, goal)
    }

    /// Has a command do the work. It goes to the shell in the child's checkout. Fails if it is blank.
    pub fn with_command(self, command: impl Into<String>) -> Result<Self> {
        Ok(Self { worker: Some(Worker::Command(check_command(command.into())?)), ..self })
    }

    /// Has an agent do the work.
    pub fn with_agent(self, agent: Agent) -> Self {
        Self { worker: Some(Worker::Agent(agent)), ..self }
    }

    /// Adds a check that this child must pass. Fails if it is blank.
    pub fn with_check(self, command: impl Into<String>) -> Result<Self> {
        Ok(Self { task: self.task.with_check(check(command.into())?), ..self })
    }

    /// Starts this child from the work of another.
    pub fn with_after(self, sibling: &Name) -> Result<Self> {
        Ok(Self { task: self.task.with_after(sibling.as_str())?, ..self })
    }

    /// Says whether changing nothing can be success. By default it cannot.
    pub fn with_allow_empty(self, allow_empty: bool) -> Self {
        Self { allow_empty, ..self }
    }

    /// Says what one attempt of a command or an agent may cost. A metered agent is held to that.
    /// Otherwise that much is reserved, and is charged if no cost is reported.
    pub fn with_max_usd(self, max: Usd) -> Self {
        Self { max_usd: Some(max), ..self }
    }

    /// Limits all of this child's attempts together.
    pub fn with_budget(self, budget: impl Into<Budget>) -> Self {
        Self { task: self.task.with_budget(budget), ..self }
    }

    /// Says that it is an item of a backlog, which an earlier run may have begun.
    #[doc(hidden)]
    pub fn with_item(self, item: Item, earlier: Option<Earlier>) -> Self {
        Self { item: Some(item), earlier, ..self }
    }

    /// Has the worker of another part do the work, if that has one of its own.
    #[doc(hidden)]
    pub fn with_worker_of(self, other: &Self) -> Self {
        Self { worker: other.worker.clone(), max_usd: other.max_usd, ..self }
    }

    /// The task, without its parent and its payload.
    pub fn task(&self) -> &Task {
        &self.task
    }
}

/// Copies the task `like` as a child of `parent`, with `terms` as its payload.
pub(crate) fn adopt(parent: &Task, like: &Task, terms: &Terms) -> Result<Task> {
    adopt_after(parent, like, terms, |_| true)
}

/// Like `adopt`, but where it comes after only those of its siblings that are kept.
pub(crate) fn adopt_after(
    parent: &Task,
    like: &Task,
    terms: &Terms,
    is_kept: impl Fn(&str) -> bool,
) -> Result<Task> {
    let mut task = parent.child(like.id(), like.goal())?.with_budget(like.budget());
    task = like.after().filter(|sibling| is_kept(sibling)).try_fold(task, Task::with_after)?;
    task = like.checks().iter().cloned().fold(task, Task::with_check);
    Ok(task.with_payload(terms)?)
}

pub(crate) fn check(command: String) -> Result<Check> {
    let command = check_command(command)?;
    Ok(Check::new(command.clone(), command)?)
}

pub(crate) fn check_goal(goal: String) -> Result<String> {
    if goal.trim().is_empty() {
        return Err(Error::invalid("a goal must not be blank; say what is to be done"));
    }
    Ok(goal)
}

pub(crate) fn check_command(command: String) -> Result<String> {
    if command.trim().is_empty() {
        return Err(Error::invalid("a command is blank; fill it in"));
    }
    if command.contains('\0') || command.len() > MAX_COMMAND_BYTES {
        return Err(Error::invalid(
            "a command holds a NUL or is over 100,000 bytes; put it in a script",
        ));
    }
    Ok(command)
}
