//! Putting a stream's events together as the body that the same reply has unstreamed.
//!
//! An event may have any shape, so nothing here indexes into a value in order to change it.

mod anthropic;
mod chat;
mod responses;

use std::ops::ControlFlow;

use flyball_contracts::model::{Delta, OnDelta};
use serde_json::{Map, Value, json};

use super::failure;
use crate::Api;

/// One API's reply in the making.
trait Partial: Send {
    /// Takes an event, and says whether it is the last.
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> ControlFlow<()>;

    /// Takes the `[DONE]` with which some streams end.
    fn close(&mut self) {}

    /// Whether the server has said how the reply ends.
    fn is_whole(&self) -> bool;

    /// Whether the model has begun to write, if only thoughts that are not shown.
    fn has_output(&self) -> bool;

    fn into_body(self: Box<Self>) -> Map<String, Value>;
}

/// A stream so far.
pub struct Assembler {
    partial: Box<dyn Partial>,
    error: Option<Value>,
}

/// A stream that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Assembled {
    /// The reply, as it would have come unstreamed.
    pub body: Value,
    /// Whether the reply is complete. If not, it is of no use, and any usage in the body is
    /// partial.
    pub is_whole: bool,
    pub(super) has_output: bool,
}

impl Assembler {
    /// One that has had no event.
    pub fn new(api: Api) -> Self {
        let partial: Box<dyn Partial> = match api {
            Api::OpenAi => Box::<chat::Completion>::default(),
            Api::Anthropic => Box::<anthropic::Message>::default(),
            Api::Responses => Box::<responses::Response>::default(),
        };
        Self { partial, error: None }
    }

    /// Takes the data of an event, and says whether to read on.
    pub fn push(&mut self, data: &str, on_delta: OnDelta<'_>) -> ControlFlow<()> {
        let event: Value = match data.trim() {
            "[DONE]" => {
                self.partial.close();
                return ControlFlow::Break(());
            }
            // This is a server's way to keep the connection open.
            other if !other.starts_with('{') => return ControlFlow::Continue(()),
            json => json.parse().unwrap_or_else(
                |_| json!({"error": format!("an event is not JSON: {}", failure::excerpt(json))}),
            ),
        };
        let flow = self.partial.push(&event, on_delta);
        let stated = [&event, &event["response"]].into_iter().find_map(failure::error_in);
        self.error = stated.or((event["type"] == "error").then_some(&event)).cloned();
        if self.error.is_some() { ControlFlow::Break(()) } else { flow }
    }

    /// What the events add up to.
    pub fn finish(self) -> Assembled {
        let (is_whole, has_output) = (self.partial.is_whole(), self.partial.has_output());
        let mut body = self.partial.into_body();
        body.extend(self.error.map(|error| ("error".to_owned(), error)));
        Assembled { body: body.into(), is_whole, has_output }
    }
}

impl std::fmt::Debug for Assembler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Assembler").finish_non_exhaustive()
    }
}

/// Passes on a member's text, if it has any.
fn show<'a>(piece: &'a Value, kind: fn(&'a str) -> Delta<'a>, on_delta: OnDelta<'_>) {
    if let Some(text) = piece.as_str().filter(|text| !text.is_empty()) {
        on_delta(kind(text));
    }
}

/// Adds to a member's text.
fn append(object: &mut Map<String, Value>, key: &str, piece: &str) {
    match object.get_mut(key) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => drop(object.insert(key.to_owned(), piece.into())),
    }
}

/// The members that are not null, or none if this is no object.
fn members(object: &Value) -> impl Iterator<Item = (String, Value)> {
    let members = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    members.map(|(name, value)| (name.clone(), value.clone()))
}

#[cfg(test)]
#[test]
fn no_stream_makes_a_panic() {
    use flyball_tests::server::{Received, Say};
    for (api, path) in
        [(Api::OpenAi, "/"), (Api::Anthropic, "/messages"), (Api::Responses, "/responses")]
    {
        let request = Received {
            path: path.into(),
            query: String::new(),
            headers: Default::default(),
            body: Value::Null,
        };
        let says = [Say::text("Hi"), Say::call("read", json!({"a": 1}))];
        let samples =
            says.map(|say| request.events(&request.body_of(say.thoughtfully(), 9, 9)).join("\n"));
        flyball_tests::fuzz::fuzz(&samples.each_ref().map(String::as_str), |text| {
            let mut assembler = Assembler::new(api);
            let _ = text.lines().try_for_each(|data| assembler.push(data, &mut |_| ()));
            let assembled = assembler.finish();
            super::protocol::reply(api, &assembled.body).is_some() && assembled.is_whole
        });
    }
}
