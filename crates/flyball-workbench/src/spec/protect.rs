use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::test_files::{is_test_or_data, judges, runs_as_script};
use crate::{Error, Result};

pub(crate) const GLOBS_A_PATTERN: usize = 2;
pub(crate) const MAX_PATTERNS: usize = 1_000;

/// The paths that no worker may change.
pub(crate) struct Protected {
    pub(super) patterns: GlobSet,
    /// In a case, this holds its checks, and all that they depend on is protected too.
    pub(super) case_checks: Option<Vec<String>>,
    /// The folder in which the checks start, with a slash at its end.
    pub(super) workdir: String,
}

impl Protected {
    pub(crate) fn is_match(&self, path: &str) -> bool {
        let judges_case = |checks: &Vec<String>| {
            let checks = Vec::from_iter(checks.iter().map(String::as_str));
            let paths = [path, path.strip_prefix(&self.workdir).unwrap_or(path)];
            is_test_or_data(path)
                || paths.iter().any(|it| judges(it, &checks) || runs_as_script(it, &checks))
        };
        self.patterns.is_match(path) || self.case_checks.as_ref().is_some_and(judges_case)
    }
}

/// Patterns read as in `.gitignore`: one without a slash matches at any depth, and one that matches
/// a folder matches all that is in it.
pub(crate) fn matcher(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let wrong =
            |why: &dyn std::fmt::Display| Error::invalid(format!("pattern {pattern:?}: {why}"));
        let path = pattern.trim_end_matches('/');
        let rooted = path.trim_start_matches("./").trim_start_matches('/');
        if rooted.is_empty()
            || rooted.starts_with('!')
            || rooted.split('/').any(|part| part == "..")
        {
            return Err(wrong(
                &"name files inside the repository, such as `tests/**`, with no `!`",
            ));
        }
        let depth = if path.contains('/') { "" } else { "**/" };
        let globs: [_; GLOBS_A_PATTERN] =
            [format!("{depth}{rooted}"), format!("{depth}{rooted}/**")];
        for glob in globs {
            set.add(
                GlobBuilder::new(&glob)
                    .literal_separator(true)
                    .build()
                    .map_err(|e| wrong(e.kind()))?,
            );
        }
    }
    set.build().map_err(|_| too_much("the protected patterns are too long to be matched together"))
}

pub(crate) fn too_much(cause: &str) -> Error {
    Error::invalid(format!("{cause}; name folders, or use `*`, in place of single files"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_match_as_people_mean_them() {
        let matches =
            |pattern: &str, path| super::matcher(&[pattern.into()]).unwrap().is_match(path);
        for pattern in
            ["tests/**", "tests", "tests/", "./tests", "/tests/*", "*.rs", "**/*.{rs,py}"]
        {
            assert!(matches(pattern, "tests/deep/a.rs"), "{pattern}");
        }
        for pattern in ["tests/*.rs", "/a.rs", "test", "src/**"] {
            assert!(!matches(pattern, "tests/deep/a.rs"), "{pattern}");
        }
        for pattern in ["", "[", "../x", "!tests"] {
            assert!(super::matcher(&[pattern.into()]).is_err(), "{pattern}");
        }
    }

    #[test]
    fn no_pattern_makes_a_panic() {
        flyball_tests::fuzz::fuzz(&["./tests/**/*.{rs,py}", "/a[0-9]/b/"], |text| {
            super::matcher(&[text.into()]).is_ok()
        });
    }
}
