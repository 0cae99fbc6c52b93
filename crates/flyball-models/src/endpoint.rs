use std::time::{Duration, SystemTime};

use flyball_contracts::Tier;
use flyball_contracts::model::{Profile, Usage};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::providers::{self, PROVIDERS, Provider};
use crate::{Api, Error, Price, PriceList, Rates, Result, price_list};

/// Ollama drops, without a word, what does not fit this unless it is told to keep more.
const OLLAMA_CONTEXT_TOKENS: u32 = 4096;

/// A model on a server: where it is, what it costs, and what it can take.
///
/// It holds the name of the key's variable and never the key, so it is safe to store and to show.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// `None` is whichever of OpenAI's APIs the model needs.
    api: Option<Api>,
    base_url: String,
    pub(crate) name: String,
    provider: Option<String>,
    key_env: Option<String>,
    rates: Option<Rates>,
    price_percent: u32,
    cap_field: Option<CapField>,
    context_tokens: Option<u32>,
    max_output_tokens: Option<u32>,
    pub(crate) effort: Option<String>,
    pub(crate) tier: Tier,
    pub(crate) timeout: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) silence: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    thinking_tokens: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) streams: Option<bool>,
    #[serde(skip)]
    price_list: PriceList,
}

/// The name under which a server with OpenAI's API takes the cap on output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CapField {
    /// The older name, which Ollama needs.
    MaxTokens,
    /// The newer name, which OpenAI's reasoning models need.
    MaxCompletionTokens,
}

impl Endpoint {
    /// A model on any server. `base_url` is like `http://127.0.0.1:8080/v1`; if it has no path,
    /// `/v1` is added. Fails if it is no such address, or the name is blank.
    pub fn new(api: Api, base_url: &str, name: impl Into<String>) -> Result<Self> {
        Ok(Self::at(base_url, name)?.with_api(api))
    }

    /// Like [`Endpoint::new`], but chooses the API itself. It uses Chat Completions, or Responses if the
    /// [provider](Endpoint::with_provider) is OpenAI or Azure and the model needs that API.
    pub fn at(base_url: &str, name: impl Into<String>) -> Result<Self> {
        let name = name.into();
        if name.trim().is_empty() {
            return Err(Error::invalid("the model's name is blank; give its name on the server"));
        }
        Ok(Self {
            api: None,
            base_url: checked_url(base_url)?,
            name,
            provider: None,
            key_env: None,
            rates: None,
            price_percent: 100,
            cap_field: None,
            context_tokens: None,
            max_output_tokens: None,
            effort: None,
            tier: Tier::Medium,
            timeout: None,
            silence: None,
            thinking_tokens: None,
            streams: None,
            price_list: PriceList::default(),
        })
    }

    /// A model written as `provider/model`, at `anthropic`, `deepseek`, `gemini`, `ollama`, `openai`
    /// or `openrouter`. The key's variable is the usual one, such as `OPENAI_API_KEY`.
    pub fn named(name: &str) -> Result<Self> {
        let (prefix, model) = name.split_once('/').unwrap_or((name, ""));
        let Some(provider) = PROVIDERS.iter().find(|known| known.prefix == prefix) else {
            let known: Vec<_> = PROVIDERS.iter().map(|known| known.prefix).collect();
            return Err(Error::invalid(format!(
                "`{name}` is not written as provider/model with a known provider; those are {}",
                known.join(", ")
            )));
        };
        let endpoint = Self::at(provider.base_url, model)?.with_provider(provider.id);
        let endpoint = Self { api: provider.api, ..endpoint };
        match prefix {
            "ollama" if providers::is_ollama_cloud(model) => Ok(endpoint),
            "ollama" => {
                Ok(endpoint.with_rates(Rates::FREE).with_context_tokens(OLLAMA_CONTEXT_TOKENS))
            }
            _ => endpoint.with_key_env(format!("{}_API_KEY", prefix.to_uppercase())),
        }
    }

