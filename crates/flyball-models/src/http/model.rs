use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use flyball_contracts::model::{Delta, Model, ModelError, OnDelta, Profile, Reply, Request};
use flyball_contracts::{Served, Spend};
use serde_json::Value;

use super::form::{Form, Format};
use super::schema::Validator;
use super::stream::{self, Assembled};
use super::tariff::Tariff;
use super::transport::{Answer, Events, Transport, passing};
use super::{bound, failure, json_answer, protocol};
use crate::price::Cache;
use crate::{Endpoint, Error, Result};

/// A model behind one of OpenAI's APIs, or Anthropic's.
///
/// It makes one attempt for each call, and always sends the request's cap on output. If the server
/// refuses a schema or a stream, which costs nothing, it asks again without. A reply that breaks the
/// request's schema is returned with its [flaw](Reply::with_flaw), whether or not the server enforces
/// schemas. The key is masked in whatever comes back.
///
/// ```no_run
/// use flyball_models::contracts::model::{Delta, Model, Request};
/// use flyball_models::{Endpoint, HttpModel};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let endpoint = Endpoint::named("openai/gpt-6.2-sol")?;
/// let model = HttpModel::new(endpoint, |name| std::env::var(name).ok())?;
/// let request = Request::new("Name a colour.", model.profile().cap_for(500));
/// let reply = model.complete(&request).await?;
/// let reply = model.stream(&request, &mut |delta| if let Delta::Text(text) = delta { print!("{text}") }).await?;
/// # Ok(()) }
/// ```
pub struct HttpModel {
    tariff: Tariff,
    profile: Profile,
    served: Served,
    transport: Transport,
    learned: Mutex<Learned>,
}

/// What the server's answers so far have shown.
struct Learned {
    form: Form,
    was_unreadable: bool,
}

