use std::path::{Component, PathBuf};
use std::time::Duration;

use flyball_contracts::{Authority, Budget, Check, Playbook, Task};
use serde::{Deserialize, Serialize};

use crate::git::Oid;
use crate::part::{check, check_goal};
use crate::shell::check_command;
use crate::{Error, Name, Part, Result, protect};

/// What a run is to do in a repository, and how that is checked.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    goal: String,
    checks: Vec<Check>,
    budget: Budget,
    authority: Authority,
    rules: Rules,
    parts: Vec<Part>,
}

/// How commands are run and changes are judged. A run stores these, so no child can alter them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rules {
    pub(crate) protect: Vec<String>,
    pub(crate) setup: Vec<String>,
    pub(crate) copy: Vec<PathBuf>,
    pub(crate) pass_env: Vec<String>,
    pub(crate) command_limit: Duration,
    pub(crate) reruns: u32,
    pub(crate) max_diff_lines: u64,
    pub(crate) playbook: Playbook,
}

/// The payload of the task that `frame` returns: all that a child needs to know of the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Frame {
    pub(crate) base: Oid,
    pub(crate) rules: Rules,
    pub(crate) is_only_child: bool,
}

/// The payload of the run's task.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Order {
    pub(crate) frame: Frame,
    pub(crate) children: Vec<Task>,
}

impl Assignment {
    /// `checks` are commands that must pass on the merged result. Fails if there is none, or if the
    /// goal or a check is blank.
    pub fn new(
        goal: impl Into<String>,
        checks: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let goal = check_goal(goal.into())?;
        let checks =
            checks.into_iter().map(|command| check(command.into())).collect::<Result<Vec<_>>>()?;
        if checks.is_empty() {
            return Err(Error::invalid(
                "a task needs a check, such as `cargo test`, to say when it is done",
            ));
        }
        let rules = Rules {
            protect: Vec::new(),
            setup: Vec::new(),
            copy: Vec::new(),
            pass_env: Vec::new(),
            command_limit: Duration::from_secs(20 * 60),
            reruns: 0,
            max_diff_lines: 2000,
            playbook: Playbook::default(),
        };
        let (budget, authority, parts) = Default::default();
        Ok(Self { goal, checks, budget, authority, rules, parts })
    }

    /// Adds a child.
    pub fn with_part(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    /// Sets the run's budget.
    pub fn with_budget(self, budget: impl Into<Budget>) -> Self {
        Self { budget: budget.into(), ..self }
    }

    /// Sets the most that the run may do. Below [`Authority::Suggest`] it makes no branch.
    pub fn with_authority(self, authority: Authority) -> Self {
        Self { authority, ..self }
    }

    /// Fails a child that changes a path that matches, as it would in `.gitignore`. Fails if the
    /// pattern is malformed.
    pub fn with_protect(mut self, pattern: impl Into<String>) -> Result<Self> {
        let pattern = [pattern.into()];
        protect::matcher(&pattern)?;
        self.rules.protect.extend(pattern);
        Ok(self)
    }

    /// Adds a command that prepares a checkout. Fails if it is blank.
    pub fn with_setup(mut self, command: impl Into<String>) -> Result<Self> {
        self.rules.setup.push(check_command(command.into())?);
        Ok(self)
    }

    /// Brings an ignored file into every checkout. Fails unless the path is inside the repository.
    pub fn with_copy(mut self, file: impl Into<PathBuf>) -> Result<Self> {
        let file = file.into();
        let path: PathBuf = file.components().filter(|part| *part != Component::CurDir).collect();
        let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
        if path.as_os_str().is_empty() || !path.components().all(is_plain) {
            return Err(Error::invalid(format!(
                "cannot copy {file:?}; name a file by its path from the top of the repository"
            )));
        }
        self.rules.copy.push(path);
        Ok(self)
    }

    /// Passes a variable to commands, and masks its value in their stored output. Fails unless it
    /// is a plain name.
    pub fn with_pass_env(mut self, name: impl Into<String>) -> Result<Self> {
        let name = name.into();
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(Error::invalid("give only a variable's name, such as `DATABASE_URL`"));
        }
        self.rules.pass_env.push(name);
        Ok(self)
    }

    /// Sets the time limit of one command. The default is 20 minutes.
    pub fn with_command_limit(mut self, limit: Duration) -> Self {
        self.rules.command_limit = limit;
        self
    }

    /// Sets how often a failed check is repeated before it counts. The default is 0.
    pub fn with_reruns(mut self, reruns: u32) -> Self {
        self.rules.reruns = reruns;
        self
    }

    /// Sets the size of a child's diff above which parsimony objects. The default is 2,000 lines.
    pub fn with_max_diff_lines(mut self, lines: u64) -> Self {
        self.rules.max_diff_lines = lines;
        self
    }

    /// Sets the playbook, whose guidance for `implement` every worker receives.
    pub fn with_playbook(mut self, playbook: Playbook) -> Self {
        self.rules.playbook = playbook;
        self
    }

    /// The run's budget.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Whether an attempt at some child can cost money.
    pub fn can_spend(&self) -> bool {
        self.parts.iter().any(Part::can_spend)
    }

    /// The files that are brought into every checkout.
    pub(crate) fn copies(&self) -> &[PathBuf] {
        &self.rules.copy
    }

    pub(crate) fn task(&self, run: &Name, base: Oid) -> Result<Task> {
        if self.parts.is_empty() {
            return Err(Error::invalid("the assignment has no part, so nothing would do the work"));
        }
        let root = Task::new(run.as_str(), &self.goal)?
            .with_budget(self.budget)
            .with_authority(self.authority);
        let children =
            self.parts.iter().map(|part| part.task_under(&root)).collect::<Result<Vec<_>>>()?;
        flyball_engine::task_order(&children)?;
        let frame = Frame { base, rules: self.rules.clone(), is_only_child: children.len() == 1 };
        let root = self.checks.iter().cloned().fold(root, Task::with_check);
        Ok(root.with_payload(&Order { frame, children })?)
    }
}
