//! A provider's real address and key. Only this file sees the key.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use flyball_models::metering::{self, cause, checked_url, key_in};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder};

use crate::Error;
use crate::provider::Provider;
use crate::route::Route;
use crate::wire::Wire;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);
/// A failure on a connection that the server has just closed would be charged, so none gets that old.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// A shorter key is a placeholder, and masking it would blot out ordinary words.
const MIN_SECRET_BYTES: usize = 8;
/// Anthropic forbids others to pass on a subscription's login, which starts like this.
const LOGIN_PREFIX: &str = "sk-ant-oat";
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];

/// These concern one connection, or hold a login, and so are passed on in neither direction.
const OWN_HEADERS: &[&str] = &[
    "accept-encoding",
    "api-key",
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "set-cookie",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-api-key",
    "x-goog-api-key",
];

pub(crate) struct Upstream {
    pub(crate) provider: &'static Provider,
    /// With no slash at its end.
    pub(crate) base_url: String,
    /// The variable that held the key, and the key.
    key: Option<(&'static str, String)>,
    /// A server of the user's choice may need no key.
    is_chosen: bool,
    proxies: BTreeMap<&'static str, String>,
    /// Reading the system's certificates takes a while, and most providers are never asked.
    client: OnceLock<Result<Client, String>>,
}

impl Upstream {
    pub(crate) fn new(
        provider: &'static Provider,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let set =
            |name: &&'static str| Some((*name, variable(name).filter(|it| !it.trim().is_empty())?));
        let chosen = provider.url_variables.iter().find_map(set);
        let url = match &chosen {
            Some((name, url)) => {
                checked_url(url).map_err(|error| Error(format!("{name}: {error}")))?
            }
            None => provider.base_url.to_owned(),
        };
        // The requests of these two APIs name their version themselves.
        let versions: &[_] = if provider.wire == Wire::Chat { &[] } else { &["/v1", "/v1beta"] };
        let base_url =
            versions.iter().find_map(|it| url.strip_suffix(it)).unwrap_or(&url).to_owned();

        let mut keys = provider.key_variables.iter().filter_map(set);
        let key = keys.find(|(_, key)| !is_login(key));
        let key = key.map(|(name, _)| key_in(name, variable).map(|key| (name, key)));
        Ok(Self {
            provider,
            base_url,
            key: key.transpose().map_err(|error| Error(error.to_string()))?,
            is_chosen: chosen.is_some(),
            proxies: PROXY_VARIABLES.iter().filter_map(set).collect(),
            client: OnceLock::new(),
        })
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.key.is_some() || self.is_chosen
    }

    pub(crate) fn key_variable(&self) -> Option<&'static str> {
        self.key.as_ref().map(|(name, _)| *name)
    }

    /// A request with the program's headers, and the key in place of its token.
    pub(crate) fn request(
        &self,
        route: &Route,
        headers: &HeaderMap,
    ) -> Result<RequestBuilder, String> {
        let client = self.client.get_or_init(|| self.connect()).as_ref().map_err(Clone::clone)?;
        let mut headers = self.passable(headers);
        // The usage could not be read from a compressed reply.
        headers.insert("accept-encoding", HeaderValue::from_static("identity"));
        if let Some((variable, key)) = &self.key {
            let (name, value) = match (self.provider.wire, *variable) {
                (Wire::Messages, "ANTHROPIC_API_KEY") => ("x-api-key", key.clone()),
                (Wire::Gemini, _) => ("x-goog-api-key", key.clone()),
                _ => ("authorization", format!("Bearer {key}")),
            };
            let mut value = HeaderValue::try_from(value).map_err(|error| error.to_string())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(name), value);
        }
        let url = format!("{}{}", self.base_url, route.upstream_path);
        Ok(client.request(route.method.clone(), url).headers(headers))
    }

    fn connect(&self) -> Result<Client, String> {
        let builder = metering::builder(&self.base_url, &|name| self.proxies.get(name).cloned());
        (builder.map_err(|error| error.to_string())?)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build()
            .map_err(|error| cause(&error))
    }

    pub(crate) fn passable(&self, headers: &HeaderMap) -> HeaderMap {
        let has_key = |value: &HeaderValue| value.to_str().is_ok_and(|it| self.is_in(it));
        let passes =
            |(name, value): &(&HeaderName, &HeaderValue)| !is_own_header(name) && !has_key(value);
        headers.iter().filter(passes).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Whether the key is in this text.
    pub(crate) fn is_in(&self, text: &str) -> bool {
        self.secret().is_some_and(|key| text.contains(key))
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        self.secret().map_or_else(|| text.to_owned(), |key| text.replace(key, "[key]"))
    }

    fn secret(&self) -> Option<&str> {
        self.key.as_ref().map(|(_, key)| key.as_str()).filter(|key| key.len() >= MIN_SECRET_BYTES)
    }
}

pub(crate) fn is_login(value: &str) -> bool {
    value.trim().starts_with(LOGIN_PREFIX)
}

fn is_own_header(name: &HeaderName) -> bool {
    OWN_HEADERS.contains(&name.as_str())
}
