//! The models of a run, as the run stores them so that a resume can reach them again.

use std::collections::BTreeMap;
use std::sync::Arc;

use flyball_contracts::{Budget, BudgetMode, Usd};
use flyball_engine::{LoopConfig, Nodes};
use flyball_models::{Endpoint, HttpModel, PriceList};
use flyball_workbench::{Environment, Models, Order, Terms, Workbench, Worker};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::prices::price_list;
use crate::{Error, Result};

/// The key of the endpoints in an attachment. Stored runs have it, so it cannot change.
const STORED_KEY: &str = "roster";

/// The parts of a task file that a run must store and the workbench does not know.
pub(crate) fn attachment(
    endpoints: &Endpoints,
    defined: &BTreeMap<String, Endpoint>,
    own_settings: &Value,
) -> Value {
    json!({STORED_KEY: endpoints, "models": defined, "loop": own_settings})
}

/// All that the task file has under `[models]`, used or not, so that a resume can change to one.
pub(super) fn defined_models(order: &Order) -> Result<BTreeMap<String, Endpoint>> {
    Ok(Option::deserialize(&order.attachment()["models"])
        .map_err(Error::input)?
        .unwrap_or_default())
}

/// The keys under the task file's own `[loop]`.
pub(crate) fn own_settings(order: &Order) -> &Value {
    &order.attachment()["loop"]
}

/// How to reach each model of a run, by its name in the task.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Endpoints {
    pub(crate) models: BTreeMap<String, Endpoint>,
    /// For the meter, if the run has an agent behind it.
    #[serde(skip)]
    price_list: PriceList,
}

impl Endpoints {
    pub(crate) fn of(order: &Order, environment: &Environment) -> Result<Self> {
        let stored = Option::<Self>::deserialize(&order.attachment()[STORED_KEY]);
        let mut endpoints = stored.map_err(Error::input)?.unwrap_or_default();
        if order.has_metered_agent() {
            endpoints.price_list = price_list(environment)?;
        }
        endpoints.with_prices_of(environment)
    }

    /// A run stores no listed price, so it goes by the user's latest list whenever it is driven.
    pub(crate) fn with_prices_of(self, environment: &Environment) -> Result<Self> {
        if self.models.is_empty() {
            return Ok(self);
        }
        let list = price_list(environment)?;
        let priced = |(name, it): (_, Endpoint)| (name, it.with_price_list(list.clone()));
        Ok(Self { models: self.models.into_iter().map(priced).collect(), price_list: list })
    }

    /// Fails if a key is not set.
    pub(crate) fn connect(&self, environment: &Environment) -> Result<Models> {
        self.connect_with(|name| environment.get(name).map(str::to_owned))
    }

    /// The workbench's nodes, with these models.
    pub(crate) fn nodes(&self, workbench: &Workbench) -> Result<Nodes<'static>> {
        let (environment, price_list) =
            (workbench.repository().environment().clone(), self.price_list.clone());
        let models = self.connect(&environment)?.with_connect(move |attachment| {
            let stored = Self::deserialize(&attachment[STORED_KEY]).map_err(|it| it.to_string())?;
            let changed = Self { price_list: price_list.clone(), ..stored };
            let changed = changed.with_prices_of(&environment);
            changed.and_then(|it| it.connect(&environment)).map_err(|error| error.to_string())
        });
        Ok(workbench.nodes(&models))
    }

    pub(crate) fn connect_with(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Models> {
        self.models.iter().try_fold(
            Models::new().with_price_list(self.price_list.clone()),
            |models, (name, endpoint)| {
                let model = HttpModel::new(endpoint.clone(), &variable)
                    .map_err(|error| Error::input(format!("model `{name}`: {error}")))?;
                Ok(models.with_model(name, Arc::new(model)))
            },
        )
    }

    /// The first model that is not known to be free.
    pub(crate) fn paid_model(&self) -> Option<&str> {
        let is_free = |endpoint: &Endpoint| {
            let bound = endpoint.price().bound(&(), 1_000_000);
            bound.is_ok_and(|bound| bound.without_tokens().is_zero())
        };
        self.models.iter().find(|(_, endpoint)| !is_free(endpoint)).map(|(name, _)| name.as_str())
    }

    /// Fails if a model has no price.
    pub(crate) fn check_prices(&self) -> Result<()> {
        if let Some((name, _)) = self.models.iter().find(|(_, it)| !it.price().is_known()) {
            let table = toml::Table::from_iter([(name.clone(), 0.into())]).to_string();
            let key = table.trim_end().trim_end_matches(" = 0");
            return Err(Error::input(format!(
                "no price is known for model `{name}`, so no budget in dollars can hold it"
            ))
            .with_hint(format!(
                "check its name; if it is new, run `flyball prices update`; or copy its provider's \
                 prices into the task file, in dollars for a million tokens, or 0 if it is free:\n\n\
                 [models.{key}]\nprice = {{ input = DOLLARS, output = DOLLARS }}"
            )));
        }
        Ok(())
    }

    /// Fails if the run could spend money without a ceiling, and nobody has said that it may.
    pub(crate) fn check_budget(
        &self,
        order: &Order,
        config: &LoopConfig,
        budget: Budget,
        pools: &[String],
    ) -> Result<()> {
        if budget.mode() == BudgetMode::Unlimited && pools.is_empty() {
            return Ok(());
        }
        let has_limit = budget.usd().is_some() || !pools.is_empty();
        self.check_prices()?;
        if let Some(name) = self.paid_model().filter(|_| !has_limit) {
            return unbounded(format!("model `{name}` costs money"), "");
        }
        let mut all_terms: Vec<_> = order.all_terms().collect();
        // The order does not list specialists, since a fork or a trial's playbook can add them.
        if config.specialists().next().is_some() {
            all_terms.extend(order.staff_terms().cloned());
        }
        let billed_agent = |terms: &Terms| match terms.worker() {
            Worker::Agent(agent) if !agent.is_on_subscription() => Some(agent.name().to_owned()),
            _ => None,
        };
        if has_limit {
            let is_metered =
                |terms: &Terms| matches!(terms.worker(), Worker::Agent(it) if it.is_metered());
            let unreserved =
                all_terms.iter().filter(|it| it.max_usd().is_none() && !is_metered(it));
            return unreserved.filter_map(billed_agent).next().map_or(Ok(()), |name| {
                Err(Error::input(format!(
                    "agent `{name}` has no `max_usd`, so no budget can hold it"
                ))
                .with_hint("start a new run with the budget, or with --max-usd"))
            });
        }
        if let Some(name) = all_terms.iter().find_map(billed_agent) {
            let otherwise = "; if a subscription pays for it, unset its key and pass --minutes";
            return unbounded(format!("agent `{name}` can cost money"), otherwise);
        }
        if all_terms.iter().any(|terms| terms.max_usd() > Some(Usd::ZERO)) {
            return unbounded("a child has `max_usd`".to_owned(), "");
        }
        Ok(())
    }
}

fn unbounded(why: String, otherwise: &str) -> Result<()> {
    let fix = "pass --budget, or under [budget] set `usd = 2.00` or `mode = \"unlimited\"`";
    Err(Error::input(format!("{why}, but the run has no limit in dollars"))
        .with_hint(format!("{fix}{otherwise}")))
}
