use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Served, Spend};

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
}

impl Reply {
    /// A complete reply of unknown cost.
    pub fn new(text: impl Into<String>) -> Self {
        let (text, finish) = (text.into(), Finish::Complete);
        Self { text, tool_calls: Vec::new(), finish, cost: None, served: None }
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
