//! OpenAI's Responses.

use serde_json::Value;

use super::{Result, Shape, allow_only, count, kind, list, note_cache, refuse_members, unbounded};

/// The tools that the client runs, as they begin the types of their calls and outputs.
const CLIENT_CALLS: &[&str] =
    &["apply_patch", "custom_tool", "function", "local_shell", "shell", "tool_search"];

pub(super) fn shape(body: &Value) -> Result<Shape> {
    // These bring in input that the provider has stored, or work that outlasts the request.
    let stored =
        ["background", "context_management", "conversation", "previous_response_id", "prompt"];
    refuse_members(body, &stored)?;
    allow_only(&body["reasoning"], "mode", &["standard"])?;
    refuse_dearer_service(body)?;
    tools(&body["tools"])?;
    let mut shape = Shape { cap: count(body, "max_output_tokens")?, ..Shape::default() };
    list(&body["tools"]).iter().chain([body]).for_each(|it| note_cache(it, &mut shape));
    for item in list(&body["input"]).iter().filter(|it| !it.is_string()) {
        list(&item["content"]).iter().chain([item]).for_each(|it| note_cache(it, &mut shape));
        let tool = kind(item).trim_end_matches("_output").trim_end_matches("_call");
        match kind(item) {
            "" if item["role"].is_null() => {
                return Err(unbounded("an item of the type", "item_reference"));
            }
            "" | "message" => parts(&item["content"])?,
            "reasoning" => shape.cites_reasoning |= item["encrypted_content"].is_null(),
            "additional_tools" => {}
            "function_call_output" | "custom_tool_call_output" => parts(&item["output"])?,
            _ if CLIENT_CALLS.contains(&tool) => {}
            other => return Err(unbounded("an item of the type", other)),
        }
        tools(&item["tools"])?;
    }
    Ok(shape)
}

/// Chat Completions has these settings too.
pub(super) fn refuse_dearer_service(body: &Value) -> Result<()> {
    // With these OpenRouter chooses another model, or runs tools of its own.
    refuse_members(body, &["models", "plugins", "preset"])?;
    allow_only(body, "service_tier", &["auto", "default", "flex"])?;
    match body["prompt_cache_options"]["ttl"].as_str() {
        Some(ttl) if ttl.ends_with('h') => Err(unbounded("a cache that lasts", ttl)),
        _ => Ok(()),
    }
}

fn tools(all: &Value) -> Result<()> {
    list(all).iter().try_for_each(|tool| match kind(tool) {
        "function" | "custom" | "apply_patch" | "local_shell" => Ok(()),
        "namespace" => tools(&tool["tools"]),
        "shell" if matches!(kind(&tool["environment"]), "" | "local") => Ok(()),
        "tool_search" if tool["execution"] == "client" => Ok(()),
        other => Err(unbounded("the tool", other)),
    })
}

fn parts(content: &Value) -> Result<()> {
    let mut kinds = list(content).iter().filter(|it| !it.is_string()).map(kind);
    let other = kinds.find(|it| !matches!(*it, "input_text" | "output_text" | "text" | "refusal"));
    other.map_or(Ok(()), |other| Err(unbounded("a part of the type", other)))
}
