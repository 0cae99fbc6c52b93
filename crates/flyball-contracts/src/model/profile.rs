use serde::Serialize;

/// What a caller can know of a model before asking it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Profile {
    provider: String,
    name: String,
    context_tokens: u32,
    max_output_tokens: u32,
}

impl Profile {
    /// A model with a context of 128,000 tokens, of which it can write 16,384.
    pub fn new(provider: impl Into<String>, name: impl Into<String>) -> Self {
        let (provider, name) = (provider.into(), name.into());
        Self { provider, name, context_tokens: 128_000, max_output_tokens: 16_384 }
    }

    /// Says how many tokens a request and its reply may have together.
    pub fn with_context_tokens(self, context_tokens: u32) -> Self {
        Self { context_tokens, ..self }
    }

    /// Says how long a reply may be.
    pub fn with_max_output_tokens(self, max_output_tokens: u32) -> Self {
        Self { max_output_tokens, ..self }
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
}

impl Default for Profile {
    fn default() -> Self {
        Self::new("unknown", "unknown")
    }
}
