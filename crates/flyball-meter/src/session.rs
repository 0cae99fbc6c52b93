//! The settings of a meter, and what the requests of one gateway share.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use flyball_engine::Spender;
use flyball_models::metering::{Tariff, provider_at};
use flyball_models::{CapField, Endpoint, Price, PriceList, Rates};
use hyper::StatusCode;
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::counts::Counts;
use crate::reach::AllowedHost;
use crate::refusal::Refusal;
use crate::statement::{Obstacle, Statement};
use crate::upstream::Upstream;
use crate::wire::Wire;

/// The cap for a request that has none. The models with a smaller context refuse the higher one.
const DEFAULT_CAP: u32 = 32_000;
const SMALL_MODELS: (u32, u32) = (128_000, 16_384);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) upstreams: Arc<[Upstream]>,
    pub(crate) prices: BTreeMap<String, Rates>,
    pub(crate) price_list: PriceList,
    pub(crate) reach: Vec<AllowedHost>,
    pub(crate) final_status: StatusCode,
    pub(crate) records_prompts: bool,
}

pub(crate) struct Session {
    pub(crate) settings: Settings,
    pub(crate) spender: Spender,
    pub(crate) token: String,
    pub(crate) statement: watch::Sender<Statement>,
    models: Mutex<HashMap<ModelKey, Arc<Model>>>,
    /// The tasks that serve the program's connections.
    pub(crate) connections: Tasks,
    /// The tasks that read the providers' replies.
    pub(crate) exchanges: Tasks,
}

/// A provider, an API and a model's name.
type ModelKey = (&'static str, Wire, String);

/// A model that has a price.
pub(crate) struct Model {
    pub(crate) name: String,
    pub(crate) tariff: Tariff,
    pub(crate) default_cap: u32,
    counts: Mutex<Counts>,
}

/// Tasks that end with a gateway. It holds `None` once that is closed.
pub(crate) struct Tasks(Mutex<Option<JoinSet<()>>>);

impl Session {
    pub(crate) fn new(settings: Settings, spender: Spender, token: String) -> Self {
        let tasks = || Tasks(Mutex::new(Some(JoinSet::new())));
        let (statement, models) = Default::default();
        Self {
            settings,
            spender,
            token,
            statement,
            models,
            connections: tasks(),
            exchanges: tasks(),
        }
    }

    pub(crate) fn is_token(&self, given: &[u8]) -> bool {
        given.ct_eq(self.token.as_bytes()).into()
    }

    pub(crate) fn model(
        &self,
        upstream: &Upstream,
        wire: Wire,
        name: &str,
    ) -> Result<Arc<Model>, Refusal> {
        let key = (upstream.provider.name, wire, name.to_owned());
        if let Some(known) = lock(&self.models).get(&key) {
            return Ok(known.clone());
        }
        let model = self
            .settings
            .model(upstream, wire, name)
            .ok_or_else(|| Refusal::Unpriced(name.into()))?;
        Ok(lock(&self.models).entry(key).or_insert(Arc::new(model)).clone())
    }

    /// Notes a request that was not forwarded. `model` is empty if that is not known.
    pub(crate) fn note_refusal(&self, model: &str, refusal: &Refusal) {
        self.statement.send_modify(|statement| {
            let obstacle = match refusal {
                Refusal::Budget(shortage, need) => {
                    statement.refused += 1;
                    statement.shortage.get_or_insert_with(|| (shortage.clone(), *need));
                    return;
                }
                Refusal::Stopping => return statement.is_stopping = true,
                Refusal::TooLarge | Refusal::Unreadable(_) | Refusal::Unbounded(_) => {
                    Obstacle::Request
                }
                _ => Obstacle::Service,
            };
            statement.failures.insert(model.to_owned(), (obstacle, refusal.message()));
        });
    }
}

impl Settings {
    pub(crate) fn masked(&self, text: String) -> String {
        self.upstreams.iter().fold(text, |text, upstream| upstream.masked(&text))
    }

    fn model(&self, upstream: &Upstream, wire: Wire, name: &str) -> Option<Model> {
        // A gateway of the user's own is taken to charge what the provider does.
        let owner = provider_at(&upstream.base_url);
        let provider = owner.unwrap_or(upstream.provider.id);
        let mut endpoint = Endpoint::new(wire.api(), &upstream.base_url, name).ok()?;
        endpoint = endpoint.with_price_list(self.price_list.clone());
        // Other servers stand at OPENAI_BASE_URL too, and have other habits.
        let is_listed = Price::listed_in(&self.price_list, provider, name).is_ok();
        endpoint = match owner.is_some() || is_listed || provider != "openai" {
            true => endpoint.with_provider(provider),
            false => endpoint.with_cap_field(CapField::MaxTokens),
        };
        let with_provider = |provider| self.prices.get(&format!("{provider}/{name}"));
        let names = [upstream.provider.name, upstream.provider.id];
        if let Some(rates) = self.prices.get(name).or(names.into_iter().find_map(with_provider)) {
            endpoint = endpoint.with_rates(*rates);
        }
        let context_tokens = endpoint.profile().context_tokens();
        let is_small = context_tokens <= SMALL_MODELS.0;
        let default_cap = if is_small { SMALL_MODELS.1 } else { DEFAULT_CAP };
        let tariff = Some(Tariff::new(endpoint)).filter(Tariff::is_known)?;
        let counts = Mutex::new(Counts::new(context_tokens));
        Some(Model { name: name.to_owned(), tariff, default_cap, counts })
    }
}

impl Model {
    pub(crate) fn counts(&self) -> MutexGuard<'_, Counts> {
        lock(&self.counts)
    }
}

impl Tasks {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(tasks) = &mut *lock(&self.0) {
            while tasks.try_join_next().is_some() {}
            tasks.spawn(task);
        }
    }

    /// Takes no more. Those that are running end when the set is dropped.
    pub(crate) fn close(&self) -> JoinSet<()> {
        lock(&self.0).take().unwrap_or_default()
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
