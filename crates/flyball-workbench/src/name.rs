use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The id of a run or a child: safe as a file name, as part of a git ref, and in a shell.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let is_safe = name.len() <= 64
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && !(name.contains("..") || name.ends_with('.') || name.ends_with(".lock"));
        if !is_safe {
            return Err(Error::invalid(format!(
                "{name:?} is not safe as an id; use up to 64 of a-z, A-Z, 0-9, `-`, `_` and `.`, \
                 starting with a letter or digit, with no `..` and no `.` or `.lock` at the end"
            )));
        }
        Ok(Self(name))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Name;

    #[test]
    fn only_names_that_are_safe_everywhere_parse() {
        for safe in ["a", "t.a", "Fix_2-b", &"x".repeat(64)] {
            assert!(safe.parse::<Name>().is_ok(), "{safe}");
        }
        for unsafe_name in [
            "",
            "..",
            "a..b",
            "-f",
            ".a",
            "a.",
            "a.lock",
            "a/b",
            "a b",
            "é",
            "a\n",
            &"x".repeat(65),
        ] {
            assert!(unsafe_name.parse::<Name>().is_err(), "{unsafe_name}");
        }
    }
}
