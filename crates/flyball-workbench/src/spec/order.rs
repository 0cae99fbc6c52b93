//! An assignment as a run stores it, with a worker for every child.

use std::path::Path;

use flyball_contracts::{Authority, Playbook, Task};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::part::{Terms, Worker, adopt};
use super::rules::Rules;
use super::staff::Staff;
use crate::Result;
use crate::agent::Agent;
use crate::git::Oid;
use crate::name::Name;
use crate::sandbox::Confined;

/// The payload of the task that `frame` returns: all that a child needs to know of the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Frame {
    pub(crate) base: Oid,
    pub(crate) rules: Rules,
    pub(crate) staff: Staff,
    pub(crate) confined: Confined,
    /// The terms of children that are not listed, or `None` if the staff cannot implement.
    pub(crate) terms: Option<Terms>,
    /// Who makes a child's second attempt, its third, and so on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) escalation: Vec<Terms>,
}

impl Frame {
    pub(crate) fn has_shell(&self) -> bool {
        self.rules.shell.unwrap_or(self.confined.is_isolated())
    }

    /// A child's terms for an attempt, which is counted from 1.
    pub(crate) fn terms_at(&self, attempt: u32, own: Terms) -> Terms {
        match self.escalation.iter().take(attempt.saturating_sub(1) as usize).next_back() {
            Some(Terms { worker, model, max_usd, .. }) => {
                Terms { worker: worker.clone(), model: model.clone(), max_usd: *max_usd, ..own }
            }
            None => own,
        }
    }
}

/// What a run has been told to do. It is the payload of the run's task.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[doc(alias = "RunSpec")]
pub struct Order {
    pub(crate) frame: Frame,
    /// The listed children. It is empty if a plan is to make them.
    pub(crate) children: Vec<Task>,
    pub(super) attachment: Value,
}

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

    /// The terms of a child's second attempt, its third, and so on, where another worker takes over.
    #[doc(hidden)]
    pub fn escalation(&self) -> &[Terms] {
        &self.frame.escalation
    }

    /// Whether the built-in implementer has a shell, if it may work on any child.
    #[doc(hidden)]
    pub fn has_shell(&self) -> Option<bool> {
        self.all_terms().any(|it| it.worker == Worker::Model).then(|| self.frame.has_shell())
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

    /// What was [attached](crate::Assignment::with_attachment), or `null`.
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

    /// Whether any child, a specialist included, may have an agent behind the meter.
    #[doc(hidden)]
    pub fn has_metered_agent(&self) -> bool {
        self.agents().chain(self.staff().agent().cloned()).any(|agent| agent.is_metered())
    }

    /// The terms of the listed or the planned children, and of those who may take them over.
    #[doc(hidden)]
    pub fn all_terms(&self) -> impl Iterator<Item = Terms> {
        let others = self.planned().into_iter().chain(self.escalation()).cloned();
        self.children().map(|(_, terms)| terms).chain(others)
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = Agent> {
        self.all_terms().filter_map(|terms| match terms.worker {
            Worker::Agent(agent) => Some(agent),
            _ => None,
        })
    }
}
