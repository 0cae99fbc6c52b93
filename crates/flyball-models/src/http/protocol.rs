//! Choosing among the three APIs.

use flyball_contracts::model::{Message, Reply, Request};
use serde_json::Value;

use super::form::Form;
use super::{anthropic, chat, responses};
use crate::{Api, Endpoint, Price, Result};

pub(super) fn body(
    endpoint: &Endpoint,
    ceiling: &Price,
    request: &Request,
    form: Form,
) -> Result<Value> {
    let messages = messages(endpoint, request.messages())?;
    let mut body = match endpoint.api() {
        Api::OpenAi => chat::body(endpoint, ceiling, request, messages, form)?,
        Api::Anthropic => anthropic::body(endpoint, request, messages, form),
        Api::Responses => responses::body(endpoint, request, messages, form),
    };
    if form.streams {
        body["stream"] = true.into();
    }
    if endpoint.provider() == Some("openai") && endpoint.api() != Api::Anthropic {
        // If the tier were left out, the provider's project settings could choose a dearer one.
        body["service_tier"] = "default".into();
    }
    Ok(body)
}

/// Messages as they are sent.
pub(super) fn messages(endpoint: &Endpoint, messages: &[Message]) -> Result<Vec<Value>> {
    match endpoint.api() {
        Api::OpenAi => chat::messages(endpoint, messages),
        Api::Anthropic => anthropic::messages(messages),
        Api::Responses => responses::messages(messages),
    }
}

/// `None` if the body has no message in a shape that is known.
pub(super) fn reply(api: Api, body: &Value) -> Option<Reply> {
    match api {
        Api::OpenAi => chat::reply(body),
        Api::Anthropic => anthropic::reply(body),
        Api::Responses => responses::reply(body),
    }
}
