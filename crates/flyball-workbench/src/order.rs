//! An assignment as a run stores it, with a worker for every child.

use std::path::{Path, PathBuf};
use std::time::Duration;

use flyball_contracts::{Authority, BudgetMode, Playbook, Task, Usd};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::git::Oid;
use crate::part::adopt;
use crate::{
    Agent, Assignment, Confined, Confinement, Error, Name, Part, Result, Role, Staff, Terms, Worker,
};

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
    pub(crate) max_turns: u32,
    pub(crate) playbook: Playbook,
    pub(crate) confinement: Option<Confinement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workdir: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) patience: Option<Duration>,
}

/// The payload of the task that `frame` returns: all that a child needs to know of the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Frame {
    pub(crate) base: Oid,
    pub(crate) rules: Rules,
    pub(crate) staff: Staff,
    pub(crate) confined: Confined,
    /// For the children that are not listed, if the staff can work on any.
    pub(crate) terms: Option<Terms>,
}

/// What a run has been told to do. It is the payload of the run's task.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    pub(crate) frame: Frame,
    /// None if they are left to the plan.
    pub(crate) children: Vec<Task>,
    attachment: Value,
}

/// How many children to leave room for, before a plan says.
const LIKELY_CHILDREN: u64 = 3;

impl Order {
    /// Fails if the task was not made by [`Workbench::task`](crate::Workbench::task).
    pub fn of(task: &Task) -> Result<Self> {
        Ok(task.payload()?)
    }

    /// The commit that the run starts from.
    pub fn base(&self) -> &str {
        &self.frame.base
    }

    /// Who works on it.
    pub fn staff(&self) -> &Staff {
        &self.frame.staff
    }

    /// The children that are known before the plan, each with its terms.
    pub fn children(&self) -> impl Iterator<Item = (&Task, Terms)> {
        self.children.iter().filter_map(|child| Some((child, child.payload().ok()?)))
    }

    /// The terms of children that are not listed, such as specialists, if the staff can work on any.
    #[doc(hidden)]
    pub fn staff_terms(&self) -> Option<&Terms> {
        self.frame.terms.as_ref()
    }

    /// The terms of the children that a plan will make, if it is to make them.
    #[doc(hidden)]
    pub fn planned(&self) -> Option<&Terms> {
        self.staff_terms().filter(|_| self.children.is_empty())
    }

    /// The commands that prepare a checkout.
    pub fn setup(&self) -> &[String] {
        &self.frame.rules.setup
    }

    /// The folder in which commands start, from the top of the repository, unless it is the top.
    pub fn workdir(&self) -> Option<&Path> {
        self.frame.rules.workdir.as_deref()
    }

    /// The variables that its commands are given, beyond the minimal ones.
    #[doc(hidden)]
    pub fn passed_variables(&self) -> &[String] {
        &self.frame.rules.pass_env
    }

    /// The patterns of the paths that no child may change.
    pub fn protected(&self) -> &[String] {
        &self.frame.rules.protect
    }

    /// The playbook that it works by.
    pub fn playbook(&self) -> &Playbook {
        &self.frame.rules.playbook
    }

    /// How far its commands were confined on the system where it began.
    pub fn confined(&self) -> Confined {
        self.frame.confined
    }

    /// What was [attached](Assignment::with_attachment), or `null`.
    pub fn attachment(&self) -> &Value {
        &self.attachment
    }

