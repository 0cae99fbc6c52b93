//! What each API's requests can cost, and how to cap them. There is a file for each API.
//!
//! Tools and kinds of content are refused unless they are known to be priced by their text. Other
//! members are passed on unless they are known to cost more, since clients add new ones all the time.

mod chat;
mod gemini;
mod members;
mod messages;
mod responses;
mod usage;

use flyball_models::Api;
use flyball_models::metering::{Cache, Tariff};
use members::Members;
use serde_json::Value;
pub(crate) use usage::{Billed, Reader};

/// A reply under a lower cap than this is of little use.
const USEFUL_REPLY_TOKENS: u32 = 1024;
/// Models with these words in their names bill for more than text.
const UNBOUNDED_MODELS: &[&str] =
    &["audio", "image", "online", "realtime", "research", "search", "tts"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Wire {
    Messages,
    Chat,
    Responses,
    Gemini,
}

/// Why a request has no bound.
#[derive(Debug, PartialEq)]
pub(crate) enum Flaw {
    Unreadable(String),
    /// The text names a part of the request.
    Unbounded(String),
}

type Result<T> = std::result::Result<T, Flaw>;

/// A request that can be bounded.
pub(crate) struct Request<'a> {
    pub(crate) wire: Wire,
    pub(crate) model: String,
    pub(crate) body: Value,
    pub(crate) bytes: u64,
    pub(crate) shape: Shape,
    /// The members as they were written, since the order of a schema's properties matters to a model.
    members: Members<'a>,
}

/// What decides a request's cost, besides its text.
#[derive(Debug, Default)]
pub(crate) struct Shape {
    /// On the output of each choice.
    pub(crate) cap: Option<u32>,
    /// How many it asks for, beyond the first.
    pub(crate) more_choices: u32,
    /// What a cap has to leave room for besides the reply.
    least_thinking: u32,
    /// Input that the provider adds.
    pub(crate) hidden_tokens: u64,
    /// Whether it names reasoning that the provider has stored.
    pub(crate) cites_reasoning: bool,
    pub(crate) cache: Cache,
}

impl Wire {
    /// The API that prices and usage go by. Gemini's tokens are priced as those of a chat are.
    pub(crate) fn api(self) -> Api {
        match self {
            Self::Messages => Api::Anthropic,
            Self::Responses => Api::Responses,
            Self::Chat | Self::Gemini => Api::OpenAi,
        }
    }

    fn conversation(self) -> &'static str {
        match self {
            Self::Messages | Self::Chat => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }
}

impl<'a> Request<'a> {
    /// `model` is the one in the path, if the API has it there.
    pub(crate) fn read(wire: Wire, model: Option<&str>, json: &'a [u8]) -> Result<Self> {
        let unreadable =
            |error| Flaw::Unreadable(format!("{error}; send one object of JSON, uncompressed"));
        let members = serde_json::from_slice(json).map_err(unreadable)?;
        let body: Value = serde_json::from_slice(json).map_err(unreadable)?;
        let model =
            model.or(body["model"].as_str()).filter(|name| (1..=200).contains(&name.trim().len()));
        let model = model
            .ok_or_else(|| Flaw::Unreadable("it names no `model`; give the name of one".into()))?;
        if model.split(['-', ':', '/']).any(|word| UNBOUNDED_MODELS.contains(&word)) {
            return Err(unbounded("model", model));
        }
        let shape = match wire {
            Wire::Messages => messages::shape(&body),
            Wire::Chat => chat::shape(&body),
            Wire::Responses => responses::shape(&body),
            Wire::Gemini => gemini::shape(&body),
        }?;
        Ok(Self { wire, model: model.to_owned(), bytes: json.len() as u64, shape, members, body })
    }

    pub(crate) fn messages(&self) -> &[Value] {
        list(&self.body[self.wire.conversation()])
    }

    /// Its other members, or the items of those that are lists.
    pub(crate) fn settings(&self) -> impl Iterator<Item = &Value> {
        let members = self.body.as_object().into_iter().flatten();
        members.filter(|(name, _)| *name != self.wire.conversation()).flat_map(|(_, it)| list(it))
    }

    /// The lowest cap that is worth paying for.
    pub(crate) fn least_cap(&self) -> u32 {
        self.shape.cap.unwrap_or(u32::MAX).min(USEFUL_REPLY_TOKENS + self.shape.least_thinking)
    }

    /// Whether its stream will have a count of usage that the program has not asked for.
    pub(crate) fn gets_unasked_usage(&self) -> bool {
        self.wire == Wire::Chat && chat::lacks_usage(&self.body)
    }

    /// The body to forward, which cannot cost more than the bound of so many tokens.
    pub(crate) fn capped(mut self, input: u64, cap: u32, tariff: &Tariff) -> Result<String> {
        let (body, members) = (&self.body, &mut self.members);
        match self.wire {
            Wire::Messages => messages::cap(body, members, cap),
            Wire::Chat => chat::cap(body, members, cap, tariff.endpoint().cap_field()),
            Wire::Responses => members.set(&["max_output_tokens"], cap.into()),
            Wire::Gemini => gemini::cap(body, members, cap),
        }?;
        // If the tier were left out, the provider's project settings could choose a dearer one.
        if tariff.provider() == Some("openai") && body["service_tier"] != "flex" {
            members.set(&["service_tier"], "default".into())?;
        }
        let routing = tariff.routing(input).map_err(|error| Flaw::Unreadable(error.to_string()))?;
        for (name, value) in routing.iter().filter_map(Value::as_object).flatten() {
            members.set(&["provider", name], value.clone())?;
        }
        Ok(members.to_json())
    }
}

/// Servers take a lone item for a list of one, and so does this.
fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}

fn kind(item: &Value) -> &str {
    item["type"].as_str().unwrap_or_default()
}

fn unbounded(what: &str, name: &str) -> Flaw {
    Flaw::Unbounded(format!("{what} `{}`", name.chars().take(80).collect::<String>()))
}

/// Fails if any of these members asks for something.
fn refuse_members(body: &Value, names: &[&str]) -> Result<()> {
    let is_used = |name: &&&str| body[**name] != false && !list(&body[**name]).is_empty();
    names.iter().find(is_used).map_or(Ok(()), |name| Err(unbounded("the member", name)))
}

/// Fails if a member has any other value than these.
fn allow_only(body: &Value, name: &str, values: &[&str]) -> Result<()> {
    let other = list(&body[name]).iter().find(|it| !values.iter().any(|value| it == value));
    other.map_or(Ok(()), |it| Err(unbounded("the setting", &format!("{name} = {it}"))))
}

fn count(body: &Value, name: &str) -> Result<Option<u32>> {
    let count = || body[name].as_f64().filter(|it| *it >= 1.0 && it.fract() == 0.0);
    match count() {
        None if body[name].is_null() => Ok(None),
        None => Err(Flaw::Unreadable(format!("`{name}` must be a whole number from 1"))),
        // The cast saturates, and no model writes that much.
        Some(count) => Ok(Some(count as u32)),
    }
}

/// Notes a mark that asks for the dearer cache.
fn note_cache(item: &Value, shape: &mut Shape) {
    if item["cache_control"]["ttl"].as_str().is_some_and(|ttl| ttl != "5m") {
        shape.cache = Cache::Long;
    }
}

#[cfg(test)]
mod tests;
