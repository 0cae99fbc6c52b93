//! The bodies of Anthropic's messages.

use flyball_contracts::model::{Finish, Message, Reply, Request, ToolCall};
use serde_json::{Value, json};

use super::form::{Form, Format};
use super::parts::{sent_arguments, unsupported};
use super::schema;
use crate::{Endpoint, Result};

pub(super) fn body(
    endpoint: &Endpoint,
    request: &Request,
    mut messages: Vec<Value>,
    form: Form,
) -> Value {
    // A write to the cache costs more, so it is made only where another turn is likely.
    let last = messages.last_mut().and_then(|it| it["content"].as_array_mut()?.last_mut());
    if let Some(last) = last.filter(|_| !request.tools().is_empty()) {
        last["cache_control"] = json!({"type": "ephemeral"});
    }

    let mut body = json!({"model": endpoint.name, "max_tokens": request.max_output_tokens()});
    body["messages"] = messages.into();
    if let Some(system) = form.instructions(request) {
        body["system"] = system.into();
    }
    if !request.tools().is_empty() {
        let tools = request.tools().iter().map(|tool| {
            let (name, description) = (tool.name(), tool.description());
            json!({"name": name, "description": description, "input_schema": tool.parameters()})
        });
        body["tools"] = tools.collect();
    }
    if let Some(schema) = request.schema().filter(|_| form.format == Format::Schema) {
        let schema = schema::portable(schema);
        body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }
    if let Some(effort) = &endpoint.effort {
        body["output_config"]["effort"] = effort.as_str().into();
    }
    body
}

pub(super) fn messages(messages: &[Message]) -> Result<Vec<Value>> {
    // All the results of one turn's tools must come in one message.
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in messages {
        let (role, blocks) = blocks(message)?;
        match turns.last_mut() {
            Some((last, content)) if *last == role => content.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    Ok(turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect())
}

fn blocks(message: &Message) -> Result<(&'static str, Vec<Value>)> {
    // A block of blank text is refused, and so is a message with no block.
    let text = |text: &str| json!({"type": "text", "text": if text.trim().is_empty() { "(nothing)" } else { text }});
    Ok(match message {
        Message::User(words) => ("user", vec![text(words)]),
        Message::ToolResult { call, content, .. } => {
            ("user", vec![json!({"type": "tool_result", "tool_use_id": call, "content": content})])
        }
        Message::Assistant(reply) => {
            if let Some(content) = reply.provider_state().and_then(|it| it["content"].as_array()) {
                let is_blank =
                    |it: &Value| it["text"].as_str().is_some_and(|it| it.trim().is_empty());
                let kept = content.iter().filter(|it| it.is_object() && !is_blank(it));
                return Ok(("assistant", kept.cloned().collect()));
            }
            let calls = reply.tool_calls().iter().map(|call| {
                let input = sent_arguments(call.arguments());
                json!({"type": "tool_use", "id": call.id(), "name": call.name(), "input": input})
            });
            let has_words = reply.tool_calls().is_empty() || !reply.text().trim().is_empty();
            ("assistant", has_words.then(|| text(reply.text())).into_iter().chain(calls).collect())
        }
        other => return Err(unsupported(other)),
    })
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let content = body["content"].as_array()?;
    let of_type = |kind: &'static str| content.iter().filter(move |block| block["type"] == kind);
    let text: String = of_type("text").filter_map(|block| block["text"].as_str()).collect();
    let calls = of_type("tool_use").map(|block| {
        let [id, name] = ["id", "name"].map(|key| block[key].as_str().unwrap_or_default());
        ToolCall::new(id, name, block["input"].clone())
    });
    let finish = match body["stop_reason"].as_str() {
        Some("end_turn" | "stop_sequence" | "tool_use") => Finish::Complete,
        Some("refusal") => Finish::Refused,
        Some("model_context_window_exceeded") => Finish::ContextFull,
        // More room would not help, and Anthropic says not to run such a reply's calls.
        Some("schema_enforcement_failed") => {
            return Some(Reply::new(text).with_flaw("the reply does not fit its schema"));
        }
        _ => Finish::CutOff,
    };
    let reply = calls.fold(Reply::new(text), Reply::with_tool_call).with_finish(finish);
    // Thinking is signed, and must go back exactly as it came. If it was cut off it has no signature.
    let has_thought = of_type("thinking").chain(of_type("redacted_thinking")).next().is_some();
    Some(match has_thought && (finish == Finish::Complete || !reply.tool_calls().is_empty()) {
        true => reply.with_provider_state(json!({"content": content})),
        false => reply,
    })
}
