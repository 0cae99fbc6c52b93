use std::collections::BTreeSet;

use flyball_contracts::{Fingerprint, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::text::{chars_as_json, instant};
use crate::{Code, Entry, Result, Source};

pub(crate) const MAX_ENTRIES: usize = 12;
const MAX_CHARS: usize = 24_000;

/// The knowledge that one review is offered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    entries: Vec<Entry>,
    omitted: usize,
    knowledge_revision: String,
    pub(crate) reference_time: Timestamp,
}

impl Context {
    /// All of these entries, in order. Fails if they are over 12, or over 24,000 characters as JSON.
    pub fn new(entries: Vec<Entry>, now: Timestamp) -> Result<Self> {
        let knowledge_revision = revision_of(&entries);
        let context = Self { entries, omitted: 0, knowledge_revision, reference_time: now };
        context.check().map(|()| context)
    }

    /// As many of these entries as fit, from the first. The rest are counted as omitted.
    pub fn fitting(all: &[Entry], now: Timestamp) -> Self {
        let (knowledge_revision, omitted) = (revision_of(all), all.len());
        let mut context =
            Self { entries: Vec::new(), omitted, knowledge_revision, reference_time: now };
        for entry in all.iter().take(MAX_ENTRIES) {
            context.entries.push(entry.clone());
            if chars_as_json(&context) > MAX_CHARS {
                context.entries.pop();
            }
        }
        Self { omitted: all.len() - context.entries.len(), ..context }
    }

    /// The entries.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// How many more are known.
    pub fn omitted(&self) -> usize {
        self.omitted
    }

    /// Text that changes when any source does, an omitted one too.
    pub fn knowledge_revision(&self) -> &str {
        &self.knowledge_revision
    }

    /// The time from which the review reckons.
    pub fn reference_time(&self) -> Timestamp {
        self.reference_time
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.entries.iter().map(Entry::source)
    }

    /// What a model calls a source in a staged review.
    pub(crate) fn alias_of(&self, source: &Source) -> Option<String> {
        Some(format!("k{}", self.sources().position(|it| it == source)? + 1))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if instant(self.reference_time) == jiff::Timestamp::MAX {
            return Code::ReferenceTimeInvalid
                .because("the time of the review is no date; check the clock");
        }
        if self.entries.len() > MAX_ENTRIES || chars_as_json(self) > MAX_CHARS {
            let message =
                "a context has at most 12 entries and 24,000 characters; use `Context::fitting`";
            return Code::KnowledgeContextTooLarge.because(message);
        }
        Ok(())
    }
}

fn revision_of(entries: &[Entry]) -> String {
    let sources: BTreeSet<_> =
        entries.iter().map(|it| (it.source.kind(), it.source.id(), it.source.version())).collect();
    Fingerprint::of(json!(sources).to_string()).to_string()
}
