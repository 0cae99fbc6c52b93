//! One POST, with no retry and no redirect. Only this file sees the key.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use flyball_contracts::Spend;
use flyball_contracts::model::ModelError;
use flyball_support::stopwatch::Stopwatch;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Response};
use sse_core::{SseDecoder, SseEvent};

use super::client::{self, Variable, cause};
use crate::price::LONGEST_CALL;
use crate::{Api, Endpoint, Error, ErrorKind, Result};

const MAX_BODY_BYTES: NonZeroUsize = NonZeroUsize::new(4 << 20).unwrap();
/// Each token of a stream comes in an event of a few hundred bytes.
const MAX_STREAM_BYTES: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);
/// A server that has never answered is not waited for all night, since its address may be wrong.
const FIRST_CONTACT_WITHIN: Duration = Duration::from_secs(30);
/// A shorter key is a placeholder, and masking it would blot out ordinary words.
const MIN_SECRET_BYTES: usize = 8;
/// In a reply, which may become code, even `password` must stay as it is.
const MIN_SECRET_BYTES_IN_A_REPLY: usize = 20;

pub(super) struct Transport {
    client: Client,
    url: String,
    key: Option<String>,
    silence: Duration,
    timeout: Duration,
    has_answered: AtomicBool,
    first_failure: OnceLock<Instant>,
}

/// An answer whose status is no success.
pub(super) struct Refusal {
    pub(super) status: u16,
    pub(super) retry_after: Option<Duration>,
    pub(super) body: String,
}

pub(super) enum Answer {
    Refusal(Refusal),
    Whole(String),
    Stream(Events),
}

/// A stream that has yet to be read.
pub(super) struct Events {
    response: Response,
    watch: Stopwatch,
}

impl Transport {
    pub(super) fn new(endpoint: &Endpoint, variable: Variable<'_>) -> Result<Self> {
        let key = endpoint.key_env().map(|name| key_in(name, variable)).transpose()?;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let (route, key_header, prefix) = match endpoint.api() {
            Api::OpenAi => ("chat/completions", "authorization", "Bearer "),
            Api::Responses => ("responses", "authorization", "Bearer "),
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

        let silence = endpoint.silence.or(endpoint.timeout).unwrap_or(SILENCE_TIMEOUT);
        let timeout = endpoint.timeout.unwrap_or(LONGEST_CALL);
        let client = client::builder(endpoint.base_url(), variable)?
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none())
            // A failure on a stale connection could not be told from one that was billed.
            .pool_max_idle_per_host(0)
            .connect_timeout(CONNECT_TIMEOUT.min(silence.min(timeout) / 2))
            .build()
            .map_err(Error::invalid)?;
        let url = format!("{}/{route}", endpoint.base_url());
        let (has_answered, first_failure) = Default::default();
        Ok(Self { client, url, key, silence, timeout, has_answered, first_failure })
    }

    /// Waits for the server within both limits. The client's own timers would count the time for
    /// which this process is suspended, and throw away a reply that has arrived meanwhile.
    async fn in_time<T>(
        &self,
        watch: &Stopwatch,
        step: impl Future<Output = T>,
    ) -> Result<T, ModelError> {
        let now = watch.elapsed();
        let limit = now.saturating_add(self.silence).min(self.timeout);
        tokio::select! {
            biased;
            output = step, if now < self.timeout => Ok(output),
            () = watch.sleep_until(limit) => Err(passing(match limit < self.timeout {
                true => format!("the server was silent for {:?}, its limit", self.silence),
                false => "there was no whole reply within the time limit".to_owned(),
            })),
        }
    }

