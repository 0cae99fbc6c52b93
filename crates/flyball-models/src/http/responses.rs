//! The bodies of OpenAI's Responses. Nothing is stored on the server, so each request holds the whole
//! conversation, with the model's reasoning in its encrypted form.

use flyball_contracts::model::{Finish, Message, Reply, Request, ToolCall};
use serde_json::{Value, json};

use super::form::{Form, Format};
use super::parts::{list_at, received_arguments, sent_arguments, text_at, unsupported};
use super::schema;
use crate::{Endpoint, Result};

pub(super) fn body(endpoint: &Endpoint, request: &Request, input: Vec<Value>, form: Form) -> Value {
    let cap = request.max_output_tokens();
    let mut body = json!({"model": endpoint.name, "max_output_tokens": cap, "store": false});
    body["input"] = input.into();
    // These models do not reason, and refuse to be asked for their reasoning.
    if !endpoint.name.starts_with("gpt-4") {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if let Some(instructions) = form.instructions(request) {
        body["instructions"] = instructions.into();
    }
    if !request.tools().is_empty() {
        // Here tools are strict unless they say otherwise, which would forbid optional arguments.
        let tools = request.tools().iter().map(|tool| {
            json!({
                "type": "function", "name": tool.name(), "description": tool.description(),
                "parameters": tool.parameters(), "strict": false,
            })
        });
        body["tools"] = tools.collect();
    }
    match (request.schema(), form.format) {
        (Some(schema), Format::Schema) => {
            body["text"]["format"] = schema::for_openai(schema);
            body["text"]["format"]["type"] = "json_schema".into();
        }
        (Some(_), Format::Object) => body["text"]["format"] = json!({"type": "json_object"}),
        _ => {}
    }
    if let Some(effort) = &endpoint.effort {
        body["reasoning"] = json!({"effort": effort});
    }
    body
}

pub(super) fn messages(messages: &[Message]) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => items.push(json!({"role": "user", "content": text})),
            Message::ToolResult { call, content, .. } => items
                .push(json!({"type": "function_call_output", "call_id": call, "output": content})),
            Message::Assistant(reply) => items.extend(assistant(reply)),
            other => return Err(unsupported(other)),
        }
    }
    Ok(items)
}

fn assistant(reply: &Reply) -> Vec<Value> {
    if let Some(output) = reply.provider_state().and_then(|state| state["output"].as_array()) {
        return output.clone();
    }
    let calls = reply.tool_calls().iter().map(|call| {
        let arguments = sent_arguments(call.arguments()).to_string();
        json!({"type": "function_call", "call_id": call.id(), "name": call.name(), "arguments": arguments})
    });
    let has_words = reply.tool_calls().is_empty() || !reply.text().is_empty();
    let words = json!({"type": "message", "role": "assistant", "content": reply.text()});
    has_words.then_some(words).into_iter().chain(calls).collect()
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let output = body["output"].as_array()?;
    let of_type = |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
    // A model may remark on its work before it answers. The remarks are no part of the answer.
    let has_answer = of_type("message").any(|item| item["phase"] == "final_answer");
    let messages = of_type("message").filter(|item| !has_answer || item["phase"] != "commentary");
    let parts: Vec<_> = messages.flat_map(|item| list_at(item, "content")).collect();
    let refusal = parts.iter().find_map(|part| text_at(part, "refusal"));
    let text = || parts.iter().filter_map(|part| text_at(part, "text")).collect();
    let finish = match (body["status"].as_str(), body["incomplete_details"]["reason"].as_str()) {
        _ if refusal.is_some() => Finish::Refused,
        (_, Some("content_filter")) => Finish::Refused,
        (None | Some("completed"), _) => Finish::Complete,
        (Some("incomplete"), _) => Finish::CutOff,
        _ => return None,
    };
    let calls = of_type("function_call").map(|item| {
        let [id, name] = ["call_id", "name"].map(|key| item[key].as_str().unwrap_or_default());
        ToolCall::new(id, name, received_arguments(&item["arguments"]))
    });
    let reply = Reply::new(refusal.map_or_else(text, str::to_owned));
    let reply = calls.fold(reply, Reply::with_tool_call).with_finish(finish);

    // Reasoning that came with no content could only be looked up by its id, and nothing is stored.
    let can_go_back = of_type("reasoning")
        .all(|it| text_at(it, "encrypted_content").is_some() || !list_at(it, "content").is_empty());
    let has_more = output.iter().any(|it| it["type"] == "reasoning" || it["phase"].is_string());
    Some(match has_more && can_go_back && finish == Finish::Complete {
        true => reply.with_provider_state(json!({"output": output})),
        false => reply,
    })
}
