//! A stream of OpenAI's Responses. Its last event holds the whole reply.

use std::ops::ControlFlow;

use flyball_contracts::model::{Delta, OnDelta};
use serde_json::{Map, Value};

use super::{Partial, members, show};
use crate::http::parts::list_at;

#[derive(Default)]
pub(super) struct Response {
    last: Value,
    /// Some servers leave the items out of the last event.
    items: Vec<Value>,
    has_output: bool,
}

impl Partial for Response {
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> ControlFlow<()> {
        let (kind, delta) = (event["type"].as_str().unwrap_or_default(), &event["delta"]);
        self.has_output |= !delta.is_null() || !event["item"].is_null();
        match kind.trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => show(delta, Delta::Text, on_delta),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                show(delta, Delta::Reasoning, on_delta);
            }
            "function_call_arguments.delta" => show(delta, Delta::Arguments, on_delta),
            "output_item.added" => show(&event["item"]["name"], Delta::ToolCall, on_delta),
            "output_item.done" => self.items.push(event["item"].clone()),
            "completed" | "incomplete" | "failed" => {
                self.last = event["response"].clone();
                return ControlFlow::Break(());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// A failure with no usage is charged as a stream that broke.
    fn is_whole(&self) -> bool {
        self.last["usage"].is_object() || (self.last.is_object() && self.last["status"] != "failed")
    }

    fn has_output(&self) -> bool {
        self.has_output
    }

    fn into_body(self: Box<Self>) -> Map<String, Value> {
        let mut body: Map<_, _> = members(&self.last).collect();
        if list_at(&self.last, "output").is_empty() {
            body.insert("output".to_owned(), self.items.into());
        }
        body
    }
}
