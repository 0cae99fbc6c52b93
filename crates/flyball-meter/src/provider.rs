//! The providers, and the variables by which programs find each.

use crate::wire::Wire;

#[derive(Debug)]
pub(crate) struct Provider {
    /// It starts the path of each request for this provider.
    pub(crate) name: &'static str,
    /// Its name in the price list.
    pub(crate) id: &'static str,
    /// The API in whose form errors are written, where a request does not show its own.
    pub(crate) wire: Wire,
    pub(crate) base_url: &'static str,
    /// Of each list, the first variable that is set counts.
    pub(crate) key_variables: &'static [&'static str],
    pub(crate) url_variables: &'static [&'static str],
}

pub(crate) const PROVIDERS: &[Provider] = &[
    Provider {
        name: "anthropic",
        id: "anthropic",
        wire: Wire::Messages,
        base_url: "https://api.anthropic.com",
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        url_variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"],
    },
    Provider {
        name: "openai",
        id: "openai",
        wire: Wire::Chat,
        base_url: "https://api.openai.com/v1",
        key_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
        url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
    },
    Provider {
        name: "gemini",
        id: "google",
        wire: Wire::Gemini,
        base_url: "https://generativelanguage.googleapis.com",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"],
    },
    Provider {
        name: "openrouter",
        id: "openrouter",
        wire: Wire::Chat,
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        url_variables: &["OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"],
    },
    Provider {
        name: "deepseek",
        id: "deepseek",
        wire: Wire::Chat,
        base_url: "https://api.deepseek.com/v1",
        key_variables: &["DEEPSEEK_API_KEY"],
        url_variables: &["DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"],
    },
];

impl Provider {
    /// Its place on a gateway. Only clients of OpenAI's APIs expect the version in an address.
    pub(crate) fn url_at(&self, origin: &str) -> String {
        format!("{origin}/{}{}", self.name, if self.wire == Wire::Chat { "/v1" } else { "" })
    }
}
