//! A stream of Anthropic's messages.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use flyball_contracts::model::{Delta, OnDelta};
use serde_json::{Map, Value};

use super::{Partial, append, members, show};
use crate::http::parts::received_arguments;

#[derive(Default)]
pub(super) struct Message {
    blocks: BTreeMap<Option<u64>, Map<String, Value>>,
    /// Each count is a total so far.
    usage: Map<String, Value>,
    stop_reason: Value,
    has_last_count: bool,
}

impl Partial for Message {
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> ControlFlow<()> {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.usage.extend(members(&event["message"]["usage"])),
            "content_block_start" => {
                let block = &event["content_block"];
                show(&block["text"], Delta::Text, on_delta);
                show(&block["name"], Delta::ToolCall, on_delta);
                self.blocks.insert(index, members(block).collect());
            }
            "content_block_delta" => {
                show(&delta["text"], Delta::Text, on_delta);
                show(&delta["thinking"], Delta::Reasoning, on_delta);
                show(&delta["partial_json"], Delta::Arguments, on_delta);
                let block = self.blocks.entry(index).or_default();
                for key in ["text", "thinking", "signature", "partial_json"] {
                    if let Some(piece) = delta[key].as_str() {
                        append(block, key, piece);
                    }
                }
            }
            "message_delta" => {
                self.usage.extend(members(&event["usage"]));
                if delta["stop_reason"].is_string() {
                    self.stop_reason = delta["stop_reason"].clone();
                }
                self.has_last_count |= !self.stop_reason.is_null() && event["usage"].is_object();
            }
            "message_stop" => return ControlFlow::Break(()),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn is_whole(&self) -> bool {
        !self.stop_reason.is_null()
    }

    fn has_output(&self) -> bool {
        !self.blocks.is_empty()
    }

    fn into_body(self: Box<Self>) -> Map<String, Value> {
        // The usage in the first event is partial, and must not be taken for that of the whole
        // reply.
        let usage = (self.has_last_count || !self.is_whole()).then_some(self.usage);
        let blocks = self.blocks.into_values().map(|mut block| {
            if let Some(json) = block.remove("partial_json") {
                block.insert("input".to_owned(), received_arguments(&json));
            }
            block
        });
        Map::from_iter([
            ("content".to_owned(), blocks.collect()),
            ("stop_reason".to_owned(), self.stop_reason),
            ("usage".to_owned(), usage.into()),
        ])
    }
}
