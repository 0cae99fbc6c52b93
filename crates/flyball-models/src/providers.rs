//! What is known of providers and of their models, apart from prices.

use crate::Api;

/// A provider whose models can be written as `prefix/model`.
pub(crate) struct Provider {
    /// In capitals, it also starts the names of the variables for the key and the address.
    pub(crate) prefix: &'static str,
    /// Its name in the price list.
    pub(crate) id: &'static str,
    /// `None` where the model decides.
    pub(crate) api: Option<Api>,
    pub(crate) base_url: &'static str,
}

const fn provider(
    prefix: &'static str,
    id: &'static str,
    api: Option<Api>,
    base_url: &'static str,
) -> Provider {
    Provider { prefix, id, api, base_url }
}

const CHAT: Option<Api> = Some(Api::OpenAi);

pub(crate) const PROVIDERS: &[Provider] = &[
    provider("anthropic", "anthropic", Some(Api::Anthropic), "https://api.anthropic.com/v1"),
    provider("deepseek", "deepseek", CHAT, "https://api.deepseek.com/v1"),
    provider("gemini", "google", CHAT, "https://generativelanguage.googleapis.com/v1beta/openai"),
    provider("ollama", "ollama", CHAT, "http://127.0.0.1:11434/v1"),
    provider("openai", "openai", None, "https://api.openai.com/v1"),
    provider("openrouter", "openrouter", CHAT, "https://openrouter.ai/api/v1"),
];

/// The days on which OpenAI has said that it shuts models down.
const SHUTDOWNS: &[(&str, &[&str])] = &[
    ("2026-07-23", &["gpt-5.1-codex", "gpt-5.1-chat-latest", "gpt-5-chat-latest"]),
    ("2026-08-10", &["gpt-5.2-chat-latest", "gpt-5.3-chat-latest"]),
    (
        "2026-10-23",
        &["gpt-3.5-turbo", "gpt-4", "gpt-4-turbo", "gpt-4.1-nano", "o1", "o3-mini", "o4-mini"],
    ),
    ("2026-12-11", &["gpt-5", "gpt-5-mini", "gpt-5-nano", "o3"]),
    ("2027-01-14", &["gpt-4.1", "gpt-4.1-mini", "gpt-4o", "gpt-4o-mini"]),
    ("2027-04-01", &["gpt-5.1", "gpt-5.4-nano"]),
];

pub(crate) fn openai_shutdown_date(model: &str) -> Option<&'static str> {
    let undated = model.split("-202").next()?;
    SHUTDOWNS.iter().find(|(_, models)| models.contains(&undated)).map(|(date, _)| *date)
}

/// Whether one of OpenAI's models would refuse tools, or every request, in chat completions.
pub(crate) fn needs_responses(model: &str, effort: Option<&str>) -> bool {
    let version = model.strip_prefix("gpt-").and_then(|rest| {
        let number = rest.split('-').next()?;
        let (major, minor) = number.split_once('.').unwrap_or((number, "0"));
        // Azure writes 3.5 as 35.
        Some((major.parse::<u32>().ok().filter(|major| *major != 35)?, minor.parse::<u32>().ok()?))
    });
    let reasons = effort.is_some_and(|effort| effort != "none");
    model.split('-').any(|word| matches!(word, "pro" | "codex"))
        || version >= Some(if reasons { (5, 4) } else { (5, 6) })
}

/// Whether one of Ollama's models runs on an account there, and not on the user's machine.
pub(crate) fn is_ollama_cloud(model: &str) -> bool {
    model.ends_with("-cloud") || model.ends_with(":cloud")
}

/// The room to leave for thinking at an effort. Most models think unless they are told not to.
pub(crate) fn thinking_tokens(effort: Option<&str>) -> u32 {
    match effort {
        Some("none") => 0,
        Some("minimal" | "low") => 2048,
        Some("high" | "xhigh" | "max") => 14_336,
        _ => 6144,
    }
}
