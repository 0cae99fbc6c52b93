use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use flyball_contracts::{Authority, Budget, Check, Playbook, Usd};
use serde_json::Value;

use super::part::{Part, check, check_command, check_goal};
use super::protect;
use super::rules::Rules;
use super::staff::Staff;
use crate::sandbox::Confinement;
use crate::{Error, Result};

/// What a run is to do in a repository, and how that is checked.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub(crate) goal: String,
    pub(crate) checks: Vec<Check>,
    pub(crate) budget: Budget,
    pub(crate) authority: Authority,
    pub(crate) rules: Rules,
    pub(crate) parts: Vec<Part>,
    pub(crate) staff: Staff,
    pub(crate) max_usd: Option<Usd>,
    pub(crate) attachment: Value,
    pub(super) pool_limit: Option<Usd>,
    pub(crate) base: String,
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
            max_turns: 100,
            playbook: Playbook::default(),
            confinement: Some(Confinement::new()),
            workdir: None,
            patience: None,
            shell: None,
            case: None,
        };
        let (budget, authority, parts, staff, max_usd, attachment) = Default::default();
        Ok(Self {
            goal,
            checks,
            budget,
            authority,
            rules,
            parts,
            staff,
            max_usd,
            attachment,
            pool_limit: None,
            base: "HEAD".to_owned(),
        })
    }

    /// Adds a child. With none, a model splits the task, or else it is one child, `work`.
    pub fn with_part(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    /// Starts from a branch, a tag or a commit, and not from the current commit.
    pub fn with_base(self, revision: impl Into<String>) -> Self {
        Self { base: revision.into(), ..self }
    }

    /// The revision that it starts from.
    #[doc(hidden)]
    pub fn base(&self) -> &str {
        &self.base
    }

    /// Replaces the goal. Fails if it is blank.
    pub fn with_goal(self, goal: impl Into<String>) -> Result<Self> {
        Ok(Self { goal: check_goal(goal.into())?, ..self })
    }

    /// Says who works on it.
    pub fn with_staff(self, staff: Staff) -> Self {
        Self { staff, ..self }
    }

    /// Says what one attempt of an agent may cost, where its part does not say. A metered agent has no
    /// default. Any other's is half of the budget, divided among the children that agents work on.
    pub fn with_max_usd(self, max: Usd) -> Self {
        Self { max_usd: Some(max), ..self }
    }

    /// Tells it the smallest limit among the run's pools, which an agent's attempt must fit too.
    #[doc(hidden)]
    pub fn with_pool_limit(self, limit: Option<Usd>) -> Self {
        Self { pool_limit: limit, ..self }
    }

    /// Sets how often a model is asked in one attempt. The default is 100.
    pub fn with_max_turns(mut self, turns: u32) -> Self {
        self.rules.max_turns = turns;
        self
    }

    /// Says whether the built-in implementer has a shell. By default it has one only where its commands
    /// are [isolated](crate::Confined::Isolated).
    pub fn with_shell(mut self, has_shell: bool) -> Self {
        self.rules.shell = Some(has_shell);
        self
    }

    /// Sets what commands may do in a run where a model or an agent writes code. With `None` they
    /// have the user's rights.
    pub fn with_confinement(mut self, confinement: Option<Confinement>) -> Self {
        self.rules.confinement = confinement;
        self
    }

    /// Stores data of your own with the run, such as how to reach its models again.
    pub fn with_attachment(self, attachment: Value) -> Self {
        Self { attachment, ..self }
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
    /// pattern is malformed, or if there are 1,000 already.
    pub fn with_protect(mut self, pattern: impl Into<String>) -> Result<Self> {
        if self.rules.protect.len() >= protect::MAX_PATTERNS {
            return Err(protect::too_much("there are over 1,000 protected patterns"));
        }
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

    /// Brings an ignored file or folder into every checkout. Fails unless the path is inside the
    /// repository.
    pub fn with_copy(mut self, file: impl Into<PathBuf>) -> Result<Self> {
        let file = file.into();
        let path = from_the_top(&file).filter(|path| !path.as_os_str().is_empty());
        self.rules.copy.push(path.ok_or_else(|| {
            Error::invalid(format!(
                "cannot copy {file:?}; name a file by its path from the top of the repository"
            ))
        })?);
        Ok(self)
    }

    /// Has setup, workers and checks start in a folder, and not at the top. Other paths, such as the
    /// protected ones, still start at the top. Fails unless the path is inside the repository.
    pub fn with_workdir(mut self, folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        let path = from_the_top(&folder).ok_or_else(|| {
            Error::invalid(format!(
                "cannot work in {folder:?}; name a folder by its path from the top of the repository"
            ))
        })?;
        self.rules.workdir = Some(path).filter(|path| !path.as_os_str().is_empty());
        Ok(self)
    }

    /// Sets how long a call waits for a model's outage or rate limit to end. The default is
    /// [the engine's](flyball_engine::Call::patience).
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.rules.patience = Some(patience);
        self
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

    /// Sets the playbook, whose guidance for a node goes to its model or worker.
    pub fn with_playbook(mut self, playbook: Playbook) -> Self {
        self.rules.playbook = playbook;
        self
    }

    /// The run's budget.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// The files that are brought into every checkout.
    pub(crate) fn copies(&self) -> &[PathBuf] {
        &self.rules.copy
    }
}

/// The path with no `.` in it, if it stays among the repository's files.
fn from_the_top(path: &Path) -> Option<PathBuf> {
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
    path.components().all(is_plain).then_some(path)
}
