use serde::Serialize;

use crate::is_default;

/// The room for the answer that is always left beside the room for thinking.
const SHORT_ANSWER_TOKENS: u32 = 2048;

/// What a caller can know of a model before asking it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Profile {
    provider: String,
    name: String,
    context_tokens: u32,
    max_output_tokens: u32,
    #[serde(skip_serializing_if = "is_default")]
    thinking_tokens: u32,
}

impl Profile {
    /// A model with a context of 128,000 tokens, of which it can write 16,384.
    pub fn new(provider: impl Into<String>, name: impl Into<String>) -> Self {
        let (provider, name) = (provider.into(), name.into());
        Self {
            provider,
            name,
            context_tokens: 128_000,
            max_output_tokens: 16_384,
            thinking_tokens: 0,
        }
    }

    /// Says how many tokens a request and its reply may have together.
    pub fn with_context_tokens(self, context_tokens: u32) -> Self {
        Self { context_tokens, ..self }
    }

    /// Says how long a reply may be.
    pub fn with_max_output_tokens(self, max_output_tokens: u32) -> Self {
        Self { max_output_tokens, ..self }
    }

    /// Says how many tokens it is likely to think for before it answers. The default is none.
    pub fn with_thinking_tokens(self, thinking_tokens: u32) -> Self {
        Self { thinking_tokens, ..self }
    }

    /// Who serves it.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// Its name there.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many tokens a request and its reply may have together.
    pub fn context_tokens(&self) -> u32 {
        self.context_tokens
    }

    /// The highest cap to put on a reply. It is at most a quarter of the context, to leave room for
    /// the request.
    pub fn max_output_tokens(&self) -> u32 {
        self.max_output_tokens.min(self.context_tokens / 4).max(1)
    }

    /// The cap to put on an answer of up to this length. Thinking counts against a cap, so this
    /// leaves room for it and a short answer, as far as [the highest cap](Self::max_output_tokens) allows.
    pub fn cap_for(&self, answer_tokens: u32) -> u32 {
        let short_answer = answer_tokens.min(SHORT_ANSWER_TOKENS);
        let with_thinking = self.thinking_tokens.saturating_add(short_answer);
        answer_tokens.max(with_thinking).min(self.max_output_tokens())
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::new("unknown", "unknown")
    }
}