impl HttpModel {
    /// `variable` looks up the key's variable, and for an `https` address `HTTPS_PROXY` and
    /// `NO_PROXY`. Fails if the endpoint names a key that is not set.
    pub fn new(endpoint: Endpoint, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let profile = endpoint.profile();
        let served = Served::new(profile.provider(), profile.name(), profile.name(), endpoint.tier);
        Ok(Self {
            served: served.map_err(Error::invalid)?,
            transport: Transport::new(&endpoint, &variable)?,
            learned: Mutex::new(Learned { form: Form::first(&endpoint), was_unreadable: false }),
            tariff: Tariff::new(endpoint),
            profile,
        })
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn body(&self, request: &Request, form: Form) -> Result<String> {
        Ok(protocol::body(&self.tariff.endpoint, &self.tariff.ceiling, request, form)?.to_string())
    }

    async fn attempt(
        &self,
        request: &Request,
        form: Form,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ModelError> {
        let validator = request.schema().map(Validator::new).transpose()?;
        let (answer, bytes) = self.send(request, form).await?;
        let reply = match answer {
            Answer::Refusal(refusal) => {
                let finish = failure::finish_of(&refusal);
                let finish = finish.ok_or_else(|| failure::of(&refusal, &self.tariff.endpoint))?;
                return Ok(Reply::new("").with_finish(finish).with_cost(Spend::ZERO));
            }
            Answer::Whole(text) => {
                let reply = self.read(request, &text)?;
                if !reply.text().is_empty() {
                    on_delta(Delta::Text(reply.text()));
                }
                reply
            }
            Answer::Stream(events) => self.read_stream(request, events, on_delta).await?,
        };
        let reply = bound::mark(reply, &self.tariff.endpoint, request, bytes);
        let reply = reply.with_served(self.served.clone());
        Ok(match validator.filter(|_| reply.tool_calls().is_empty()) {
            Some(validator) => json_answer::checked(reply, &validator),
            None => reply,
        })
    }

    /// Sends the request in ever weaker forms until one is taken, and gives its size too. If none is
    /// taken the form was not at fault, and the first refusal says what was.
    async fn send(&self, request: &Request, first: Form) -> Result<(Answer, u64), ModelError> {
        let (mut form, mut first_refusal) = (first, None);
        loop {
            let body = self.body(request, form)?;
            let bytes = body.len() as u64;
            let refusal = match self.transport.post(body).await? {
                Answer::Refusal(refusal) => refusal,
                taken => {
                    let known = &mut self.learned().form;
                    known.format = known.format.max(form.format);
                    known.streams &= form.streams == first.streams;
                    return Ok((taken, bytes));
                }
            };
            let is_explained = failure::finish_of(&refusal).is_some();
            match form
                .weaker(&refusal, request, self.tariff.endpoint.api())
                .filter(|_| !is_explained)
            {
                Some(weaker) => (form, first_refusal) = (weaker, first_refusal.or(Some(refusal))),
                None => {
                    let first =
                        first_refusal.filter(|it| it.status == refusal.status && !is_explained);
                    return Ok((Answer::Refusal(first.unwrap_or(refusal)), bytes));
                }
            }
        }
    }

    async fn read_stream(
        &self,
        request: &Request,
        events: Events,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ModelError> {
        let mut assembler = stream::Assembler::new(self.tariff.endpoint.api());
        let ending = self.transport.read(events, |data| assembler.push(data, on_delta)).await;
        let stream = assembler.finish();
        let Assembled { body, is_whole, has_output } = &stream;
        if *is_whole {
            // A server that counts no tokens in a stream may count them otherwise.
            self.learned().form.streams &= ending.is_err() || !body["usage"].is_null();
            // The key may have been split between two events.
            return self.read(request, &self.transport.masked_reply(&body.to_string()));
        }
        let stated = failure::error_in(body);
        let text = stated.map(Value::to_string).unwrap_or_default();
        if let Some(finish) = failure::finish_in(&text).filter(|_| !has_output) {
            return Ok(Reply::new("").with_finish(finish).with_cost(Spend::ZERO));
        }
        let error = stated.map(failure::inside).or(ending.err());
        let error = error.unwrap_or_else(|| passing("the stream ended before the reply did"));
        Err(costing(error, self.tariff.cost_of_broken_stream(&stream, request.max_output_tokens())))
    }

    /// Reads a reply whose status says that it succeeded. Whatever else is wrong, its usage counts.
    fn read(&self, request: &Request, text: &str) -> Result<Reply, ModelError> {
        let body: Value = text.parse().unwrap_or_default();
        let usage = self.tariff.endpoint.api().usage(&body["usage"]);
        let cost = usage.and_then(|usage| self.tariff.cost(usage, &body["usage"]));

        let cap = request.max_output_tokens();
        if let Some(usage) = usage.filter(|usage| usage.output() > cap.into()) {
            let error = ModelError::new(format!(
                "the server wrote {} tokens under a cap of {cap}, so its cost has no bound; \
                 start a new run with the `cap_field` that it obeys",
                usage.output()
            ));
            return Err(costing(error, cost));
        }
        if let Some(error) = failure::error_in(&body) {
            return Err(costing(failure::inside(error), cost));
        }
        let reply = protocol::reply(self.tariff.endpoint.api(), &body);
        let is_again = std::mem::replace(&mut self.learned().was_unreadable, reply.is_none());
        let Some(mut reply) = reply else {
            // One unreadable reply may be an accident, but a second means that the server always
            // answers so.
            let message = format!("the reply cannot be read: {}", failure::excerpt(text.trim()));
            let error = match is_again {
                true => ModelError::new(format!("{message}; check the model's address and `api`")),
                false => passing(message),
            };
            return Err(costing(error, cost));
        };
        if let Some(usage) = usage {
            reply = reply.with_usage(usage);
        }
        if let Some(cost) = cost {
            reply = reply.with_cost(cost);
        }
        Ok(reply)
    }

    /// Says which model failed.
    fn placed(&self, error: &ModelError) -> ModelError {
        let (name, url) = (&self.tariff.endpoint.name, self.tariff.endpoint.base_url());
        let placed = ModelError::new(self.transport.masked(&format!("{name} at {url}: {error}")));
        let placed = costing(placed, error.cost());
        match error.retry_after() {
            Some(wait) => placed.with_retry_after(wait),
            None => placed,
        }
    }
}

fn costing(error: ModelError, cost: Option<Spend>) -> ModelError {
    match cost {
        Some(cost) => error.with_cost(cost),
        None => error,
    }
}

#[async_trait]
impl Model for HttpModel {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn bound(&self, request: &Request) -> Result<Spend, ModelError> {
        let form = Form::first(&self.tariff.endpoint);
        let mut bytes = self.body(request, form)?.len();
        if request.schema().is_some() {
            bytes = bytes.max(self.body(request, Form { format: Format::Object, ..form })?.len());
        }
        let input = bound::input_tokens(&self.tariff.endpoint, request, bytes as u64)?;
        Ok(self.tariff.bound(input, request.max_output_tokens(), Cache::Short)?)
    }

    async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
        let form = Form { streams: false, ..self.learned().form };
        self.attempt(request, form, &mut |_| ()).await.map_err(|error| self.placed(&error))
    }

    async fn stream(&self, request: &Request, on_delta: OnDelta<'_>) -> Result<Reply, ModelError> {
        let form = self.learned().form;
        self.attempt(request, form, on_delta).await.map_err(|error| self.placed(&error))
    }
}

impl fmt::Debug for HttpModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpModel").field("endpoint", &self.tariff.endpoint).finish_non_exhaustive()
    }
}
