//! What a run would do, without doing any of it.

use std::path::{Path, PathBuf};

use flyball_contracts::{Budget, BudgetMode, Spend, Task, Timestamp, Usd};
use flyball_models::Endpoint;
use flyball_workbench::{Confined, Environment, Order, Role, Terms, Worker};
use serde::Serialize;

use crate::clock::now;
use crate::config::Prepared;
use crate::{Error, Result};

/// Listed prices that are older than this get a note.
const STALE_DAYS: u64 = 90;

/// A run that has not been started.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The task's goal.
    pub goal: String,
    /// The commit that it would start from.
    pub base: String,
    /// The folder in which commands start, from the top of the repository; `None` is the top.
    pub workdir: Option<PathBuf>,
    /// The commands that prepare a checkout.
    pub setup: Vec<String>,
    /// The task's checks.
    pub checks: Vec<String>,
    /// The children. Those that a plan would make up are one entry with no id.
    pub children: Vec<ChildPreview>,
    /// How often each child may be attempted before a person is asked.
    pub max_attempts: u32,
    /// Who would make a child's second attempt, its third, and so on.
    pub escalate: Vec<String>,
    /// The model at each node that has one.
    pub models: Vec<ModelPreview>,
    /// The steps that are left out, because they have no model.
    pub skipped: Vec<String>,
    /// How far its commands would be confined.
    pub confined: Confined,
    /// Its limits.
    #[serde(serialize_with = "super::run::as_in_task_file")]
    pub budget: Budget,
    /// The pools that its calls must fit too.
    pub pools: Vec<String>,
    /// The most that it could cost, if its calls keep to their bounds; `None` if only pools limit
    /// that, or nothing does.
    pub max_usd: Option<Usd>,
    /// The variables for keys that are not set.
    pub missing_keys: std::collections::BTreeSet<String>,
    /// What to know before starting it.
    pub notes: Vec<String>,
}

/// A child that a run would have.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ChildPreview {
    /// Its id, if that is known before the plan.
    pub id: Option<String>,
    /// The command that would do the work, an agent's included; `None` for the built-in tools.
    pub command: Option<String>,
    /// What one attempt would reserve.
    pub max_usd: Option<Usd>,
    /// Whether it is an agent behind the meter. It then reserves for each request, and `max_usd` is a cap.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_metered: bool,
}

/// A model at one node.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ModelPreview {
    /// The node.
    pub node: Role,
    /// The model's name in the task.
    pub model: String,
    /// Its server.
    pub base_url: String,
    /// About what one call reserves once its prompt is as long as it may be.
    pub largest_call: Spend,
    /// When its price was known to be current, if that is a listed one.
    pub price_date: Option<Timestamp>,
}

impl Preview {
    pub(crate) fn of(task: &Task, prepared: &Prepared, environment: &Environment) -> Result<Self> {
        let (order, budget) = (Order::of(task)?, task.budget());
        let listed = order.children().map(|(child, terms)| (Some(child.id().to_owned()), terms));
        let specialists = prepared.config.specialists().map(|name| format!("{}.{name}", task.id()));
        let specialists =
            specialists.filter_map(|id| Some((Some(id), order.staff_terms()?.clone())));
        let planned = order.planned().map(|terms| (None, terms.clone()));
        let children: Vec<_> = listed.chain(planned).chain(specialists).collect();
        let has_tool_loop = children.iter().any(|(_, terms)| *terms.worker() == Worker::Model);

        let models = models(prepared, &order, has_tool_loop)?;
        let limit = budget.usd().filter(|_| budget.mode() == BudgetMode::Enforce);
        let all_terms = children.iter().map(|(_, terms)| terms).chain(order.escalation());
        let mut notes: Vec<_> = all_terms.filter_map(agent_note).collect();
        let keys = prepared.endpoints.models.values().filter_map(|endpoint| endpoint.key_env());
        let missing_keys =
            keys.filter(|key| environment.get(key).is_none()).map(str::to_owned).collect();
        if order.staff().agent().is_some()
            && children.iter().all(|(_, it)| matches!(it.worker(), Worker::Command(_)))
        {
            notes.push("the agent is not used, as every child has a `run`".to_owned());
        }
        if !order.staff().models(Role::Implement).is_empty()
            && order.escalation().is_empty()
            && children.iter().all(|(_, it)| matches!(it.worker(), Worker::Command(_)))
        {
            notes.push(
                "the model changes no file, as every child has a `run`; to have it do the work, \
                 delete that key or the [[child]]"
                    .to_owned(),
            );
        }
        if matches!(order.confined(), Confined::Off | Confined::Unavailable) {
            notes.push(format!("confined: {}", order.confined()));
        }
        notes.extend(prepared.endpoints.models.iter().flat_map(|(name, it)| model_notes(name, it)));

        let max_attempts = prepared.config.max_retries().saturating_add(1);
        let name_of = |terms: &Terms| match terms.worker() {
            Worker::Agent(agent) => agent.name().to_owned(),
            Worker::Command(command) => command.clone(),
            _ => terms.model().unwrap_or_default().to_owned(),
        };
        let escalate: Vec<_> = order.escalation().iter().map(name_of).collect();
        notes.extend(escalate.get(max_attempts as usize - 1).map(|name| {
            format!("`{name}` takes over only after a person's --retry; raise `max_retries` under [loop]")
        }));
        let by_attempts =
            children.iter().map(|(id, terms)| match (terms.worker(), terms.max_usd()) {
                (_, Some(max)) if id.is_some() => {
                    Some(Usd::nanos(max.as_nanos().saturating_mul(max_attempts.into())))
                }
                (Worker::Agent(_), _) => None,
                _ => Some(Usd::ZERO),
            });
        let is_all = prepared.endpoints.paid_model().is_none() && escalate.is_empty();
        let by_attempts = by_attempts.sum::<Option<Usd>>().filter(|_| is_all);
        let mut preview = Self {
            goal: task.goal().to_owned(),
            base: order.base().to_owned(),
            workdir: order.workdir().map(Path::to_owned),
            setup: order.setup().to_vec(),
            checks: task.checks().iter().map(|check| check.command().to_owned()).collect(),
            children: children
                .into_iter()
                .map(|(id, terms)| ChildPreview::new(id, &terms, order.confined()))
                .collect::<Result<_>>()?,
            max_attempts,
            escalate,
            models,
            skipped: prepared.graph.skipped().map(str::to_owned).collect(),
            confined: order.confined(),
            budget,
            pools: prepared.pools.clone(),
            max_usd: limit.into_iter().chain(by_attempts).min(),
            missing_keys,
            notes,
        };
        preview.note_what_exceeds(limit, "the budget");
        Ok(preview)
    }

