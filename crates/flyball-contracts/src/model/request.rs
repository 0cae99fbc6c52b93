use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reply;
use crate::ToolSpec;

/// What a model is asked. It always has a cap on output, without which cost has no bound.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    max_output_tokens: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    system: Option<String>,
    messages: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<ToolSpec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    schema: Option<Value>,
}

/// One turn of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "about half of all messages are replies")]
pub enum Message {
    /// Text for the model.
    User(String),
    /// What the model said earlier.
    Assistant(Reply),
    /// The result of a tool that the model called.
    #[non_exhaustive]
    ToolResult {
        /// The id of the call.
        call: String,
        /// What the tool returned.
        content: String,
    },
}

impl Message {
    /// What a tool returned to the [call](super::ToolCall::id) of this id.
    pub fn tool_result(call: impl Into<String>, content: impl Into<String>) -> Self {
        Self::ToolResult { call: call.into(), content: content.into() }
    }
}

impl Request {
    /// A request of one message.
    pub fn new(prompt: impl Into<String>, max_output_tokens: u32) -> Self {
        let messages = vec![Message::User(prompt.into())];
        Self { max_output_tokens, system: None, messages, tools: Vec::new(), schema: None }
    }

    /// Sets the instructions.
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self { system: Some(system.into()), ..self }
    }

    /// Adds a turn.
    pub fn with_message(mut self, message: Message) -> Self {
        self.messages.push(message);
        self
    }

    /// Replaces the cap on output.
    pub fn with_max_output_tokens(self, max_output_tokens: u32) -> Self {
        Self { max_output_tokens, ..self }
    }

    /// Offers a tool.
    pub fn with_tool(mut self, tool: ToolSpec) -> Self {
        self.tools.push(tool);
        self
    }

    /// Asks for a reply that matches this JSON Schema.
    pub fn with_schema(self, schema: Value) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// The cap on output, reasoning included.
    pub fn max_output_tokens(&self) -> u32 {
        self.max_output_tokens
    }

    /// The instructions.
    pub fn system(&self) -> Option<&str> {
        self.system.as_deref()
    }

    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The tools on offer.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// The schema that the reply must match.
    pub fn schema(&self) -> Option<&Value> {
        self.schema.as_ref()
    }
}
