//! What a review decides, and the rules that every decision is held to, whoever made it.

use std::time::Duration;

use flyball_contracts::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::MAX_ENTRIES;
use crate::text::{cut, in_words, is_bounded};
use crate::{Code, Context, Result, Source};

pub(crate) const MAX_TITLE_CHARS: usize = 160;
pub(crate) const MAX_MESSAGE_CHARS: usize = 4000;
const MAX_REASON_CHARS: usize = 1000;
pub(crate) const HORIZON: Duration = Duration::from_secs(30 * 24 * 3600);

/// One message to the user, or none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub(crate) draft: Option<Draft>,
    pub(crate) reason: Option<String>,
    pub(crate) reconsider_at: Option<Timestamp>,
}

/// A message that is not yet in an inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Draft {
    /// Up to 160 characters.
    pub title: String,
    /// Up to 4,000 characters.
    pub message: String,
    /// From 1 to 12 of the sources that were offered.
    pub sources: Vec<Source>,
    /// When it is no longer worth delivering; at most 30 days away.
    pub expires_at: Timestamp,
}

impl Decision {
    /// Silence.
    pub fn none() -> Self {
        Self::default()
    }

    /// A message. It is [checked](Decision::check) before it reaches an inbox.
    pub fn message(
        title: impl Into<String>,
        message: impl Into<String>,
        sources: Vec<Source>,
        expires_at: Timestamp,
    ) -> Self {
        let draft = Draft { title: title.into(), message: message.into(), sources, expires_at };
        Self { draft: Some(draft), ..Self::none() }
    }

    /// Says why, and for a message why now. It is trimmed and cut at 1,000 characters; a blank one is none.
    pub fn with_reason(self, reason: &str) -> Self {
        Self {
            reason: Some(cut(reason.trim(), MAX_REASON_CHARS)).filter(|it| !it.is_empty()),
            ..self
        }
    }

    /// Asks for another review at this time, even if nothing has changed by then.
    pub fn with_reconsider_at(self, at: Timestamp) -> Self {
        Self { reconsider_at: Some(at), ..self }
    }

    /// The message, if there is one.
    pub fn draft(&self) -> Option<&Draft> {
        self.draft.as_ref()
    }

    /// Why, if a reason was given.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// When to review again; `None` is when the knowledge changes.
    pub fn reconsider_at(&self) -> Option<Timestamp> {
        self.reconsider_at
    }

    /// Fails unless it keeps every limit, cites only what the context offers, and its times are ahead.
    pub fn check(&self, context: &Context, now: Timestamp) -> Result<()> {
        if self.reason.as_ref().is_some_and(|reason| !is_bounded(reason, MAX_REASON_CHARS)) {
            return Code::ReasonInvalid.because("the reason is blank, or over 1,000 characters");
        }
        let sources = self.draft.iter().flat_map(|draft| &draft.sources);
        let cited: Value = sources.map(|source| serde_json::json!(source)).collect();
        sources_in(&cited, context)?;
        self.reconsider_at.map(|at| ahead(at, now)).transpose()?;
        let Some(Draft { title, message, sources, expires_at }) = &self.draft else {
            return Ok(());
        };
        wording(Some(title), Some(message))?;
        require_sources(sources)?;
        ahead(*expires_at, now).map(drop)
    }

    /// Reads the reply of a direct review. The order of the checks decides the code.
    pub(crate) fn parse(reply: &str, context: &Context) -> Result<Self> {
        let (reply, now) = (json_in(reply)?, context.reference_time);
        let is_proposal = match reply["kind"].as_str() {
            Some("none") => false,
            Some("proposal") => true,
            _ => {
                return Code::DecisionInvalid
                    .because("the reply is not an object of kind `none` or `proposal`");
            }
        };
        let is_null = |member| reply.get(member).is_some_and(Value::is_null);
        let time =
            |member| (!is_null(member)).then(|| ahead(time_in(&reply[member])?, now)).transpose();
        let sources = sources_in(&reply["sources"], context)?;
        let reconsider_at = time("reconsiderAt")?;
        let draft = if is_proposal {
            let (title, message) = wording(reply["title"].as_str(), reply["message"].as_str())?;
            require_sources(&sources)?;
            let Some(expires_at) = time("expiresAt")? else {
                return Code::ExpiryRequired.because("the message has no expiry");
            };
            Some(Draft { title, message, sources, expires_at })
        } else if sources.is_empty() && ["title", "message", "expiresAt"].into_iter().all(is_null) {
            None
        } else {
            return Code::NonePayloadInvalid
                .because("silence must have a null title, message and expiry, and no source");
        };
        Ok(Self { draft, reason: None, reconsider_at }
            .with_reason(reply["reason"].as_str().unwrap_or_default()))
    }
}

