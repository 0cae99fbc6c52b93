//! What a failure cost, and whether another attempt can succeed.

use std::time::Duration;

use flyball_contracts::Spend;
use flyball_contracts::model::{Finish, ModelError};
use serde_json::Value;

use super::transport::Response;
use crate::Endpoint;

const MAX_MESSAGE_CHARS: usize = 500;

/// Parts of the codes with which a 429 means that the money is gone, and not that the pace is high.
const EXHAUSTED: &[&str] =
    &["insufficient_quota", "credit_balance_exhausted", "spend_limit", "usage_limit_exceeded"];

/// How OpenAI, llama.cpp, vLLM and OpenRouter, and Anthropic refuse a request for its length.
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "prompt is too long",
];

const FILTERED: &[&str] = &["content_filter", "content_policy_violation", "invalid_prompt"];

/// The errors inside a success that no retry mends, besides those with a status as their code.
const LASTING: &[&str] =
    &["invalid_request_error", "authentication_error", "permission_error", "billing_error"];

/// A failure of unknown cost, after which another attempt may succeed.
pub(super) fn passing(message: impl Into<String>) -> ModelError {
    ModelError::new(message).with_retry_after(Duration::ZERO)
}

/// A refusal of this one request, which its sender can work around where an error would stop it.
pub(super) fn refusal(response: &Response) -> Option<Finish> {
    match response.status {
        413 => Some(Finish::ContextFull),
        400 if mentions(&response.body, TOO_LONG) => Some(Finish::ContextFull),
        400 if mentions(&response.body, FILTERED) => Some(Finish::Refused),
        _ => None,
    }
}

/// The error for a status that is no success. A server that failed may have billed all the same.
pub(super) fn of(response: &Response, endpoint: &Endpoint) -> ModelError {
    let Response { status, retry_after, body } = response;
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let fix = match (status, endpoint.key_env()) {
        (401 | 403, Some(name)) => format!("; check the key in {name}"),
        (401 | 403, None) => {
            "; name the key's variable with `key_env`, and start afresh".to_owned()
        }
        (300..=399 | 404 | 405, _) => {
            "; check the address, the API and the model's name".to_owned()
        }
        _ => String::new(),
    };
    let error = ModelError::new(format!("HTTP {status}: {}{fix}", said(&json["error"], body)));
    let error = if *status < 500 { error.with_cost(Spend::ZERO) } else { error };
    let can_pass = can_pass((*status).into(), body) || (*status == 402 && retry_after.is_some());
    if can_pass { error.with_retry_after(retry_after.unwrap_or_default()) } else { error }
}

/// The error that a success carries, if it does.
pub(super) fn inside(body: &Value) -> Option<ModelError> {
    let error =
        [&body["error"], &body["choices"][0]["error"]].into_iter().find(|it| !it.is_null())?;
    let text = error.to_string();
    let message = format!("the reply is an error: {}", said(error, &text));
    let can_pass = match error["code"].as_u64() {
        Some(status) => can_pass(status, &text),
        None => !mentions(&text, LASTING) && !mentions(&text, EXHAUSTED),
    };
    Some(if can_pass { passing(message) } else { ModelError::new(message) })
}

fn can_pass(status: u64, text: &str) -> bool {
    match status {
        429 => !mentions(text, EXHAUSTED),
        501 | 505 => false,
        _ => matches!(status, 408 | 409 | 500..),
    }
}

fn mentions(text: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| text.contains(mark))
}

fn said(error: &Value, otherwise: &str) -> String {
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(otherwise);
    let message = if message.trim().is_empty() { "no message" } else { message };
    message.trim().trim_end_matches('.').chars().take(MAX_MESSAGE_CHARS).collect()
}
