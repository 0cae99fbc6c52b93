use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reply;
use crate::{Fingerprint, Payload, Result, ToolSpec};

/// What a model is asked. It always has a cap on output, without which cost has no bound.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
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
    #[serde(skip)]
    prefixes: Prefixes,
}

/// The fingerprints of the first message, the first two, and so on, as far as they are known. With
/// them, each turn of a conversation hashes only what it adds.
#[derive(Clone, Default)]
struct Prefixes(Vec<Fingerprint>);

/// They follow from the messages, so they never make two requests differ.
impl PartialEq for Prefixes {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

fn chain(before: Option<&Fingerprint>, message: &Message) -> Result<Fingerprint> {
    Ok(Fingerprint::of(Payload::canonical(&(before, message))?.json()))
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { max_output_tokens, system, messages, tools, schema, prefixes: _ } = self;
        let mut out = f.debug_struct("Request");
        out.field("max_output_tokens", max_output_tokens).field("system", system);
        out.field("messages", messages).field("tools", tools).field("schema", schema).finish()
    }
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
        let (system, tools, schema, prefixes) = Default::default();
        Self { max_output_tokens, system, messages, tools, schema, prefixes }
    }

    /// Sets the instructions.
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self { system: Some(system.into()), ..self }
    }

    /// Adds a turn.
    pub fn with_message(mut self, message: Message) -> Self {
        self.messages.push(message);
        let Prefixes(known) = &mut self.prefixes;
        for message in &self.messages[known.len()..] {
            // A message that is too large is reported when the request is used.
            let Ok(next) = chain(known.last(), message) else { break };
            known.push(next);
        }
        self
    }

    /// A fingerprint of the conversation in which the first `messages` got this reply.
    #[doc(hidden)]
    pub fn conversation(&self, messages: usize, reply: &Reply) -> Result<Fingerprint> {
        let known = &self.prefixes.0[..messages.min(self.prefixes.0.len())];
        let mut prefix = known.last().copied();
        for message in self.messages.iter().take(messages).skip(known.len()) {
            prefix = Some(chain(prefix.as_ref(), message)?);
        }
        let whole = (&self.system, &self.tools, &self.schema, prefix, reply);
        Ok(Fingerprint::of(Payload::canonical(&whole)?.json()))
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