    /// Takes the address from the provider's usual environment variable, such as `OPENAI_BASE_URL`, if this
    /// is a [named](Endpoint::named) model that still has its default address. Fails if the variable's
    /// value is not an address.
    pub fn redirected(self, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let is_own = |it: &&Provider| {
            self.provider.as_deref() == Some(it.id) && self.base_url == it.base_url
        };
        let Some(provider) = PROVIDERS.iter().find(is_own) else { return Ok(self) };
        let name = format!("{}_BASE_URL", provider.prefix.to_uppercase());
        let Some(url) = variable(&name) else { return Ok(self) };
        self.with_base_url(&url).map_err(|error| Error::invalid(format!("{name}: {error}")))
    }

    /// Replaces the address. Fails as [`Endpoint::new`] does.
    pub fn with_base_url(self, base_url: &str) -> Result<Self> {
        Ok(Self { base_url: checked_url(base_url)?, ..self })
    }

    /// Names the provider whose prices and API conventions apply. Use it when the address does not identify
    /// the provider, as behind a gateway.
    pub fn with_provider(self, provider: impl Into<String>) -> Self {
        Self { provider: Some(provider.into()), ..self }
    }

    /// Names the variable that holds the key. Fails, without repeating it, unless it is a plain name.
    pub fn with_key_env(self, name: impl Into<String>) -> Result<Self> {
        let name = name.into();
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(Error::invalid(
                "give the name of the variable that holds the key, such as `OPENAI_API_KEY`",
            ));
        }
        Ok(Self { key_env: Some(name), ..self })
    }

    /// Sets prices, in place of any that are listed.
    pub fn with_rates(self, rates: Rates) -> Self {
        Self { rates: Some(rates), ..self }
    }

    /// Scales the prices, as [`Price::with_percent`] does.
    pub fn with_price_percent(self, price_percent: u32) -> Self {
        Self { price_percent, ..self }
    }

    /// Sets which request field carries the limit on output tokens. The default is `max_completion_tokens`
    /// for OpenAI and Azure, and `max_tokens` elsewhere.
    pub fn with_cap_field(self, field: CapField) -> Self {
        Self { cap_field: Some(field), ..self }
    }

    /// Sets the size of the context. The default is the listed one, or 128,000.
    pub fn with_context_tokens(self, tokens: u32) -> Self {
        Self { context_tokens: Some(tokens), ..self }
    }

    /// Sets the highest cap on a reply. The default is 16,384.
    pub fn with_max_output_tokens(self, tokens: u32) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// Asks for this much reasoning, in the provider's own word, such as `low`.
    pub fn with_effort(self, effort: impl Into<String>) -> Self {
        Self { effort: Some(effort.into()), ..self }
    }

    /// Sets the tier with which replies name the model. The default is medium.
    pub fn with_tier(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    /// Sets how long one attempt may take. The default is an hour.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sets how long the server may send nothing. The default is the
    /// [timeout](Endpoint::with_timeout) if that is set, and else ten minutes.
    pub fn with_silence_timeout(self, silence: Duration) -> Self {
        Self { silence: Some(silence), ..self }
    }

    /// Sets how many tokens are added to a reply's output limit to leave room for thinking. The default is
    /// 6,144, or a number that suits the [effort](Endpoint::with_effort).
    pub fn with_thinking_tokens(self, tokens: u32) -> Self {
        Self { thinking_tokens: Some(tokens), ..self }
    }

    /// Says whether the server may be asked to stream. The default is true.
    pub fn with_streaming(self, streams: bool) -> Self {
        Self { streams: Some(streams), ..self }
    }

    /// Replaces the API.
    pub fn with_api(self, api: Api) -> Self {
        Self { api: Some(api), ..self }
    }

    /// Looks listed prices up in this list. The list is not stored with the endpoint.
    pub fn with_price_list(self, price_list: PriceList) -> Self {
        Self { price_list, ..self }
    }

    /// The API that requests use.
    pub fn api(&self) -> Api {
        let needs_responses = || {
            matches!(self.provider(), Some("openai" | "azure"))
                && providers::needs_responses(&self.name, self.effort.as_deref())
        };
        self.api.unwrap_or_else(|| if needs_responses() { Api::Responses } else { Api::OpenAi })
    }

    /// The day on which the provider has said that it shuts the model down, such as `2026-12-11`.
    /// It may be past. `None` if Flyball knows of none.
    pub fn shutdown_date(&self) -> Option<&'static str> {
        providers::openai_shutdown_date(&self.name).filter(|_| self.provider() == Some("openai"))
    }

    /// The address, with no slash at its end.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The variable that holds the key, if the server needs one.
    pub fn key_env(&self) -> Option<&str> {
        self.key_env.as_deref()
    }

    /// The request field that carries the limit on output tokens.
    pub fn cap_field(&self) -> CapField {
        self.cap_field.unwrap_or(match self.provider() {
            Some("openai" | "azure") => CapField::MaxCompletionTokens,
            _ => CapField::MaxTokens,
        })
    }

    /// The prices that were set, or else the listed ones, or else [`Price::UNKNOWN`].
    pub fn price(&self) -> Price {
        let listed = || Price::listed_in(&self.price_list, self.provider()?, &self.name).ok();
        let mut price = self.rates.map(Price::from).or_else(listed).unwrap_or(Price::UNKNOWN);
        price.may_be_regional = self.api() == Api::Anthropic;
        price.with_percent(self.price_percent)
    }

    /// The model's name and limits. A provider that has no name goes by its host.
    pub fn profile(&self) -> Profile {
        let host = self.base_url.split('/').nth(2).unwrap_or(&self.base_url);
        let thinking = providers::thinking_tokens(self.effort.as_deref());
        let mut profile = Profile::new(self.provider().unwrap_or(host), &self.name)
            .with_thinking_tokens(self.thinking_tokens.unwrap_or(thinking));
        let listed = || {
            let (usage, now) = (Usage::default(), SystemTime::now());
            self.price_list.find(self.provider()?, &self.name, usage, now).ok()?.context_tokens()
        };
        if let Some(tokens) = self.context_tokens.or_else(listed) {
            profile = profile.with_context_tokens(tokens);
        }
        if let Some(tokens) = self.max_output_tokens {
            profile = profile.with_max_output_tokens(tokens);
        }
        profile
    }

    /// The most that the model's tokens may cost. OpenRouter's hosts charge different prices for one
    /// model, so a listed price leaves room for a host that is a quarter dearer.
    #[cfg(feature = "http")]
    pub(crate) fn ceiling(&self) -> Price {
        match self.provider() == Some("openrouter") && self.rates.is_none() {
            true => self.price().with_percent(self.price_percent.saturating_mul(5).div_ceil(4)),
            false => self.price(),
        }
    }

    pub(crate) fn provider(&self) -> Option<&str> {
        self.provider.as_deref().or_else(|| price_list::provider_at(&self.base_url))
    }
}

/// The address is stored and shown, so it has no part that could hold a key, and no error repeats it.
pub fn checked_url(text: &str) -> Result<String> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
    let mut url = Url::parse(text).ok().filter(is_web).ok_or_else(|| {
        Error::invalid("this is not a server's address; write it like http://127.0.0.1:8080/v1")
    })?;
    if url.authority().contains('@') || url.query().is_some() || url.fragment().is_some() {
        return Err(Error::invalid(
            "a server's address is stored, so it may have no user, password or query; \
             keep a key in a variable",
        ));
    }
    if url.path() == "/" {
        url.set_path("/v1");
    }
    let url = url.as_str().trim_end_matches('/');
    let routes = ["/chat/completions", "/messages", "/responses"];
    Ok(routes.iter().find_map(|route| url.strip_suffix(route)).unwrap_or(url).to_owned())
}