pub(crate) fn json_in(reply: &str) -> Result<Value> {
    serde_json::from_str(reply)
        .or_else(|_| Code::OutputInvalidJson.because("the reply is not plain JSON"))
}

pub(crate) fn list_in(value: &Value) -> Result<&[Value]> {
    match value.as_array() {
        Some(list) if list.len() <= MAX_ENTRIES => Ok(list),
        _ => Code::SourcesInvalid.because("the sources are not a list of at most 12"),
    }
}

fn sources_in(value: &Value, context: &Context) -> Result<Vec<Source>> {
    let offered = |cited: &Value| {
        if !cited.is_object() {
            return Code::SourceInvalid.because("a source is not an object");
        }
        let is_cited = |it: &&Source| {
            cited["kind"] == it.kind() && cited["id"] == it.id() && cited["version"] == it.version()
        };
        context.sources().find(is_cited).cloned().map_or_else(not_offered, Ok)
    };
    let sources = list_in(value)?.iter().map(offered).collect::<Result<Vec<_>>>()?;
    let is_repeat = |(at, it): (usize, &Source)| {
        sources[..at].iter().any(|other| (other.kind(), other.id()) == (it.kind(), it.id()))
    };
    if sources.iter().enumerate().any(is_repeat) { cited_twice() } else { Ok(sources) }
}

pub(crate) fn not_offered<T>() -> Result<T> {
    Code::SourceStaleOrUnknown.because("it cites a source that was not offered")
}

pub(crate) fn cited_twice<T>() -> Result<T> {
    Code::SourceDuplicate.because("it cites a source twice")
}

fn require_sources(sources: &[Source]) -> Result<()> {
    if sources.is_empty() {
        Code::SourcesRequired.because("the message cites no source")
    } else {
        Ok(())
    }
}

pub(crate) fn wording(title: Option<&str>, message: Option<&str>) -> Result<(String, String)> {
    let Some(title) = title.filter(|it| is_bounded(it, MAX_TITLE_CHARS)) else {
        return Code::TitleInvalid.because("the title is missing, blank, or over 160 characters");
    };
    match message.filter(|it| is_bounded(it, MAX_MESSAGE_CHARS)) {
        Some(message) => Ok((title.to_owned(), message.to_owned())),
        None => {
            Code::MessageInvalid.because("the message is missing, blank, or over 4,000 characters")
        }
    }
}

pub(crate) fn ahead(at: Timestamp, now: Timestamp) -> Result<Timestamp> {
    match at {
        at if at <= now => {
            Code::TimeNotFuture.because(format!("a time is not after {}", in_words(now)))
        }
        at if at > now + HORIZON => {
            Code::TimeTooDistant.because("a time is more than 30 days away")
        }
        at => Ok(at),
    }
}

/// The parser also takes ISO 8601's other forms, so the shape is checked first.
fn time_in(value: &Value) -> Result<Timestamp> {
    let parse = |text: &str| {
        let shape = text.to_ascii_uppercase().replace(|c: char| c.is_ascii_digit(), "0");
        let rest = shape.strip_prefix("0000-00-00T00:00:00")?;
        let offset = rest.strip_prefix(".0").map_or(rest, |digits| digits.trim_start_matches('0'));
        let is_offset = offset == "Z"
            || (["+00:00", "-00:00"].contains(&offset) && text[text.len() - 5..] < *"24");
        text.parse::<jiff::Timestamp>().ok().filter(|_| is_offset)
    };
    match value.as_str().and_then(parse) {
        Some(at) => Ok(Timestamp::from_millis(at.as_millisecond().try_into().unwrap_or(0))),
        None => Code::TimeInvalid.because("a time is not written as RFC 3339, with an offset"),
    }
}
