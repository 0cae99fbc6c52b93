//! The routes that a gateway serves. Nothing of a request's path reaches a provider unless it is one of these.

use hyper::{Method, Uri};

use crate::provider::Provider;
use crate::wire::Wire;

pub(crate) struct Route {
    pub(crate) method: Method,
    /// What follows the provider's address, with the query.
    pub(crate) upstream_path: String,
    /// `None` for a route that is free: it counts tokens, or lists models.
    pub(crate) wire: Option<Wire>,
    /// Only Gemini has this in the path.
    pub(crate) model: Option<String>,
}

impl Route {
    pub(crate) fn of(provider: &Provider, method: &Method, uri: &Uri) -> Option<Self> {
        let mut parts: Vec<_> = uri.path().split('/').skip(2).filter(|it| !it.is_empty()).collect();
        let is_version = |part: &str| matches!(part, "v1" | "v1beta" | "v1alpha");
        let version = parts.first().copied().filter(|first| is_version(first));
        parts.drain(..version.iter().len());
        let mut model = None;
        let wire = match (provider.wire, method.as_str(), &parts[..]) {
            (Wire::Messages, "POST", ["messages"]) => Some(Wire::Messages),
            (Wire::Messages, "POST", ["messages", "count_tokens"]) => None,
            (Wire::Chat, "POST", ["chat", "completions"]) => Some(Wire::Chat),
            (Wire::Chat, "POST", ["responses"]) => Some(Wire::Responses),
            (Wire::Chat, "POST", ["responses", "input_tokens"]) => None,
            (Wire::Gemini, "POST", ["models", call]) => {
                let (name, action) = call.split_once(':').filter(|(name, _)| is_name(name))?;
                model = Some(name.to_owned());
                match action {
                    "generateContent" | "streamGenerateContent" => Some(Wire::Gemini),
                    "countTokens" => None,
                    _ => return None,
                }
            }
            (_, "GET", ["models"]) => None,
            (_, "GET", ["models", name]) if is_name(name) => None,
            _ => return None,
        };
        let version = match provider.wire {
            Wire::Messages => Some("v1"),
            Wire::Gemini => version.or(Some("v1beta")),
            Wire::Chat | Wire::Responses => None,
        };
        let mut upstream_path: String =
            version.into_iter().chain(parts).flat_map(|it| ["/", it]).collect();
        let query: Vec<_> = pairs(uri).filter(|pair| !pair.starts_with("key=")).collect();
        if !query.is_empty() {
            upstream_path = format!("{upstream_path}?{}", query.join("&"));
        }
        Some(Self { method: method.clone(), upstream_path, wire, model })
    }
}

/// Some of Gemini's clients put their key in the query.
pub(crate) fn key_in_query(uri: &Uri) -> Option<&str> {
    pairs(uri).find_map(|pair| pair.strip_prefix("key="))
}

fn pairs(uri: &Uri) -> impl Iterator<Item = &str> {
    uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty())
}

/// No server can read such a name as a way to another route.
fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}
