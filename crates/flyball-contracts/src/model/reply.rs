use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Usage;
use crate::{Error, Result, Served, Spend};

/// What a model answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    finish: Finish,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cost: Option<Spend>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    served: Option<Served>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    flaw: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provider_state: Option<Value>,
}

/// Why a model stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It said all that it had to say, or it called tools.
    Complete,
    /// A limit cut it short.
    CutOff,
    /// It declined, or a filter stopped it.
    Refused,
    /// The request did not fit in the model's context. A shorter one may.
    ContextFull,
}

impl Reply {
    /// A complete reply of unknown cost.
    pub fn new(text: impl Into<String>) -> Self {
        let (text, finish) = (text.into(), Finish::Complete);
        let (tool_calls, cost, served, usage, flaw, provider_state) = Default::default();
        Self { text, tool_calls, finish, cost, served, usage, flaw, provider_state }
    }

    /// Replaces the text.
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Adds a call of a tool.
    pub fn with_tool_call(mut self, call: ToolCall) -> Self {
        self.tool_calls.push(call);
        self
    }

    /// Says why the model stopped.
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Says what the reply cost.
    pub fn with_cost(self, cost: impl Into<Spend>) -> Self {
        Self { cost: Some(cost.into()), ..self }
    }

    /// Names the model that answered.
    pub fn with_served(self, served: Served) -> Self {
        Self { served: Some(served), ..self }
    }

    /// Says how many tokens the provider counted.
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Says how the text breaks the request's schema. Such a reply is no error: it was paid for, and
    /// the model may mend it.
    pub fn with_flaw(self, flaw: impl Into<String>) -> Self {
        Self { flaw: Some(flaw.into()), ..self }
    }

    /// Keeps what the provider wants back when the conversation goes on, such as signed reasoning.
    pub fn with_provider_state(self, state: Value) -> Self {
        Self { provider_state: Some(state), ..self }
    }

    /// Reads the text as JSON. Fails, in words that a model can act on, if the reply is not
    /// complete, breaks the request's schema, or is not a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Err(Error::new(match (self.finish, &self.flaw) {
            (Finish::Complete, None) => return Ok(serde_json::from_str(&self.text)?),
            (Finish::Complete, Some(flaw)) => flaw.as_str(),
            (Finish::CutOff, _) => "the reply was cut off at its limit of tokens",
            (Finish::Refused, _) => "the model declined to answer",
            (Finish::ContextFull, _) => "the request does not fit in the model's context",
        }))
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The tools that the model wants called.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.tool_calls
    }

    /// Why the model stopped.
    pub fn finish(&self) -> Finish {
        self.finish
    }

    /// What the reply cost. `None` is unknown, not free.
    pub fn cost(&self) -> Option<Spend> {
        self.cost
    }

    /// The model that answered.
    pub fn served(&self) -> Option<&Served> {
        self.served.as_ref()
    }

    /// The tokens that the provider counted.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// How the text breaks the request's schema, if it does.
    pub fn flaw(&self) -> Option<&str> {
        self.flaw.as_deref()
    }

    /// What the provider wants back when the conversation goes on.
    pub fn provider_state(&self) -> Option<&Value> {
        self.provider_state.as_ref()
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    id: String,
    name: String,
    arguments: Value,
}

impl ToolCall {
    /// A call as the model made it. Nothing in it is trusted, so nothing is checked.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments }
    }

    /// The id that the result must quote.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }
}
