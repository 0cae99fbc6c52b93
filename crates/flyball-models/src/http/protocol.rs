//! Choosing among the three APIs.

use std::borrow::Cow;

use flyball_contracts::model::{Message, Reply, Request};
use serde_json::{Value, json};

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
    let messages = &*without_others_state(endpoint, messages);
    match endpoint.api() {
        Api::OpenAi => chat::messages(endpoint, messages),
        Api::Anthropic => anthropic::messages(messages),
        Api::Responses => responses::messages(messages),
    }
}

/// What one model wants handed back, such as signed reasoning, may be refused by another that goes on
/// with its conversation.
fn without_others_state<'a>(endpoint: &Endpoint, messages: &'a [Message]) -> Cow<'a, [Message]> {
    let mut kept = Cow::Borrowed(messages);
    for (at, message) in messages.iter().enumerate() {
        if let Message::Assistant(reply) = message
            && reply.served().is_some_and(|served| served.family() != endpoint.name)
        {
            kept.to_mut()[at] = Message::Assistant(reply.clone().with_provider_state(json!({})));
        }
    }
    kept
}

/// `None` if the body has no message in a shape that is known.
pub(super) fn reply(api: Api, body: &Value) -> Option<Reply> {
    match api {
        Api::OpenAi => chat::reply(body),
        Api::Anthropic => anthropic::reply(body),
        Api::Responses => responses::reply(body),
    }
}
