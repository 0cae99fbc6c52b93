use std::fmt;

use similar::TextDiff;

/// A check that did not hold. `Debug` prints the message as it is, so `unwrap` and `?` in a test
/// give a readable report.
#[derive(Clone, PartialEq, Eq)]
pub struct Failure(String);

impl Failure {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    /// Each side is a label and a text.
    pub(crate) fn with_diff(
        message: impl fmt::Display,
        old: (&str, &str),
        new: (&str, &str),
    ) -> Self {
        let diff = TextDiff::from_lines(old.1, new.1);
        Self(format!(
            "{message}\n{}",
            diff.unified_diff().missing_newline_hint(false).header(old.0, new.0)
        ))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

impl From<flyball_engine::Error> for Failure {
    fn from(error: flyball_engine::Error) -> Self {
        Self::new(error)
    }
}
