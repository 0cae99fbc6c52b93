use flyball_contracts::{Budget, Check, Task, Usd};
use serde::{Deserialize, Serialize};

use crate::shell::check_command;
use crate::{Error, Name, Result};

/// One child of an [`Assignment`](crate::Assignment): a goal, and the command that works on it.
#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    task: Task,
    worker: Worker,
}

/// The payload of a child's task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Worker {
    pub(crate) run: String,
    pub(crate) allow_empty: bool,
    pub(crate) max_usd: Option<Usd>,
}

impl Part {
    /// `command` goes to the shell in the child's checkout. Fails if it or the goal is blank.
    pub fn new(id: Name, goal: impl Into<String>, command: impl Into<String>) -> Result<Self> {
        let worker =
            Worker { run: check_command(command.into())?, allow_empty: false, max_usd: None };
        Ok(Self { task: Task::new(id.as_str(), check_goal(goal.into())?)?, worker })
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
        Self { worker: Worker { allow_empty, ..self.worker }, ..self }
    }

    /// Says what one attempt may cost. That much is reserved, and is charged if the command reports
    /// no cost.
    pub fn with_max_usd(self, max: Usd) -> Self {
        Self { worker: Worker { max_usd: Some(max), ..self.worker }, ..self }
    }

    /// Limits all of this child's attempts together.
    pub fn with_budget(self, budget: impl Into<Budget>) -> Self {
        Self { task: self.task.with_budget(budget), ..self }
    }

    /// The task, without its parent and its payload.
    pub fn task(&self) -> &Task {
        &self.task
    }

    pub(crate) fn can_spend(&self) -> bool {
        self.worker.max_usd.is_some_and(|max| max > Usd::ZERO)
    }

    pub(crate) fn task_under(&self, parent: &Task) -> Result<Task> {
        let mut task =
            parent.child(self.task.id(), self.task.goal())?.with_budget(self.task.budget());
        task = self.task.after().try_fold(task, Task::with_after)?;
        task = self.task.checks().iter().cloned().fold(task, Task::with_check);
        Ok(task.with_payload(&self.worker)?)
    }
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
