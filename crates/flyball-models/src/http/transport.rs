//! One POST, with no retry and no redirect. Only this file sees the key.

use std::time::{Duration, SystemTime};

use flyball_contracts::Spend;
use flyball_contracts::model::ModelError;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, NoProxy, Proxy};
use serde_json::Value;

use super::failure::passing;
use crate::{Api, Endpoint, Error, ErrorKind, Result};

const MAX_BODY_BYTES: usize = 4 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A shorter key is a placeholder, and masking it would blot out ordinary words.
const MIN_SECRET_BYTES: usize = 8;
/// In a reply, which may become code, even `password` must stay as it is.
const MIN_SECRET_BYTES_IN_A_REPLY: usize = 20;

type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) struct Transport {
    client: Client,
    url: String,
    key: Option<String>,
}

pub(super) struct Response {
    pub(super) status: u16,
    pub(super) retry_after: Option<Duration>,
    pub(super) body: String,
}

impl Transport {
    pub(super) fn new(endpoint: &Endpoint, variable: Variable<'_>) -> Result<Self> {
        let key = endpoint.key_env().map(|name| key_in(name, variable)).transpose()?;
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        let (route, key_header, prefix) = match endpoint.api {
            Api::OpenAi => ("chat/completions", "authorization", "Bearer "),
            Api::Anthropic => {
                headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
                // Anthropic's own clients take the address without the version.
                let has_version = endpoint.base_url().ends_with("/v1");
                (if has_version { "messages" } else { "v1/messages" }, "x-api-key", "")
            }
        };
        if let Some(key) = &key {
            let mut value =
                HeaderValue::try_from(format!("{prefix}{key}")).map_err(Error::invalid)?;
            value.set_sensitive(true);
            headers.insert(key_header, value);
        }

        let is_secure = endpoint.base_url().starts_with("https:");
        let mut client = Client::builder()
            .default_headers(headers)
            .user_agent(concat!("flyball/", env!("CARGO_PKG_VERSION")))
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            // A failure on a stale connection could not be told from one that was billed.
            .pool_max_idle_per_host(0)
            .connect_timeout(CONNECT_TIMEOUT.min(endpoint.timeout / 2))
            .timeout(endpoint.timeout)
            .no_proxy();
        if !is_secure {
            // This must work on a system that has no certificates.
            client = client.tls_certs_only([]);
        }
        let either = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        if let Some(proxy) = either("HTTPS_PROXY").filter(|proxy| is_secure && !proxy.is_empty()) {
            let proxy = Proxy::https(proxy).map_err(|_| {
                Error::invalid("HTTPS_PROXY is not an address; mend it or unset it")
            })?;
            let exceptions = either("NO_PROXY").and_then(|hosts| NoProxy::from_string(&hosts));
            client = client.proxy(proxy.no_proxy(exceptions));
        }
        let url = format!("{}/{route}", endpoint.base_url());
        Ok(Self { client: client.build().map_err(Error::invalid)?, url, key })
    }

    pub(super) async fn post(&self, body: &Value) -> Result<Response, ModelError> {
        let sent = self.client.post(&self.url).body(body.to_string()).send().await;
        let mut response = sent.map_err(lost)?;
        let (status, retry_after) = (response.status(), retry_after(response.headers()));
        let mut bytes = Vec::new();
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) if bytes.len() + chunk.len() <= MAX_BODY_BYTES => {
                    bytes.extend(chunk)
                }
                Ok(None) => break,
                // The status of a failure says enough.
                _ if !status.is_success() => break,
                Ok(Some(_)) => return Err(ModelError::new("the reply is over the limit of 4 MiB")),
                Err(error) => return Err(lost(error)),
            }
        }
        let body = String::from_utf8_lossy(&bytes).into_owned();
        let is_real = self.key.as_ref().is_some_and(|key| key.len() >= MIN_SECRET_BYTES_IN_A_REPLY);
        let body = if is_real || !status.is_success() { self.masked(&body) } else { body };
        Ok(Response { status: status.as_u16(), retry_after, body })
    }

    pub(super) fn masked(&self, text: &str) -> String {
        match &self.key {
            Some(key) if key.len() >= MIN_SECRET_BYTES => text.replace(key, "[key]"),
            _ => text.to_owned(),
        }
    }
}

fn key_in(name: &str, variable: Variable<'_>) -> Result<String> {
    let key = variable(name).unwrap_or_default().trim().to_owned();
    let fault = match &key {
        key if key.is_empty() => "is not set; set it to the model's key",
        key if !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            "holds a space or another character that no key has; set it again"
        }
        _ => return Ok(key),
    };
    Err(Error::new(ErrorKind::Key, format!("{name} {fault}")))
}

/// A request that was never sent costs nothing. Of any other, the cost is unknown.
fn lost(error: reqwest::Error) -> ModelError {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if error.is_connect() {
        passing(format!("cannot connect: {cause}")).with_cost(Spend::ZERO)
    } else if error.is_timeout() {
        passing("there was no whole reply within the time limit")
    } else {
        passing(format!("the reply broke off: {cause}"))
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
