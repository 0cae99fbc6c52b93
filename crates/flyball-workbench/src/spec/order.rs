//! An assignment as a run stores it, with a worker for every child.

use std::collections::BTreeSet;
use std::path::Path;

use flyball_contracts::{Authority, Playbook, Task, Timestamp, Usd};
use flyball_support::bubblewrap::Bubblewrap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::part::{Terms, Worker, adopt};
use super::rules::Rules;
use super::staff::Staff;
use crate::agent::Agent;
use crate::git::{Author, Oid};
use crate::name::Name;
use crate::sandbox::{Confined, Environment};
use crate::{Error, Result};

/// The payload of the task that `frame` returns: all that a child needs to know of the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Frame {
    pub(crate) base: Oid,
    /// The branch that `base` was the tip of, such as `main` or `origin/main`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) base_branch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lineage: Option<Lineage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) author: Option<Author>,
    pub(crate) rules: Rules,
    pub(crate) staff: Staff,
    pub(crate) confined: Confined,
    /// The terms of children that are not listed, or `None` if the staff cannot implement.
    pub(crate) terms: Option<Terms>,
    /// Who takes a child over once its gates have sent it back, then twice, and so on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) escalation: Vec<Terms>,
}

/// The runs that a revision comes from, and what they have settled.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Lineage {
    /// The first run, then each revision up to the one that this revises.
    pub runs: Vec<Name>,
    /// When the first was created.
    pub began: Timestamp,
    /// The children that a person has dropped.
    pub dropped: BTreeSet<String>,
    /// The ids of the review comments that have been given to a worker.
    pub comments: BTreeSet<String>,
}

impl Frame {
    /// What isolates the run's commands. A run keeps the means that its baseline was measured with, so
    /// this fails on a system that lacks them.
    pub(crate) fn bubblewrap(&self, environment: &Environment) -> Result<Option<Bubblewrap>> {
        // A case hides its answer even from commands that are not confined.
        let is_wanted =
            self.confined.is_isolated() || (self.rules.case.is_some() && !self.confined.holds());
        let bubblewrap = is_wanted.then(|| environment.bubblewrap()).flatten();
        if self.confined.is_isolated() && bubblewrap.is_none() {
            return Err(Error::system(
                "the run began isolated, and `bwrap` does not work here; install bubblewrap, and resume",
            ));
        }
        if self.confined.holds()
            && !Confined::by(bubblewrap.as_ref(), self.rules.confinement.as_ref()).holds()
        {
            return Err(Error::system(
                "the run began confined, and this system cannot confine; resume it on one that can",
            ));
        }
        Ok(bubblewrap)
    }

    pub(crate) fn staff_terms(&self) -> Result<Terms> {
        self.terms.clone().ok_or_else(|| Error::invalid("no model or agent implements"))
    }

    /// A specialist's task has no terms of its own, so it gets the staff's, and may change nothing.
    pub(crate) fn terms_of(&self, child: &Task) -> Result<Terms> {
        match child.payload()? {
            Some(terms) => Ok(terms),
            None => Ok(Terms { allow_empty: true, ..self.staff_terms()? }),
        }
    }

    pub(crate) fn has_shell(&self) -> bool {
        self.rules.shell.unwrap_or(self.confined.is_isolated())
    }

    /// A child's terms once its gates have sent it back `level` times.
    pub(crate) fn terms_at(&self, level: u32, child: &Task) -> Result<Terms> {
        let own = self.terms_of(child)?;
        let Some(next) = self.escalation.iter().take(level as usize).next_back() else {
            return Ok(own);
        };
        // An attempt that reserved more than the child's own budget has left could never start.
        let half = child.budget().usd().map(|usd| Usd::nanos(usd.as_nanos() / 2));
        let max_usd = next.max_usd.map(|max| half.map_or(max, |half| max.min(half)));
        Ok(Terms { worker: next.worker.clone(), model: next.model.clone(), max_usd, ..own })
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

    /// The branch that it starts from, such as `main` or `origin/main`, if its base was the tip of one.
    pub fn base_branch(&self) -> Option<&str> {
        self.frame.base_branch.as_deref()
    }

    /// The runs that it comes from, if it is a revision.
    #[doc(hidden)]
    pub fn lineage(&self) -> Option<&Lineage> {
        self.frame.lineage.as_ref()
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
        let root = renamed(task, run)?.with_authority(Authority::Observe);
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

/// The same goal, checks, budget and authority, for another run.
pub(crate) fn renamed(task: &Task, run: &Name) -> Result<Task> {
    let root = Task::new(run.as_str(), task.goal())?.with_budget(task.budget());
    Ok(task.checks().iter().cloned().fold(root.with_authority(task.authority()), Task::with_check))
}