    /// Adds a note for a call or an attempt that could never fit a limit.
    pub(crate) fn note_what_exceeds(&mut self, limit: Option<Usd>, name: &str) {
        let exceeds = |bound: Usd| limit.is_some_and(|limit| bound > limit);
        let call = self.models.iter().find(|it| exceeds(it.largest_call.usd()));
        let call = call.map(|it| (format!("a long call at {}", it.node), it.largest_call.usd()));
        let attempt =
            self.children.iter().filter(|it| !it.is_metered).filter_map(|it| it.max_usd).max();
        let attempt = attempt.filter(|max| exceeds(*max)).map(|max| ("an attempt".to_owned(), max));
        let note = |(what, bound)| format!("{what} reserves {bound}, which is more than {name}");
        self.notes.extend(call.into_iter().chain(attempt).map(note));
        self.notes.sort();
        self.notes.dedup();
    }
}

fn models(prepared: &Prepared, order: &Order, has_tool_loop: bool) -> Result<Vec<ModelPreview>> {
    // A bound needs no key, and nothing is sent.
    let is_key =
        |name: &str| prepared.endpoints.models.values().any(|it| it.key_env() == Some(name));
    let connected =
        prepared.endpoints.connect_with(|name| is_key(name).then(|| "unused".to_owned()))?;
    let mut models = Vec::new();
    for &node in Role::ALL {
        let usual = prepared.staff.models(node).iter().map(String::as_str);
        let usual = usual.filter(|_| has_tool_loop || node != Role::Implement);
        let successors = order.escalation().iter().filter_map(Terms::model);
        for name in usual.chain(successors.filter(|_| node == Role::Implement)) {
            let Some((model, endpoint)) =
                connected.get(name).zip(prepared.endpoints.models.get(name))
            else {
                continue;
            };
            let bound = node.largest_bound(model).map_err(Error::input)?;
            let cents = Usd::cents(bound.usd().as_nanos().div_ceil(Usd::cents(1).as_nanos()));
            let largest_call = bound + cents.saturating_sub(bound.usd()).into();
            let (model, base_url) = (name.to_owned(), endpoint.base_url().to_owned());
            let price_date = endpoint.price().date();
            models.push(ModelPreview { node, model, base_url, largest_call, price_date });
        }
    }
    Ok(models)
}

fn model_notes(name: &str, endpoint: &Endpoint) -> impl Iterator<Item = String> {
    let shutdown = endpoint.shutdown_date().map(|date| {
        format!(
            "the shutdown date of model `{name}` is {date}; from then on its provider refuses it"
        )
    });
    let age = endpoint.price().date().map(|date| now().since(date));
    let days = age.map(|age| age.as_secs() / (24 * 3600)).filter(|days| *days > STALE_DAYS);
    let stale = days.map(|days| {
        format!("the price of model `{name}` is {days} days old; `flyball prices update` fetches today's")
    });
    shutdown.into_iter().chain(stale)
}

fn agent_note(terms: &Terms) -> Option<String> {
    let Worker::Agent(agent) = terms.worker() else { return None };
    let name = agent.name();
    Some(match terms.max_usd() {
        _ if agent.is_metered() => {
            format!("{name} goes through the meter, and is not given your key")
        }
        Some(max) => format!(
            "each attempt of {name} reserves {max}; that is no hard cap, as it does not go through the meter"
        ),
        None if agent.is_on_subscription() => {
            format!(
                "{name} is on a subscription: its dollars are unknown, and only minutes and attempts limit it"
            )
        }
        None => format!("nothing limits what {name} spends"),
    })
}

impl ChildPreview {
    fn new(id: Option<String>, terms: &Terms, confined: Confined) -> Result<Self> {
        let command = match terms.worker() {
            Worker::Command(command) => Some(command.clone()),
            Worker::Agent(agent) => Some(agent.command_line(terms.max_usd(), confined)?),
            _ => None,
        };
        let is_metered = matches!(terms.worker(), Worker::Agent(agent) if agent.is_metered());
        Ok(Self { id, command, max_usd: terms.max_usd(), is_metered })
    }
}
