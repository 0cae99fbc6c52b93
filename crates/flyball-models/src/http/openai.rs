//! The bodies of chat completions.

use flyball_contracts::Usd;
use flyball_contracts::model::{Finish, Message, Reply, Request, ToolCall, Usage};
use serde_json::{Value, json};

use super::{arguments_object, schema, unsupported};
use crate::{CapField, Endpoint, Price, Result};

const OPENROUTER: Option<&str> = Some("openrouter");

pub(super) fn body(endpoint: &Endpoint, price: &Price, request: &Request) -> Result<Value> {
    let system = request.system().map(|text| Ok(json!({"role": "system", "content": text})));
    let messages = system.into_iter().chain(request.messages().iter().map(message));
    let messages = messages.collect::<Result<Vec<_>>>()?;
    let mut body = json!({"model": endpoint.name, "messages": messages});
    body[match endpoint.cap_field() {
        CapField::MaxTokens => "max_tokens",
        CapField::MaxCompletionTokens => "max_completion_tokens",
    }] = request.max_output_tokens().into();
    if !request.tools().is_empty() {
        let tools =
            request.tools().iter().map(|tool| json!({"type": "function", "function": tool}));
        body["tools"] = tools.collect();
    }
    if let Some(schema) = request.schema().map(schema::portable) {
        let format =
            json!({"name": "reply", "strict": schema::is_strict(&schema), "schema": schema});
        body["response_format"] = json!({"type": "json_schema", "json_schema": format});
    }
    if let Some(effort) = &endpoint.effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    match endpoint.provider() {
        // Left out, it follows the project's settings, which may choose a dearer tier.
        Some("openai") => body["service_tier"] = "default".into(),
        OPENROUTER => {
            body["provider"] = routing(price, body.to_string().len() as u64)?;
            if endpoint.name.starts_with("anthropic/") && !request.tools().is_empty() {
                body["cache_control"] = json!({"type": "ephemeral"});
            }
        }
        _ => {}
    }
    Ok(body)
}

/// Keeps OpenRouter from choosing a host that costs more than the bound assumes, or drops the cap.
fn routing(price: &Price, input: u64) -> Result<Value> {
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

fn message(message: &Message) -> Result<Value> {
    Ok(match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::ToolResult { call, content, .. } => {
            json!({"role": "tool", "tool_call_id": call, "content": content})
        }
        Message::Assistant(reply) => {
            let mut message = json!({"role": "assistant", "content": reply.text()});
            if !reply.tool_calls().is_empty() {
                message["tool_calls"] = reply.tool_calls().iter().map(sent_call).collect();
            }
            if let Some(details) = reply.provider_state().and_then(|it| it.get("reasoning_details"))
            {
                message["reasoning_details"] = details.clone();
            }
            message
        }
        other => return Err(unsupported(other)),
    })
}

fn sent_call(call: &ToolCall) -> Value {
    let arguments = arguments_object(call.arguments()).to_string();
    let function = json!({"name": call.name(), "arguments": arguments});
    json!({"id": call.id(), "type": "function", "function": function})
}

pub(super) fn reply(body: &Value) -> Option<Reply> {
    let choice = &body["choices"][0];
    let message = choice.get("message").filter(|message| message.is_object())?;
    let refusal = message["refusal"].as_str().filter(|text| !text.is_empty());
    let finish = match choice["finish_reason"].as_str() {
        _ if refusal.is_some() => Finish::Refused,
        None | Some("stop" | "tool_calls" | "function_call" | "eos") => Finish::Complete,
        Some("content_filter") => Finish::Refused,
        Some(_) => Finish::CutOff,
    };
    let text = refusal.or(message["content"].as_str()).unwrap_or_default();
    let calls = message["tool_calls"].as_array().into_iter().flatten().enumerate();
    let reply = calls.map(received_call).fold(Reply::new(text), Reply::with_tool_call);
    let details = message.get("reasoning_details").filter(|details| details.is_array());
    let state = details.map(|details| json!({"reasoning_details": details}));
    Some(state.into_iter().fold(reply, Reply::with_provider_state).with_finish(finish))
}

/// Arguments that are not JSON are kept as text, for the caller to object to.
fn received_call((index, call): (usize, &Value)) -> ToolCall {
    let arguments = match &call["function"]["arguments"] {
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        arguments => arguments.clone(),
    };
    let id = call["id"].as_str().map_or_else(|| format!("call_{index}"), str::to_owned);
    ToolCall::new(id, call["function"]["name"].as_str().unwrap_or_default(), arguments)
}

/// What OpenRouter says that it charged. With the user's own key, that is only its fee.
pub(super) fn billed(endpoint: &Endpoint, usage: &Value) -> Option<Usd> {
    let charged = usage["cost"].as_f64().filter(|_| endpoint.provider() == OPENROUTER)?;
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    (charged + upstream.filter(|_| usage["is_byok"] != false).unwrap_or(0.0)).try_into().ok()
}
