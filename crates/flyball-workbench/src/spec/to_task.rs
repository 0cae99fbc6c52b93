//! Turning an assignment into a run's input, in which every child has a worker and a bound.

use flyball_contracts::{BudgetMode, Task, Usd};

use super::assignment::Assignment;
use super::order::{Frame, Order};
use super::part::{Part, Terms, Worker, adopt};
use super::staff::{Role, Successor};
use crate::agent::Agent;
use crate::git::{Author, Oid};
use crate::name::Name;
use crate::sandbox::{Confined, Environment};
use crate::{Error, Result};

/// How many children to leave room for, before a plan says.
const LIKELY_CHILDREN: u64 = 3;

impl Assignment {
    /// Decides which of its agents are metered. `is_set` says whether a variable may hold a key when they run.
    pub(crate) fn with_metering_decided(mut self, is_set: impl Fn(&str) -> bool) -> Self {
        let decided =
            |agent: &Agent| agent.clone().with_metering_decided(&self.rules.pass_env, &is_set);
        self.staff.agents_mut().for_each(|agent| *agent = decided(agent));
        for part in &mut self.parts {
            if let Some(Worker::Agent(agent)) = &mut part.worker {
                *agent = decided(agent);
            }
        }
        self
    }

    pub(crate) fn task(
        &self,
        run: &Name,
        (base, base_branch): (Oid, Option<String>),
        author: Option<Author>,
        environment: &Environment,
    ) -> Result<Task> {
        let root = Task::new(run.as_str(), &self.goal)?
            .with_budget(self.budget)
            .with_authority(self.authority);
        let whole = Part::whole(&self.goal)?;
        let is_left_to_plan = self.parts.is_empty() && self.staff.has(Role::Plan);
        let parts = if self.parts.is_empty() { std::slice::from_ref(&whole) } else { &self.parts };

        let is_agents = |part: &&Part| matches!(self.worker_of(part), Ok(Worker::Agent(_)));
        // Of a backlog, only as many items are taken as the money allows.
        let is_open_ended = is_left_to_plan || parts.iter().any(|part| part.item.is_some());
        let sharing = if is_open_ended {
            LIKELY_CHILDREN
        } else {
            parts.iter().filter(is_agents).count() as u64
        };
        let mut children = Vec::new();
        // A fork may add specialists, so a staff that could write code counts.
        let mut runs_model_code = self.staff.can_implement()
            || self.staff.escalation.iter().any(|it| !matches!(it, Successor::Command(_)));
        for part in parts {
            // An item is judged alike whether or not others happen to be left.
            let is_only_child = parts.len() == 1 && part.item.is_none();
            let terms = Terms { is_only_child, ..self.terms_of(part, sharing)? };
            runs_model_code |= !matches!(terms.worker, Worker::Command(_));
            children.extend((!is_left_to_plan).then_some(adopt(&root, part.task(), &terms)?));
        }
        flyball_engine::task_order(&children)?;

        let mut rules = self.rules.clone();
        let confined = match runs_model_code {
            true => Confined::by(environment.bubblewrap().as_ref(), rules.confinement.as_ref()),
            false => Confined::NotNeeded,
        };
        rules.confinement.take_if(|_| confined == Confined::NotNeeded);
        let terms = self.terms_of(&whole, sharing).ok();
        let all_children = if is_open_ended { LIKELY_CHILDREN } else { parts.len() as u64 };
        let escalation = self.staff.escalation.iter().map(|successor| {
            let (worker, model) = match successor {
                Successor::Model(name) => (Worker::Model, Some(name.clone())),
                Successor::Agent(agent) => (Worker::Agent(agent.clone()), None),
                Successor::Command(command) => (Worker::Command(command.clone()), None),
            };
            let mut part = whole.clone();
            (part.worker, part.max_usd) = (Some(worker), self.max_usd);
            Ok(Terms { model, ..self.terms_of(&part, all_children)? })
        });
        let (staff, escalation) = (self.staff.clone(), escalation.collect::<Result<_>>()?);
        let frame = Frame {
            base,
            base_branch,
            lineage: None,
            author,
            rules,
            staff,
            confined,
            terms,
            escalation,
        };
        let order = Order { frame, children, attachment: self.attachment.clone() };
        let root = self.checks.iter().cloned().fold(root, Task::with_check);
        Ok(root.with_payload(&order)?)
    }

    fn worker_of(&self, part: &Part) -> Result<Worker> {
        let agent = || self.staff.agent().cloned().map(Worker::Agent);
        let model = self.staff.has(Role::Implement).then_some(Worker::Model);
        part.worker.clone().or_else(agent).or(model).ok_or_else(|| {
            Error::invalid(format!(
                "nothing would do the work of `{}`; give it a command, an agent or a model: --run, --agent or --model",
                part.task().id()
            ))
        })
    }

    /// `sharing` is the number of children whose agents share the budget.
    fn terms_of(&self, part: &Part, sharing: u64) -> Result<Terms> {
        let worker = self.worker_of(part)?;
        // Half of a child's fair part, so that there is room for a second attempt.
        let share = || {
            let fair = |limit: Option<Usd>| limit.map(|usd| usd.as_nanos() / sharing.max(1));
            let own = [fair(self.budget.usd()), part.task().budget().usd().map(Usd::as_nanos)];
            let own = own.into_iter().filter(|_| self.budget.mode() == BudgetMode::Enforce);
            let share = own.chain([fair(self.pool_limit)]).flatten().min()? / 2;
            // Whole hundredths of a cent are easier to read.
            Some(Usd::nanos(if share < 100_000 { share.max(1) } else { share - share % 100_000 }))
        };
        let max_usd = match &worker {
            Worker::Command(_) => part.max_usd,
            Worker::Agent(agent) if agent.is_metered() => part.max_usd.or(self.max_usd),
            Worker::Agent(agent) if !agent.is_on_subscription() => {
                part.max_usd.or(self.max_usd).or_else(share)
            }
            _ => None,
        };
        let allow_empty = part.allow_empty;
        Ok(Terms {
            worker,
            model: None,
            max_usd,
            allow_empty,
            is_only_child: false,
            is_planned: false,
            item: part.item.clone(),
            earlier: part.earlier.clone(),
        })
    }
}
