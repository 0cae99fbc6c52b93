//! What the APIs' bodies have in common.

use flyball_contracts::model::Message;
use serde_json::{Value, json};

use crate::Error;

/// A tool's arguments as they are sent back. Servers refuse a history in which they are no object.
pub(super) fn sent_arguments(arguments: &Value) -> Value {
    Value::Object(arguments.as_object().cloned().unwrap_or_default())
}

/// Arguments that are not JSON are kept as text, for the caller to object to.
pub(super) fn received_arguments(arguments: &Value) -> Value {
    match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        arguments => arguments.clone(),
    }
}

/// A member's text, unless it is missing or empty.
pub(super) fn text_at<'a>(value: &'a Value, key: &str) -> Option<&'a str> {
    value[key].as_str().filter(|text| !text.is_empty())
}

/// The elements of a member, or none if it is no list.
pub(super) fn list_at<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn unsupported(message: &Message) -> Error {
    Error::invalid(format!("this client cannot send {message:?}; update it"))
}