    pub(super) async fn post(&self, body: String) -> Result<Answer, ModelError> {
        let watch = Stopwatch::start();
        let sent = self.in_time(&watch, self.client.post(&self.url).body(body).send()).await?;
        let mut response = sent.map_err(|error| self.not_answered(&error))?;
        self.has_answered.store(true, Ordering::Relaxed);
        let (status, headers) = (response.status(), response.headers());
        let kind = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        if status.is_success() && kind.starts_with("text/event-stream") {
            return Ok(Answer::Stream(Events { response, watch }));
        }
        let (retry_after, mut bytes) = (retry_after(headers), Vec::new());
        loop {
            let chunk = self.in_time(&watch, response.chunk()).await;
            match chunk.and_then(|chunk| chunk.map_err(|error| lost(&error))) {
                Ok(Some(chunk)) if bytes.len() + chunk.len() <= MAX_BODY_BYTES.get() => {
                    bytes.extend(chunk)
                }
                Ok(None) => break,
                // The status of a failure says enough.
                _ if !status.is_success() => break,
                Ok(Some(_)) => return Err(too_large()),
                Err(error) => return Err(error),
            }
        }
        let body = String::from_utf8_lossy(&bytes);
        Ok(match status.is_success() {
            true => Answer::Whole(self.masked_reply(&body)),
            false => {
                let (status, body) = (status.as_u16(), self.masked(&body));
                Answer::Refusal(Refusal { status, retry_after, body })
            }
        })
    }

    /// Passes on the data of each event, until the stream ends or `on_data` has had enough.
    pub(super) async fn read(
        &self,
        Events { mut response, watch }: Events,
        mut on_data: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<(), ModelError> {
        let (mut decoder, mut size) = (SseDecoder::with_limit(MAX_BODY_BYTES), 0);
        loop {
            let chunk = self.in_time(&watch, response.chunk()).await?;
            let chunk = chunk.map_err(|error| lost(&error))?;
            // Some servers leave out the blank line after their last event.
            let mut bytes = chunk.as_deref().unwrap_or(b"\n\n");
            size += bytes.len();
            if size > MAX_STREAM_BYTES {
                return Err(ModelError::new("the stream is over the limit of 64 MiB"));
            }
            while let Some(event) = decoder.next(&mut bytes) {
                if let SseEvent::Message(event) = event.map_err(|_| too_large())?
                    && on_data(&self.masked_reply(&event.data)).is_break()
                {
                    return Ok(());
                }
            }
            if chunk.is_none() {
                return Ok(());
            }
        }
    }

    /// A request that was never sent costs nothing.
    fn not_answered(&self, error: &reqwest::Error) -> ModelError {
        if !error.is_connect() {
            return lost(error);
        }
        let (why, since) = (cause(error), self.first_failure.get_or_init(Instant::now));
        let is_known = self.has_answered.load(Ordering::Relaxed);
        let error = match is_known || since.elapsed() < FIRST_CONTACT_WITHIN {
            true => passing(format!("cannot connect: {why}")),
            false => ModelError::new(format!(
                "cannot connect: {why}; check the address, and that the server is running"
            )),
        };
        error.with_cost(Spend::ZERO)
    }

    pub(super) fn masked(&self, text: &str) -> String {
        self.mask_from(MIN_SECRET_BYTES, text)
    }

    pub(super) fn masked_reply(&self, text: &str) -> String {
        self.mask_from(MIN_SECRET_BYTES_IN_A_REPLY, text)
    }

    fn mask_from(&self, shortest_key: usize, text: &str) -> String {
        match &self.key {
            Some(key) if key.len() >= shortest_key => text.replace(key, "[key]"),
            _ => text.to_owned(),
        }
    }
}

/// A failure of unknown cost, after which another attempt may succeed.
pub(super) fn passing(message: impl Into<String>) -> ModelError {
    ModelError::new(message).with_retry_after(Duration::ZERO)
}

fn too_large() -> ModelError {
    ModelError::new("the reply is over the limit of 4 MiB")
}

fn lost(error: &reqwest::Error) -> ModelError {
    passing(format!("the reply broke off: {}", cause(error)))
}

/// Fails unless the variable holds something that can be a key.
pub fn key_in(name: &str, variable: Variable<'_>) -> Result<String> {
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

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
