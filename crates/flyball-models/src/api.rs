use flyball_contracts::model::Usage;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The format that a server speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Chat completions: OpenAI, OpenRouter, Ollama, vLLM, llama.cpp and others.
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
    /// OpenAI's Responses, which its newer models need in order to call tools.
    Responses,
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
                    .with_regional(usage["inference_geo"] == "us")
            }
            Self::Responses => Usage::new(required("/input_tokens")?, required("/output_tokens")?)
                .with_cache_read(optional("/input_tokens_details/cached_tokens")?)
                .with_cache_write(optional("/input_tokens_details/cache_write_tokens")?)
                .with_reasoning(optional("/output_tokens_details/reasoning_tokens")?),
        };
        (usage.input() > 0).then_some(usage)
    }

    /// Reads the usage of a streamed reply from the JSON of its events, in order. It is what
    /// [`Api::usage`] gives for the same reply unstreamed.
    ///
    /// `None` as there, and if the stream ended before its last count.
    pub fn streamed_usage<'a>(self, events: impl IntoIterator<Item = &'a Value>) -> Option<Usage> {
        let (mut counts, mut has_finished, mut is_whole) = (Map::new(), false, false);
        for event in events {
            // Some servers count in every chunk, and then only a count after the text is the last.
            let choice = &event["choices"][0];
            has_finished |= choice["finish_reason"].is_string();
            let last = if self == Self::Responses { &event["response"] } else { event };
            // Counts are totals so far, and Anthropic's last event may leave out those of the input.
            let reported = [&event["message"]["usage"], &last["usage"]];
            let reported = reported.into_iter().filter_map(Value::as_object).flatten();
            counts.extend(
                reported
                    .filter(|(_, it)| !it.is_null())
                    .map(|(name, it)| (name.clone(), it.clone())),
            );
            is_whole |= last["usage"].is_object() && (has_finished || choice.is_null());
        }
        self.usage(&counts.into()).filter(|_| is_whole)
    }
}
