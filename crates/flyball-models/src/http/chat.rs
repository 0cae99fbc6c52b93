//! The bodies of chat completions, as OpenAI and the servers that imitate it have them.

use flyball_contracts::Usd;
use flyball_contracts::model::{Finish, Message, Reply, Request, ToolCall, Usage};
use serde_json::{Map, Value, json};

use super::form::{Form, Format};
use super::parts::{list_at, received_arguments, sent_arguments, text_at, unsupported};
use super::schema;
use crate::{CapField, Endpoint, Price, Result};

const OPENROUTER: Option<&str> = Some("openrouter");

pub(super) fn body(
    endpoint: &Endpoint,
    ceiling: &Price,
    request: &Request,
    messages: Vec<Value>,
    form: Form,
) -> Result<Value> {
    let system = form.instructions(request).map(|text| json!({"role": "system", "content": text}));
    let mut body = json!({"model": endpoint.name});
    body["messages"] = system.into_iter().chain(messages).collect();
    body[match endpoint.cap_field() {
        CapField::MaxTokens => "max_tokens",
        CapField::MaxCompletionTokens => "max_completion_tokens",
    }] = request.max_output_tokens().into();
    if !request.tools().is_empty() {
        let tools =
            request.tools().iter().map(|tool| json!({"type": "function", "function": tool}));
        body["tools"] = tools.collect();
    }
    match (request.schema(), form.format) {
        (Some(schema), Format::Schema) => {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": schema::for_openai(schema)});
        }
        (Some(_), Format::Object) => body["response_format"] = json!({"type": "json_object"}),
        _ => {}
    }
    if let Some(effort) = &endpoint.effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    if form.streams {
        body["stream_options"] = json!({"include_usage": true});
    }
    if endpoint.provider() == OPENROUTER {
        body["provider"] = routing(ceiling, body.to_string().len() as u64)?;
        if endpoint.name.starts_with("anthropic/") && !request.tools().is_empty() {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    Ok(body)
}

/// Keeps OpenRouter from choosing a host that costs more than the bound assumes, or drops the cap.
pub(super) fn routing(price: &Price, input: u64) -> Result<Value> {
    const MILLION: u64 = 1_000_000;
    let mut routing = json!({"require_parameters": true});
    if price.is_known() {
        let prompt = price.cost(Usage::new(input, 0))?.usd();
        let completion = price.cost(Usage::new(input, MILLION))?.usd().saturating_sub(prompt);
        let prompt = Usd::nanos(prompt.as_nanos().saturating_mul(MILLION).div_ceil(input));
        routing["max_price"] = json!({"prompt": prompt, "completion": completion});
    }
    Ok(routing)
}

pub(super) fn messages(endpoint: &Endpoint, messages: &[Message]) -> Result<Vec<Value>> {
    let sent = |message: &Message| match message {
        Message::User(text) => Ok(json!({"role": "user", "content": text})),
        Message::ToolResult { call, content, .. } => {
            Ok(json!({"role": "tool", "tool_call_id": call, "content": content}))
        }
        Message::Assistant(reply) => Ok(assistant(endpoint, reply)),
        other => Err(unsupported(other)),
    };
    messages.iter().map(sent).collect()
}

/// An earlier reply, with all that the server had added to it and to its calls.
fn assistant(endpoint: &Endpoint, reply: &Reply) -> Value {
    let state = reply.provider_state().unwrap_or(&Value::Null);
    let mut message = json!({"role": "assistant", "content": reply.text()});
    if endpoint.provider() == Some("deepseek") {
        // It wants this member even of a turn in which the model did not think.
        message["reasoning_content"] = "".into();
    }
    // Replies of the first release kept this member alone.
    if let Some(details) = state.get("reasoning_details") {
        message["reasoning_details"] = details.clone();
    }
    add_members(&mut message, &state["message"]);
    if !reply.tool_calls().is_empty() {
        let calls = reply.tool_calls().iter().enumerate().map(|(index, call)| {
            let arguments = sent_arguments(call.arguments()).to_string();
            let function = json!({"name": call.name(), "arguments": arguments});
            let mut sent = json!({"id": call.id(), "type": "function", "function": function});
            add_members(&mut sent, &state["calls"][index]);
            sent
        });
        message["tool_calls"] = calls.collect();
    }
    message
}

fn add_members(object: &mut Value, members: &Value) {
    for (name, value) in members.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let choice = &body["choices"][0];
    let message = choice.get("message").filter(|message| message.is_object())?;
    let refusal = text_at(message, "refusal");
    let finish = match &*choice["finish_reason"].as_str().unwrap_or_default().to_lowercase() {
        _ if refusal.is_some() => Finish::Refused,
        "" | "stop" | "stop_sequence" | "end_turn" | "eos" | "eos_token" => Finish::Complete,
        "tool_calls" | "tool_call" | "tool_use" | "function_call" => Finish::Complete,
        "content_filter" => Finish::Refused,
        _ => Finish::CutOff,
    };
    let mut text = refusal.map(str::to_owned).or_else(|| text_of(&message["content"]))?;

    let older_call = message.get("function_call").filter(|call| call.is_object());
    let older_call = older_call.map(|function| json!({"function": function}));
    let calls = match list_at(message, "tool_calls") {
        [] => older_call.as_slice(),
        calls => calls,
    };
    if text.trim().is_empty() && calls.is_empty() && finish == Finish::Complete {
        // A server that expects thinking takes the answer for it if the model does not think.
        let reasoning = text_at(message, "reasoning_content").or(text_at(message, "reasoning"));
        if let Some(answer) = reasoning.filter(|it| it.parse::<Map<_, _>>().is_ok()) {
            text = answer.to_owned();
        }
    }
    let received = calls.iter().enumerate().map(received_call);
    let reply = received.fold(Reply::new(text), Reply::with_tool_call).with_finish(finish);

    let mut own = members_besides(message, &["role", "tool_calls", "function_call"]);
    own.retain(|name, value| name != "content" || value.is_array());
    let of_calls: Vec<_> =
        calls.iter().map(|it| members_besides(it, &["id", "type", "function", "index"])).collect();
    Some(match own.is_empty() && of_calls.iter().all(Map::is_empty) {
        true => reply,
        false => reply.with_provider_state(json!({"message": own, "calls": of_calls})),
    })
}

/// The words of a content, which may be a list of parts. `None` if it has some other shape.
pub(super) fn text_of(content: &Value) -> Option<String> {
    match content {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        Value::Array(parts) => parts.iter().map(text_of).collect(),
        part => match part["type"].as_str()? {
            "text" | "output_text" => Some(part["text"].as_str()?.to_owned()),
            "thinking" | "reasoning" | "redacted_thinking" => Some(String::new()),
            _ => None,
        },
    }
}

/// The members that hold something, but for those named.
fn members_besides(object: &Value, known: &[&str]) -> Map<String, Value> {
    let members = object.as_object().into_iter().flatten();
    let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    let others =
        members.filter(|(name, value)| !known.contains(&name.as_str()) && !is_empty(value));
    others.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn received_call((index, call): (usize, &Value)) -> ToolCall {
    let id = text_at(call, "id").map_or_else(|| format!("call_{index}"), str::to_owned);
    let name = call["function"]["name"].as_str().unwrap_or_default();
    ToolCall::new(id, name, received_arguments(&call["function"]["arguments"]))
}

/// What OpenRouter says that it charged. With the user's own key, that is only its fee.
pub(super) fn billed(endpoint: &Endpoint, usage: &Value) -> Option<Usd> {
    let charged = usage["cost"].as_f64().filter(|_| endpoint.provider() == OPENROUTER)?;
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    (charged + upstream.filter(|_| usage["is_byok"] != false).unwrap_or(0.0)).try_into().ok()
}
