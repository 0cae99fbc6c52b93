use std::time::Duration;

use flyball_contracts::Timestamp;
use serde::{Deserialize, Serialize};

use super::Stage;
use crate::{Code, Result};

const FORMAT: u32 = 1;
const MAX_BYTES: usize = 256 << 10;
const LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The replies that a review has been given. Save it after each, and the review resumes without
/// paying for any of them again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Progress {
    format: u32,
    /// A fingerprint of the review's id, the model's settings, the history, and the context without
    /// its time.
    pub(super) binding: String,
    pub(super) reference_time: Timestamp,
    pub(super) expires_at: Timestamp,
    pub(super) stages: Vec<Saved>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Saved {
    pub(super) key: Stage,
    /// A fingerprint of the binding and the request.
    pub(super) fingerprint: String,
    pub(super) reply: String,
    pub(super) accepted_at: Timestamp,
}

impl Progress {
    pub(super) fn new(binding: String, reference_time: Timestamp) -> Self {
        Self {
            format: FORMAT,
            binding,
            reference_time,
            expires_at: reference_time + LIFETIME,
            stages: Vec::new(),
        }
    }

    /// Reads saved progress. Fails if it is malformed, has a stage twice, or is over 256 KiB.
    pub fn from_json(json: &str) -> Result<Self> {
        let parsed =
            (json.len() <= MAX_BYTES).then(|| serde_json::from_str::<Self>(json).ok()).flatten();
        parsed.map_or_else(invalid, |progress| progress.check().map(|()| progress))
    }

    /// The text to save.
    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.format > FORMAT {
            return Code::ProgressInvalid
                .because("the review's progress is from a later release; upgrade");
        }
        let is_repeat =
            |(at, it): (usize, &Saved)| self.stages[..at].iter().any(|other| other.key == it.key);
        let is_whole = self.format == FORMAT && self.expires_at == self.reference_time + LIFETIME;
        let is_valid = is_whole
            && !self.stages.iter().enumerate().any(is_repeat)
            && self.to_json().len() <= MAX_BYTES;
        if is_valid { Ok(()) } else { invalid() }
    }
}

fn invalid<T>() -> Result<T> {
    Code::ProgressInvalid.because("the review's progress is malformed, or over 256 KiB")
}
