//! What a failure cost, and whether another attempt can succeed.

use flyball_contracts::Spend;
use flyball_contracts::model::{Finish, ModelError};
use serde_json::Value;

use super::transport::{Refusal, passing};
use crate::{Api, Endpoint};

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
const LASTING: &[&str] = &[
    "invalid_request_error",
    "authentication_error",
    "permission_error",
    "billing_error",
    "invalid_prompt",
    "_policy",
];

/// Why a request could not be answered, where its sender can work around that and an error would
/// stop it.
pub(super) fn finish_of(refusal: &Refusal) -> Option<Finish> {
    match refusal.status {
        413 => Some(Finish::ContextFull),
        400 => finish_in(&refusal.body),
        _ => None,
    }
}

/// Like `finish_of`, for the text of an error.
pub fn finish_in(error: &str) -> Option<Finish> {
    let filtered = || mentions(error, FILTERED).then_some(Finish::Refused);
    mentions(error, TOO_LONG).then_some(Finish::ContextFull).or_else(filtered)
}

/// The error for a status that is no success. A server that failed may have billed all the same.
pub(super) fn of(refusal: &Refusal, endpoint: &Endpoint) -> ModelError {
    let Refusal { status, retry_after, body } = refusal;
    let said = message_in(body);
    let fix = fix(refusal, endpoint).map(|fix| format!("; {fix}")).unwrap_or_default();
    let error = ModelError::new(format!("HTTP {status}: {said}{fix}"));
    let error = if is_free(endpoint, *status, body) { error.with_cost(Spend::ZERO) } else { error };
    let can_pass = can_pass((*status).into(), body) || (*status == 402 && retry_after.is_some());
    if can_pass { error.with_retry_after(retry_after.unwrap_or_default()) } else { error }
}

pub(super) fn is_free(endpoint: &Endpoint, status: u16, body: &str) -> bool {
    match (endpoint.provider(), status) {
        (_, ..500) | (Some("anthropic"), 529) | (Some("google"), 500 | 503) => true,
        (_, 503) => is_turned_away(endpoint, body),
        _ => false,
    }
}

fn fix(refusal: &Refusal, endpoint: &Endpoint) -> Option<String> {
    let fix = match (refusal.status, endpoint.key_env(), endpoint.shutdown_date()) {
        (401 | 403, Some(name), _) => return Some(format!("check the key in {name}")),
        (401 | 403, None, _) => "name the key's variable with `key_env`, and start afresh",
        (400 | 404, ..) if endpoint.api() == Api::OpenAi && refusal.body.contains("/responses") => {
            "start a new run with `api = \"responses\"` for this model"
        }
        (404, ..)
            if endpoint.provider() == Some("openrouter") && refusal.body.contains("ndpoints") =>
        {
            "no host at OpenRouter has the model's features at its price; run `flyball prices \
             update`, or start a new run with a higher `price_percent`"
        }
        (404, _, Some(date)) => {
            return Some(format!("this model's shutdown date is {date}; choose a current one"));
        }
        (300..=399 | 404 | 405, ..) => {
            "check the address, the API and the model's name, and start afresh"
        }
        _ => return None,
    };
    Some(fix.to_owned())
}

/// Whether an error is the provider's own word that it had no room for the request. That costs
/// nothing if it comes before any output.
pub(super) fn is_turned_away(endpoint: &Endpoint, error: &str) -> bool {
    let marks: &[&str] = match endpoint.provider() {
        Some("anthropic") => &["overloaded_error", "rate_limit_error"],
        Some("openai" | "azure") => {
            &["server_is_overloaded", "slow_down", "rate_limit_exceeded", "insufficient_quota"]
        }
        _ => &[],
    };
    mentions(error, marks)
}

/// The error that a success carries, if it does.
pub fn error_in(body: &Value) -> Option<&Value> {
    [&body["error"], &body["choices"][0]["error"]].into_iter().find(|it| !it.is_null())
}

pub(super) fn inside(error: &Value) -> ModelError {
    let text = error.to_string();
    let message = format!("the reply is an error: {}", said(error, &text));
    let can_pass = match error["code"].as_u64() {
        Some(status) => can_pass(status, &text),
        None => !mentions(&text, LASTING) && !mentions(&text, EXHAUSTED),
    };
    if can_pass { passing(message) } else { ModelError::new(message) }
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

/// The start of what the body of a refusal says.
pub fn message_in(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    // Google puts its error in a list.
    said(&json.get(0).unwrap_or(&json)["error"], body)
}

fn said(error: &Value, otherwise: &str) -> String {
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(otherwise);
    let message = if message.trim().is_empty() { "no message" } else { message };
    excerpt(message.trim().trim_end_matches('.'))
}

pub(super) fn excerpt(text: &str) -> String {
    text.chars().take(MAX_MESSAGE_CHARS).collect()
}
