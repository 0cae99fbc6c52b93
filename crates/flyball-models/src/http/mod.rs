//! A client for both APIs. It builds the bodies itself, since a bound must count the very bytes that
//! are sent, and the usage in a broken reply must still be read.

mod anthropic;
mod failure;
mod openai;
mod schema;
mod transport;

use std::fmt;

use async_trait::async_trait;
use flyball_contracts::model::{Model, ModelError, Profile, Reply, Request};
use flyball_contracts::{Served, Spend};
use serde_json::Value;
use transport::Transport;

use crate::{Api, Endpoint, Error, Price, Result};

/// A model behind OpenAI's or Anthropic's API.
///
/// It makes one attempt for each call, and always sends the request's cap on output. A reply that
/// breaks the request's schema is returned with its [flaw](Reply::with_flaw), whether or not the
/// server enforces schemas. The key is masked in whatever comes back.
///
/// ```no_run
/// use flyball_models::contracts::model::{Model, Request};
/// use flyball_models::{Endpoint, HttpModel};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let endpoint = Endpoint::named("openai/gpt-5-mini")?;
/// let model = HttpModel::new(endpoint, |name| std::env::var(name).ok())?;
/// let reply = model.complete(&Request::new("Name a colour.", 500)).await?;
/// # Ok(()) }
/// ```
pub struct HttpModel {
    endpoint: Endpoint,
    price: Price,
    profile: Profile,
    served: Served,
    transport: Transport,
}

impl HttpModel {
    /// `variable` looks up the key's variable, and for an `https` address `HTTPS_PROXY` and
    /// `NO_PROXY`. Fails if the endpoint names a key that is not set.
    pub fn new(endpoint: Endpoint, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let (price, profile) = (endpoint.price(), endpoint.profile());
        let served = Served::new(profile.provider(), profile.name(), profile.name(), endpoint.tier);
        let transport = Transport::new(&endpoint, &variable)?;
        Ok(Self { served: served.map_err(Error::invalid)?, endpoint, price, profile, transport })
    }

    fn body(&self, request: &Request) -> Result<Value> {
        match self.endpoint.api {
            Api::OpenAi => openai::body(&self.endpoint, &self.price, request),
            Api::Anthropic => anthropic::body(&self.endpoint, request),
        }
    }

    /// Reads a reply whose status says that it succeeded. Whatever else is wrong, its usage counts.
    fn read(&self, request: &Request, body: &Value) -> Result<Reply, ModelError> {
        let usage = self.endpoint.api.usage(&body["usage"]);
        let priced = usage.and_then(|usage| self.price.cost(usage).ok());
        let billed = openai::billed(&self.endpoint, &body["usage"]).zip(usage);
        let cost = billed.map(|(usd, usage)| Spend::new(usd, usage.total())).or(priced);
        let costing = |error| cost.into_iter().fold(error, ModelError::with_cost);

        let cap = request.max_output_tokens();
        if let Some(usage) = usage.filter(|usage| usage.output() > cap.into()) {
            return Err(costing(ModelError::new(format!(
                "the server wrote {} tokens under a cap of {cap}, so its cost has no bound; \
                 start a new run with the `cap_field` that it obeys",
                usage.output()
            ))));
        }
        if let Some(error) = failure::inside(body) {
            return Err(costing(error));
        }
        let reply = match self.endpoint.api {
            Api::OpenAi => openai::reply(body),
            Api::Anthropic => anthropic::reply(body),
        };
        let reply = reply.ok_or_else(|| costing(failure::passing("the reply has no message")))?;
        let reply = usage.into_iter().fold(reply, Reply::with_usage);
        Ok(cost.into_iter().fold(reply, Reply::with_cost))
    }

    async fn attempt(&self, request: &Request) -> Result<Reply, ModelError> {
        let validator = request.schema().map(schema::Validator::new).transpose()?;
        let response = self.transport.post(&self.body(request)?).await?;
        if let Some(finish) = failure::refusal(&response) {
            return Ok(Reply::new("").with_finish(finish).with_cost(Spend::ZERO));
        }
        if !(200..300).contains(&response.status) {
            return Err(failure::of(&response, &self.endpoint));
        }
        let body = serde_json::from_str(&response.body)
            .map_err(|error| failure::passing(format!("the reply is not JSON: {error}")))?;
        let reply = self.read(request, &body)?;
        let reply = reply.with_served(self.served.clone());
        let Some(validator) = validator.filter(|_| reply.tool_calls().is_empty()) else {
            return Ok(reply);
        };
        let json = schema::unfenced(reply.text()).to_owned();
        Ok(validator.flaw(&json).into_iter().fold(reply.with_text(json), Reply::with_flaw))
    }
}

#[async_trait]
impl Model for HttpModel {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn bound(&self, request: &Request) -> Result<Spend, ModelError> {
        Ok(self.price.bound(&self.body(request)?, request.max_output_tokens())?)
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        self.attempt(request).await.map_err(|error| {
            let (name, url) = (&self.endpoint.name, self.endpoint.base_url());
            let placed =
                ModelError::new(self.transport.masked(&format!("{name} at {url}: {error}")));
            let placed = error.cost().into_iter().fold(placed, ModelError::with_cost);
            error.retry_after().into_iter().fold(placed, ModelError::with_retry_after)
        })
    }
}

impl fmt::Debug for HttpModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpModel").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

/// A tool's arguments as they are sent back. Servers refuse a history in which they are no object.
fn arguments_object(arguments: &Value) -> Value {
    Value::Object(arguments.as_object().cloned().unwrap_or_default())
}

fn unsupported(message: &flyball_contracts::model::Message) -> Error {
    Error::invalid(format!("this client cannot send {message:?}; update it"))
}
