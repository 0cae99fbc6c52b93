//! The most tokens of input that a request can have.
//!
//! A token has at least a byte, but usually about four. So where a request extends one that the
//! server has counted, that count stands for the old part, and only the new part goes by its bytes.

use flyball_contracts::model::{Message, Reply, Request};
use flyball_contracts::{Fingerprint, Payload};
use serde_json::{Value, json};

use super::protocol;
use crate::price::MARGIN_TOKENS;
use crate::{Endpoint, Result};

/// The member of a reply's provider state that identifies the request that its usage counts.
const COUNTED: &str = "counted";
/// A lower count than this allows has left something out, such as the cached part.
pub const MAX_BYTES_A_TOKEN: u64 = 12;

/// `bytes` is the size of the request's body.
pub(super) fn input_tokens(endpoint: &Endpoint, request: &Request, bytes: u64) -> Result<u64> {
    let messages = request.messages();
    let last_reply = messages.iter().enumerate().rev().find_map(|(at, message)| match message {
        Message::Assistant(reply) => Some((at, reply)),
        _ => None,
    });
    let counted = last_reply.and_then(|(at, reply)| {
        let state = reply.provider_state()?.as_object()?;
        let is_same = *state.get(COUNTED)? == identity(endpoint, request, &messages[..at])?;
        Some((at, reply.usage().filter(|_| is_same)?, state.len() > 1))
    });
    let Some((at, usage, has_reasoning)) = counted else { return Ok(bytes + MARGIN_TOKENS) };

    let new = Value::from(protocol::messages(endpoint, &messages[at..])?).to_string().len();
    // A server that refuses the schema gets it again, in the instructions.
    let schema = request.schema().map_or(0, |schema| schema.to_string().len());
    // Reasoning goes back in a sealed form, which the server may expand to all that was written.
    let reasoning = if has_reasoning { usage.output() } else { 0 };
    let parts = [usage.input(), reasoning, new as u64, schema as u64, MARGIN_TOKENS];
    Ok(parts.into_iter().fold(0, u64::saturating_add))
}

/// Notes in a reply which request its usage counts, if that count can be built on.
pub(super) fn mark(reply: Reply, endpoint: &Endpoint, request: &Request, bytes: u64) -> Reply {
    // Ollama counts only what it has kept of a long request.
    let is_credible = endpoint.provider() != Some("ollama")
        && reply.usage().is_some_and(|usage| usage.input() >= bytes / MAX_BYTES_A_TOKEN);
    let Some(identity) = identity(endpoint, request, request.messages()).filter(|_| is_credible)
    else {
        return reply;
    };
    let mut state = reply.provider_state().cloned().unwrap_or_else(|| json!({}));
    state[COUNTED] = identity.into();
    reply.with_provider_state(state)
}

/// All that decides how many tokens a request with these messages has.
fn identity(endpoint: &Endpoint, request: &Request, messages: &[Message]) -> Option<String> {
    let server = endpoint.provider().unwrap_or(endpoint.base_url());
    let model = (server, endpoint.api(), &endpoint.name, &endpoint.effort);
    let whole = (model, request.system(), request.tools(), request.schema(), messages);
    Some(Fingerprint::of(Payload::canonical(&whole).ok()?.json()).to_string())
}
