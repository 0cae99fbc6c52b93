use flyball_contracts::model::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The format that a server speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Chat completions: OpenAI, OpenRouter, Ollama, vLLM, llama.cpp and others.
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
}

impl Api {
    /// Reads the `usage` member of a reply.
    ///
    /// `None` if it is missing, malformed or counts no input. Charge such a call at its bound.
    pub fn usage(self, usage: &Value) -> Option<Usage> {
        let required = |pointer| usage.pointer(pointer)?.as_u64();
        let optional = |pointer| match usage.pointer(pointer) {
            None | Some(Value::Null) => Some(0),
            Some(count) => count.as_u64(),
        };
        let usage = match self {
            Self::OpenAi => {
                let input = required("/prompt_tokens")?;
                // Some servers count reasoning beside the completion; only the total shows that.
                let rest = optional("/total_tokens")?.saturating_sub(input);
                Usage::new(input, required("/completion_tokens")?.max(rest))
                    .with_cache_read(optional("/prompt_tokens_details/cached_tokens")?)
                    .with_cache_write(optional("/prompt_tokens_details/cache_write_tokens")?)
                    .with_reasoning(optional("/completion_tokens_details/reasoning_tokens")?)
            }
            Self::Anthropic => {
                let read = optional("/cache_read_input_tokens")?;
                let written = optional("/cache_creation_input_tokens")?;
                let input = required("/input_tokens")?.checked_add(read)?.checked_add(written)?;
                Usage::new(input, required("/output_tokens")?)
                    .with_cache_read(read)
                    .with_cache_write(written)
                    .with_long_cache_write(optional("/cache_creation/ephemeral_1h_input_tokens")?)
            }
        };
        (usage.input() > 0).then_some(usage)
    }
}
