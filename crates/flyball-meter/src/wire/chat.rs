//! OpenAI's Chat Completions, which other providers have too.

use flyball_models::CapField;
use serde_json::Value;

use super::{
    Members, Result, Shape, allow_only, count, kind, list, note_cache, refuse_members, unbounded,
};

const CAPS: [&str; 2] = ["max_tokens", "max_completion_tokens"];

pub(super) fn shape(body: &Value) -> Result<Shape> {
    refuse_members(body, &["audio", "best_of", "prediction", "web_search_options"])?;
    allow_only(body, "modalities", &["text"])?;
    super::responses::refuse_dearer_service(body)?;
    let mut shape = Shape {
        cap: count(body, CAPS[0])?.into_iter().chain(count(body, CAPS[1])?).min(),
        more_choices: count(body, "n")?.map_or(0, |choices| choices - 1),
        ..Shape::default()
    };
    note_cache(body, &mut shape);
    for tool in list(&body["tools"]) {
        note_cache(tool, &mut shape);
        if !matches!(kind(tool), "function" | "custom") {
            return Err(unbounded("the tool", kind(tool)));
        }
    }
    for message in list(&body["messages"]) {
        refuse_members(message, &["audio", "images"])?;
        note_cache(message, &mut shape);
        for part in list(&message["content"]).iter().filter(|it| !it.is_string()) {
            note_cache(part, &mut shape);
            if !matches!(kind(part), "text" | "refusal" | "thinking") {
                return Err(unbounded("a part of the type", kind(part)));
            }
        }
    }
    Ok(shape)
}

pub(super) fn lacks_usage(body: &Value) -> bool {
    body["stream"] == true && body["stream_options"]["include_usage"] != true
}

pub(super) fn cap(
    body: &Value,
    members: &mut Members<'_>,
    cap: u32,
    field: CapField,
) -> Result<()> {
    let [has_old, has_new] = CAPS.map(|name| !body[name].is_null());
    // OpenAI obeys either name and refuses both at once. Some others ignore the new one without a word.
    let needs_old = field == CapField::MaxTokens;
    for (name, is_sent) in
        CAPS.into_iter().zip([has_old || needs_old, has_new || !has_old && !needs_old])
    {
        if is_sent {
            members.set(&[name], cap.into())?;
        }
    }
    if lacks_usage(body) {
        members.set(&["stream_options", "include_usage"], true.into())?;
    }
    Ok(())
}
