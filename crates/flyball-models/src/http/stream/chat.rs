//! A stream of chat completions. Members that are not known here are put together too, since the
//! server may want them back.

use std::ops::ControlFlow;

use flyball_contracts::model::{Delta, OnDelta};
use serde_json::{Map, Value, json};

use super::{Partial, append, members, show};
use crate::http::chat::text_of;
use crate::http::parts::{list_at, text_at};

/// The members whose text comes in pieces. Any other text comes whole, and may come again.
const GROWING: &[&str] = &[
    "arguments",
    "content",
    "reasoning",
    "reasoning_content",
    "refusal",
    "summary",
    "text",
    "thinking",
];
/// The kinds of block in a list that come in pieces.
const GROWING_BLOCKS: &[&str] = &["reasoning.summary", "reasoning.text", "text", "thinking"];
/// A piece is looked for among the latest calls alone, so that many calls take no quadratic time.
const OPEN_CALLS: usize = 128;

#[derive(Default)]
pub(super) struct Completion {
    message: Map<String, Value>,
    calls: Vec<Map<String, Value>>,
    finish_reason: Value,
    usage: Value,
    /// Some servers count in every chunk, and only a count that comes with or after the end is final.
    has_last_count: bool,
    is_closed: bool,
}

impl Partial for Completion {
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> ControlFlow<()> {
        let (choice, delta) = (&event["choices"][0], &event["choices"][0]["delta"]);
        let reasoning = delta.get("reasoning_content").filter(|it| it.is_string());
        show(reasoning.unwrap_or(&delta["reasoning"]), Delta::Reasoning, on_delta);
        show(&text_of(&delta["content"]).into(), Delta::Text, on_delta);
        merge(&mut self.message, members(delta).filter(|(name, _)| name != "tool_calls"));
        for piece in list_at(delta, "tool_calls") {
            show(&piece["function"]["name"], Delta::ToolCall, on_delta);
            show(&piece["function"]["arguments"], Delta::Arguments, on_delta);
            match self.call_of(piece) {
                Some(call) => merge(call, members(piece)),
                None => self.calls.push(members(piece).collect()),
            }
        }
        if let Some(reason) = text_at(choice, "finish_reason") {
            self.finish_reason = reason.into();
        }
        if event["usage"].is_object() {
            (self.usage, self.has_last_count) = (event["usage"].clone(), self.is_whole());
        }
        ControlFlow::Continue(())
    }

    fn close(&mut self) {
        self.is_closed = self.has_output();
    }

    fn is_whole(&self) -> bool {
        self.is_closed || !self.finish_reason.is_null()
    }

    fn has_output(&self) -> bool {
        !self.calls.is_empty() || self.message.iter().any(|(name, it)| name != "role" && it != "")
    }

    fn into_body(mut self: Box<Self>) -> Map<String, Value> {
        self.message.insert("tool_calls".to_owned(), self.calls.into());
        let choice = json!({"message": self.message, "finish_reason": self.finish_reason});
        let usage = (self.has_last_count || self.is_closed).then_some(self.usage);
        Map::from_iter([
            ("choices".to_owned(), json!([choice])),
            ("usage".to_owned(), usage.into()),
        ])
    }
}

impl Completion {
    /// The call that a piece continues. Gemini gives no index, or the same one to every call, so a
    /// new id beside a name starts a call whatever the index says.
    fn call_of(&mut self, piece: &Value) -> Option<&mut Map<String, Value>> {
        let (id, index) = (text_at(piece, "id"), piece.get("index").filter(|it| !it.is_null()));
        let is_named = text_at(&piece["function"], "name").is_some();
        self.calls.iter_mut().rev().take(OPEN_CALLS).find(|call| match (id, index) {
            (Some(id), _) if is_named => call.get("id").is_some_and(|own| own == id),
            (_, Some(index)) => call.get("index") == Some(index),
            (_, None) => !is_named,
        })
    }
}

fn merge(object: &mut Map<String, Value>, pieces: impl Iterator<Item = (String, Value)>) {
    for (name, piece) in pieces {
        let grows = GROWING.contains(&name.as_str());
        match (object.get_mut(&name), piece) {
            (Some(_), Value::String(text)) if text.is_empty() => {}
            (Some(Value::Object(inner)), piece @ Value::Object(_)) => merge(inner, members(&piece)),
            (Some(Value::Array(blocks)), Value::Array(pieces)) => extend(blocks, pieces),
            // A content may change between plain text and a list of parts.
            (Some(Value::Array(blocks)), Value::String(text)) if grows => {
                extend(blocks, text_block(&text));
            }
            (Some(Value::String(text)), Value::Array(pieces)) if grows => {
                let mut blocks = text_block(text);
                extend(&mut blocks, pieces);
                object.insert(name, blocks.into());
            }
            (_, Value::String(text)) if grows => append(object, &name, &text),
            (_, piece) => drop(object.insert(name, piece)),
        }
    }
}

fn text_block(text: &str) -> Vec<Value> {
    (!text.is_empty()).then(|| json!({"type": "text", "text": text})).into_iter().collect()
}

/// A block goes on until one of another kind starts, or until it is signed.
fn extend(blocks: &mut Vec<Value>, pieces: Vec<Value>) {
    for piece in pieces {
        let grows = piece["type"].as_str().is_some_and(|kind| GROWING_BLOCKS.contains(&kind));
        let open = blocks.last_mut().filter(|last| {
            grows && last["type"] == piece["type"] && text_at(last, "signature").is_none()
        });
        match open.and_then(Value::as_object_mut) {
            Some(open) => merge(open, members(&piece)),
            None => blocks.push(piece),
        }
    }
}
