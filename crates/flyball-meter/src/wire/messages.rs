//! Anthropic's Messages.

use serde_json::Value;

use super::{
    Members, Result, Shape, allow_only, count, kind, list, note_cache, refuse_members, unbounded,
};

/// The tools that Anthropic defines and the client runs. Their definitions are hidden input.
const CLIENT_TOOLS: &[&str] = &["bash_", "computer_", "memory_", "text_editor_"];
const TOKENS_OF_CLIENT_TOOLS: u64 = 7000;
const LEAST_THINKING_BUDGET: u32 = 1024;

pub(super) fn shape(body: &Value) -> Result<Shape> {
    refuse_members(body, &["container", "fallbacks", "mcp_servers"])?;
    allow_only(body, "speed", &["standard"])?;
    // An edit that only clears is free, but one that sums up runs the model again.
    let mut edits = list(&body["context_management"]["edits"]).iter().map(kind);
    if let Some(edit) = edits.find(|edit| !edit.starts_with("clear_")) {
        return Err(unbounded("the edit", edit));
    }
    let mut shape = Shape { cap: count(body, "max_tokens")?, ..Shape::default() };
    if body["thinking"]["budget_tokens"].is_number() {
        shape.least_thinking = LEAST_THINKING_BUDGET;
    }
    note_cache(body, &mut shape);
    let mut has_client_tool = false;
    for tool in list(&body["tools"]) {
        note_cache(tool, &mut shape);
        match kind(tool) {
            "" | "custom" => {}
            name if CLIENT_TOOLS.iter().any(|it| name.starts_with(it)) => has_client_tool = true,
            name => return Err(unbounded("the tool", name)),
        }
        // An earlier count has left this tool out, and a few bytes can call it in.
        if tool["defer_loading"] == true {
            shape.hidden_tokens += tool.to_string().len() as u64;
        }
    }
    shape.hidden_tokens += if has_client_tool { TOKENS_OF_CLIENT_TOOLS } else { 0 };
    let contents = list(&body["messages"]).iter().map(|message| &message["content"]);
    contents.chain([&body["system"]]).try_for_each(|content| blocks(content, &mut shape))?;
    Ok(shape)
}

fn blocks(content: &Value, shape: &mut Shape) -> Result<()> {
    for block in list(content).iter().filter(|it| !it.is_string()) {
        note_cache(block, shape);
        match kind(block) {
            "text" | "thinking" | "redacted_thinking" | "tool_use" | "tool_reference" => {}
            "tool_result" | "search_result" => blocks(&block["content"], shape)?,
            "document" if kind(&block["source"]) == "text" => {}
            other => return Err(unbounded("a block of the type", other)),
        }
    }
    Ok(())
}

pub(super) fn cap(body: &Value, members: &mut Members<'_>, cap: u32) -> Result<()> {
    // A budget for thinking has to stay below a cap that was lowered.
    let room = cap.saturating_sub(super::USEFUL_REPLY_TOKENS).max(LEAST_THINKING_BUDGET);
    if body["max_tokens"] != cap && body["thinking"]["budget_tokens"].as_u64() > Some(room.into()) {
        members.set(&["thinking", "budget_tokens"], room.into())?;
    }
    members.set(&["max_tokens"], cap.into())
}