    /// The same task from the same commit, as the input of another run that works by `playbook` and
    /// makes no branch. Fails if `task` was not made by a workbench.
    #[doc(hidden)]
    pub fn rehearsal(task: &Task, run: &Name, playbook: Playbook) -> Result<Task> {
        let mut order = Self::of(task)?;
        order.frame.rules.playbook = playbook;
        let root = Task::new(run.as_str(), task.goal())?.with_budget(task.budget());
        let root = task
            .checks()
            .iter()
            .cloned()
            .fold(root.with_authority(Authority::Observe), Task::with_check);
        for child in &mut order.children {
            *child = adopt(&root, child, &child.payload()?)?;
        }
        Ok(root.with_payload(&order)?)
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = Agent> {
        let terms = self.children().map(|(_, terms)| terms).chain(self.planned().cloned());
        terms.filter_map(|terms| match terms.worker {
            Worker::Agent(agent) => Some(agent),
            _ => None,
        })
    }
}

impl Assignment {
    pub(crate) fn task(&self, run: &Name, base: Oid) -> Result<Task> {
        let root = Task::new(run.as_str(), &self.goal)?
            .with_budget(self.budget)
            .with_authority(self.authority);
        let whole = Part::whole(&self.goal)?;
        let is_left_to_plan = self.parts.is_empty() && self.staff.has(Role::Plan);
        let parts = if self.parts.is_empty() { std::slice::from_ref(&whole) } else { &self.parts };

        let is_agents = |part: &&Part| matches!(self.worker_of(part), Ok(Worker::Agent(_)));
        let sharing = if is_left_to_plan {
            LIKELY_CHILDREN
        } else {
            parts.iter().filter(is_agents).count() as u64
        };
        let mut children = Vec::new();
        // A fork may add specialists, so a staff that could write code counts.
        let mut runs_model_code = self.staff.can_implement();
        for part in parts {
            let terms = Terms { is_only_child: parts.len() == 1, ..self.terms_of(part, sharing)? };
            runs_model_code |= !matches!(terms.worker, Worker::Command(_));
            children.extend((!is_left_to_plan).then_some(adopt(&root, part.task(), &terms)?));
        }
        flyball_engine::task_order(&children)?;

        let mut rules = self.rules.clone();
        let confined = match runs_model_code {
            true => Confined::on_this_system(rules.confinement.as_ref()),
            false => Confined::NotNeeded,
        };
        rules.confinement.take_if(|_| confined == Confined::NotNeeded);
        let terms = self.terms_of(&whole, sharing).ok();
        let frame = Frame { base, rules, staff: self.staff.clone(), confined, terms };
        let order = Order { frame, children, attachment: self.attachment.clone() };
        let root = self.checks.iter().cloned().fold(root, Task::with_check);
        Ok(root.with_payload(&order)?)
    }

    fn worker_of(&self, part: &Part) -> Result<Worker> {
        let agent = || self.staff.agent().cloned().map(Worker::Agent);
        let model = self.staff.has(Role::Implement).then_some(Worker::Model);
        part.worker.clone().or_else(agent).or(model).ok_or_else(|| {
            Error::invalid(format!(
                "nothing would do the work of `{}`; give it a command, an agent or a model",
                part.task().id()
            ))
        })
    }

    /// `sharing` is the number of children whose agents share the budget.
    fn terms_of(&self, part: &Part, sharing: u64) -> Result<Terms> {
        let worker = self.worker_of(part)?;
        // Half of a child's fair part, so that there is room for a second attempt.
        let share = || {
            let fair = self.budget.usd().map(|usd| usd.as_nanos() / sharing.max(1));
            let limit = fair.into_iter().chain(part.task().budget().usd().map(Usd::as_nanos)).min();
            let share = limit.filter(|_| self.budget.mode() == BudgetMode::Enforce)? / 2;
            // Whole hundredths of a cent are easier to read.
            Some(Usd::nanos(if share < 100_000 { share.max(1) } else { share - share % 100_000 }))
        };
        let max_usd = match &worker {
            Worker::Command(_) => part.max_usd,
            Worker::Agent(agent) if !agent.is_on_subscription() => {
                part.max_usd.or(self.max_usd).or_else(share)
            }
            _ => None,
        };
        let allow_empty = part.allow_empty;
        Ok(Terms { worker, max_usd, allow_empty, is_only_child: false, is_planned: false })
    }
}
