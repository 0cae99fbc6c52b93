//! Telling a pass that was earned from one that rests on a change to the tests.
//!
//! No count shows an assertion that was loosened. So the changed tests are put back as they were, and
//! run against the new code.

use flyball_contracts::{Ruling, Severity, Verdict};

use super::quality::MAX_PATHS_NAMED;
use super::{Attempt, Job, findings};
use crate::Result;
use crate::checks::CheckResult;
use crate::git::Change;

const TEST_WORDS: &[&str] = &["test", "tests", "conftest"];
/// The word alone also names what a program is to do.
const SPEC_MARKS: &[&str] = &["/spec/", "/specs/", ".spec.", "_spec."];
/// Files that say what a check does, if it names their tool.
const RECIPES: &[(&str, &[&str])] = &[
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile"]),
    ("npm", &["package.json"]),
    ("pnpm", &["package.json"]),
    ("yarn", &["package.json"]),
    ("pytest", &["pytest.ini"]),
    ("tox", &["tox.ini"]),
];
/// Just by being there, these change what existing tests do.
const HOOKS: &[&str] = &["conftest.py", "pytest.ini"];
/// These mark only a file that a check names, as any other may be the very code to mend.
const SCRIPT_WORDS: &[&str] = &["check", "checks", "ci", "verify"];

impl Job {
    /// Turns a pass into a question if the tests as they were would fail, or else points to them.
    pub(super) async fn weigh_changed_tests(
        &self,
        attempt: &Attempt,
        changes: &[Change],
        passed: &[String],
        verdict: Verdict,
    ) -> Result<Verdict> {
        if verdict.ruling() == Ruling::Fail {
            return Ok(verdict);
        }
        let checks = self.task_checks();
        let checks: Vec<_> = passed.iter().map(String::as_str).chain(checks).collect();
        let mut altered = self.repository().altered(&attempt.base, &attempt.commit).await?;
        if changes.iter().any(|it| HOOKS.contains(&file_name(&it.path))) {
            // New tests go with it, as they may need it.
            altered = changes.iter().map(|it| it.path.clone()).collect();
        }
        altered
            .retain(|path| is_test(path, &checks) || is_test(self.as_commands_name(path), &checks));
        if altered.is_empty() {
            return Ok(verdict);
        }
        let paths = altered[..altered.len().min(MAX_PATHS_NAMED)].join(", ");
        let Some(failure) = self.failure_without(&altered, attempt, passed).await? else {
            let note = format!("existing tests were changed; read these before merging: {paths}");
            return Ok(verdict.with_findings(findings(Severity::Warn, [note])?));
        };
        let doubt =
            format!("the checks pass only with the change to {paths}; without it, {failure}");
        let asking =
            self.cx.verdict(Ruling::Escalate).with_findings(findings(Severity::Warn, [doubt])?);
        Ok(asking.with_findings(verdict.findings().iter().cloned()))
    }

    /// A path from the folder in which commands start, if it is in that folder.
    fn as_commands_name<'p>(&self, path: &'p str) -> &'p str {
        let workdir = self.frame.rules.workdir.as_ref().and_then(|folder| folder.to_str());
        workdir.and_then(|folder| path.strip_prefix(folder)?.strip_prefix('/')).unwrap_or(path)
    }

    /// How the first check that runs tests fails, with these files as they were before the attempt.
    /// A formatter or a linter is left out, as changing tests may be just what it asked for.
    async fn failure_without(
        &self,
        paths: &[String],
        attempt: &Attempt,
        commands: &[String],
    ) -> Result<Option<String>> {
        let baseline = self.baseline()?;
        let runs_tests = |command: &&str| {
            command.contains("test")
                || command
                    .split_whitespace()
                    .any(|word| !word.starts_with('-') && has_word(word, SCRIPT_WORDS))
                || paths.iter().any(|path| command.contains(self.as_commands_name(path)))
                || baseline.iter().any(|it| it.command() == *command && it.tests_passed().is_some())
        };
        let commands: Vec<_> = commands.iter().map(String::as_str).filter(runs_tests).collect();
        if commands.is_empty() {
            return Ok(None);
        }
        let pool = self.pool();
        let checkout = pool.reused(&attempt.commit).await?;
        checkout.restore(&attempt.base, paths).await?;
        let results = self.check(&checkout, &commands, |_| true).await?;
        Ok(results.iter().find_map(CheckResult::failure).map(str::to_owned))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn is_recipe(path: &str, command: &str) -> bool {
    let names = |tool| command.split_whitespace().any(|word| file_name(word) == tool);
    RECIPES.iter().any(|(tool, files)| files.contains(&file_name(path)) && names(*tool))
}

fn is_test(path: &str, checks: &[&str]) -> bool {
    has_word(path, TEST_WORDS)
        || checks.iter().any(|command| is_recipe(path, command))
        || SPEC_MARKS.iter().any(|mark| format!("/{path}").contains(mark))
        || (has_word(path, SCRIPT_WORDS) && checks.iter().any(|it| it.contains(path)))
}

/// A word ends at a mark, or where camel case starts another.
fn has_word(path: &str, words: &[&str]) -> bool {
    let parts = path.split(['/', '.', '_', '-']).map(str::as_bytes);
    let mut found = parts
        .flat_map(|part| part.chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase()));
    found.any(|word| words.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(word)))
}

#[test]
fn tests_are_known_by_their_paths() {
    let is_test = |path: &&str| is_test(path, &["sh ci.sh", "make test"]);
    let tests = [
        "tests/a.rs",
        "a_test.go",
        "src/AnswerTest.java",
        "App.Tests/A.cs",
        "conftest.py",
        "spec/a.rb",
        "src/a.spec.ts",
        "src/__tests__/a.js",
        "ci.sh",
        "Makefile",
    ];
    let others = [
        "src/spec.rs",
        "src/latest.rs",
        "Contest.java",
        "inspect/a.py",
        "src/check.rs",
        "package.json",
    ];
    assert_eq!(tests.into_iter().chain(others).filter(is_test).collect::<Vec<_>>(), tests);
}
