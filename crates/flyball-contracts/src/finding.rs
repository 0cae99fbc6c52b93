use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::text::Text;

/// Something that a gate noticed. Two findings are the same if all three parts are.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    severity: Severity,
    message: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<Text>,
}

/// How much a finding matters, rising. It informs; only a verdict's ruling steers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing.
    Info,
    /// Probably wrong.
    Warn,
    /// Wrong.
    Error,
    /// So wrong that the work cannot be used.
    Blocker,
}

impl Finding {
    /// Fails if the message is empty.
    pub fn new(severity: Severity, message: impl Into<String>) -> Result<Self> {
        Ok(Self { severity, message: Text::new("a finding's message", message)?, path: None })
    }

    /// Names the file that the finding is about. Fails if the path is empty.
    pub fn with_path(self, path: impl Into<String>) -> Result<Self> {
        Ok(Self { path: Some(Text::new("a finding's path", path)?), ..self })
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What was noticed.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The file that it is about.
    pub fn path(&self) -> Option<&str> {
        self.path.as_deref()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => write!(f, "{}: {path}: {}", self.severity, self.message()),
            None => write!(f, "{}: {}", self.severity, self.message()),
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
