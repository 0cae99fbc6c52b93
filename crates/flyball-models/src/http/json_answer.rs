//! Finding the JSON in a reply. Where a server enforces no schema, models put thoughts before it, a
//! Markdown fence around it, or a sentence on either side.

use flyball_contracts::model::Reply;
use serde_json::{Deserializer, Value};

use super::schema::Validator;

const THINKING_TAGS: &[&str] = &["think", "thinking", "thought", "reasoning"];
/// Past so many brackets that open no answer, the text is taken to have none.
const MAX_CANDIDATES: usize = 200;

struct Found<'t> {
    json: &'t str,
    value: Value,
    /// With words on both sides, the model may only be quoting it.
    is_in_a_sentence: bool,
}

/// The reply with only its JSON as its text, or with what is wrong with it.
pub(super) fn checked(reply: Reply, validator: &Validator) -> Reply {
    match find(reply.text(), validator).map(str::to_owned) {
        Ok(json) => reply.with_text(json),
        Err(flaw) => reply.with_flaw(flaw),
    }
}

fn find<'t>(text: &'t str, validator: &Validator) -> Result<&'t str, String> {
    let is_json = |text: &str| text.parse::<Value>().is_ok();
    let text = if is_json(text) { text } else { unfenced(after_thinking(text)) };
    let not_json = match text.parse::<Value>() {
        Ok(value) => return validator.flaw(&value).map_or(Ok(text), Err),
        Err(_) if text.trim().is_empty() => return Err("the reply has no answer".to_owned()),
        Err(error) => format!("the reply is not plain JSON: {error}"),
    };
    let (valid, invalid): (Vec<_>, Vec<_>) =
        values_in(text).into_iter().partition(|it| validator.flaw(&it.value).is_none());
    if valid.iter().any(|it| it.value != valid[0].value) {
        return Err("the reply has several different answers".to_owned());
    }
    valid.iter().find(|it| !it.is_in_a_sentence).map(|it| it.json).ok_or_else(|| {
        let longest = invalid.iter().max_by_key(|it| it.json.len());
        longest.and_then(|it| validator.flaw(&it.value)).unwrap_or(not_json)
    })
}

/// Some servers leave the opening tag out. Thinking that was never closed has nothing after it.
fn after_thinking(text: &str) -> &str {
    let ends = THINKING_TAGS.iter().filter_map(|tag| {
        let closing = format!("</{tag}>");
        let is_open = text.trim_start().starts_with(&format!("<{tag}>"));
        text.find(&closing).map(|at| at + closing.len()).or(is_open.then_some(text.len()))
    });
    &text[ends.min().unwrap_or(0)..]
}

fn unfenced(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.trim_start_matches("json")).trim()
}

/// The objects and lists in the text that are inside no other.
fn values_in(whole: &str) -> Vec<Found<'_>> {
    let (mut text, mut found) = (whole, Vec::new());
    let has_words = |part: Option<&str>| part.is_some_and(|it| it.contains(char::is_alphanumeric));
    for _ in 0..MAX_CANDIDATES {
        let Some(start) = text.find(['{', '[']) else { break };
        let mut values = Deserializer::from_str(&text[start..]).into_iter();
        text = match values.next() {
            Some(Ok(value)) => {
                let (json, rest) = text[start..].split_at(values.byte_offset());
                let before = whole[..whole.len() - text.len() + start].rsplit('\n').next();
                let is_in_a_sentence = has_words(before) && has_words(rest.lines().next());
                found.push(Found { json, value, is_in_a_sentence });
                rest
            }
            // What follows is inside a value that was never finished.
            Some(Err(error)) if error.is_eof() => break,
            _ => &text[start + 1..],
        };
    }
    found
}
