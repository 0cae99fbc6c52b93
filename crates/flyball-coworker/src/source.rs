use std::fmt;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::text::{cut, is_bounded};
use crate::{BoxError, Code, Result};

const MAX_NAME_CHARS: usize = 200;
const MAX_CONTENT_CHARS: usize = 1500;
const MAX_TAGS: usize = 8;
const MAX_TAG_CHARS: usize = 40;

/// Where knowledge comes from.
#[async_trait]
pub trait Sources: Send + Sync {
    /// All that is current. What is missing from it is taken to be gone, so fail rather than give a part.
    async fn entries(&self) -> Result<Vec<Entry>, BoxError>;
}

/// One thing that is known, in one state. Two match only if all three of their parts are equal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "UncheckedSource")]
pub struct Source {
    kind: String,
    id: String,
    version: String,
}

impl Source {
    /// The kind of what is not confirmed.
    pub const CANDIDATE: &str = "candidate";

    /// `version` must change only when the meaning does, and not with a counter or a time in the text:
    /// it is what keeps the user from being told twice.
    ///
    /// Fails if a part is blank or has over 200 characters.
    pub fn new(
        kind: impl Into<String>,
        id: impl Into<String>,
        version: impl Into<String>,
    ) -> Result<Self> {
        let source = Self { kind: kind.into(), id: id.into(), version: version.into() };
        if ![&source.kind, &source.id, &source.version]
            .iter()
            .all(|it| is_bounded(it, MAX_NAME_CHARS))
        {
            return Code::SourceInvalid
                .because("a source's kind, id and version each need 1 to 200 characters");
        }
        Ok(source)
    }

    /// `memory`, [`Source::CANDIDATE`], or a kind of your own.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its id within its kind.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its state.
    pub fn version(&self) -> &str {
        &self.version
    }
}

/// Its kind and its id.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.id)
    }
}

/// A source with what it says. None of it is trusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "UncheckedEntry")]
pub struct Entry {
    pub(crate) source: Source,
    pub(crate) content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tags: Vec<String>,
    pub(crate) score: f64,
    pub(crate) certainty: f64,
}

impl Entry {
    /// Its score is 0.5, and its certainty 1, or 0.5 for a candidate. Content is cut at 1,500 characters.
    pub fn new(source: Source, content: impl AsRef<str>) -> Self {
        let certainty = if source.kind == Source::CANDIDATE { 0.5 } else { 1.0 };
        Self {
            source,
            content: cut(content.as_ref(), MAX_CONTENT_CHARS),
            tags: Vec::new(),
            score: 0.5,
            certainty,
        }
    }

    /// Adds a tag. The first eight are kept, each cut at 40 characters.
    pub fn with_tag(mut self, tag: impl AsRef<str>) -> Self {
        self.tags.extend((self.tags.len() < MAX_TAGS).then(|| cut(tag.as_ref(), MAX_TAG_CHARS)));
        self
    }

    /// Says how much it matters, from 0 to 1.
    pub fn with_score(self, score: f64) -> Self {
        Self { score: share(score), ..self }
    }

    /// Says how sure it is, from 0 to 1.
    pub fn with_certainty(self, certainty: f64) -> Self {
        Self { certainty: share(certainty), ..self }
    }

    /// What to cite.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// What it says.
    pub fn content(&self) -> &str {
        &self.content
    }

    /// Its tags.
    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// How much it matters.
    pub fn score(&self) -> f64 {
        self.score
    }

    /// How sure it is.
    pub fn certainty(&self) -> f64 {
        self.certainty
    }
}

#[derive(Deserialize)]
struct UncheckedSource {
    kind: String,
    id: String,
    version: String,
}

impl TryFrom<UncheckedSource> for Source {
    type Error = crate::Error;

    fn try_from(UncheckedSource { kind, id, version }: UncheckedSource) -> Result<Self> {
        Self::new(kind, id, version)
    }
}

#[derive(Deserialize)]
struct UncheckedEntry {
    source: Source,
    content: String,
    #[serde(default)]
    tags: Vec<String>,
    score: f64,
    certainty: f64,
}

impl From<UncheckedEntry> for Entry {
    fn from(UncheckedEntry { source, content, tags, score, certainty }: UncheckedEntry) -> Self {
        tags.iter()
            .fold(Self::new(source, content), Self::with_tag)
            .with_score(score)
            .with_certainty(certainty)
    }
}

fn share(number: f64) -> f64 {
    if number.is_nan() { 0.0 } else { number.clamp(0.0, 1.0) }
}
