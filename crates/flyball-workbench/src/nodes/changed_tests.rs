//! Telling a pass that was earned from one that rests on a change to the tests.
//!
//! No count shows an assertion that was loosened. So the changed tests are put back as they were, and
//! run against the new code.

use flyball_contracts::{Ruling, Severity, Task, Verdict};

use super::quality::MAX_PATHS_NAMED;
use super::{Attempt, Job, findings};
use crate::repository::Change;
use crate::{CheckResult, Result};

const TEST_WORDS: &[&str] = &["test", "tests", "spec"];
/// These mark only a file that a check names, as any other may be the very code to mend.
const SCRIPT_WORDS: &[&str] = &["check", "checks", "ci", "verify"];

impl Job {
    /// Turns a pass into a question if the tests as they were would fail, or else points to them.
    pub(super) async fn weigh_changed_tests(
        &self,
        task: &Task,
        attempt: &Attempt,
        changes: &[Change],
        verdict: Verdict,
    ) -> Result<Verdict> {
        let required = self.checks_of(task)?.into_iter().filter(|(_, must_pass)| *must_pass);
        let commands: Vec<_> = required.map(|(command, _)| command).collect();
        let is_test = |path: &str| {
            has_word(path, TEST_WORDS)
                || (has_word(path, SCRIPT_WORDS) && commands.iter().any(|it| it.contains(path)))
        };
        let tests: Vec<_> = changes.iter().filter(|change| is_test(&change.path)).collect();
        if tests.is_empty() || !verdict.ruling().clears() {
            return Ok(verdict);
        }
        let mut altered = self.repository().altered(&attempt.base, &attempt.commit).await?;
        altered.retain(|path| is_test(path));
        if let Some(failure) = self.failure_without(&altered, attempt, &commands).await? {
            let paths = named(altered.iter());
            let doubt =
                format!("the checks pass only with the change to {paths}; without it, {failure}");
            return Ok(self
                .cx
                .verdict(Ruling::Escalate)
                .with_findings(findings(Severity::Warn, [doubt])?));
        }
        let paths = named(tests.iter().filter(|it| it.removed > 0).map(|it| &it.path));
        let note = (!paths.is_empty())
            .then(|| format!("existing tests were changed; read these before merging: {paths}"));
        Ok(verdict.with_findings(findings(Severity::Warn, note)?))
    }

    /// How the first check that runs tests fails, with these files as they were before the attempt.
    /// A formatter or a linter is left out, as changing tests may be just what it asked for.
    async fn failure_without(
        &self,
        paths: &[String],
        attempt: &Attempt,
        commands: &[&str],
    ) -> Result<Option<String>> {
        let baseline = self.baseline()?;
        let runs_tests = |command: &&str| {
            command.contains("test")
                || command
                    .split_whitespace()
                    .any(|word| !word.starts_with('-') && has_word(word, SCRIPT_WORDS))
                || paths.iter().any(|path| command.contains(path))
                || baseline.iter().any(|it| it.command() == *command && it.tests_passed().is_some())
        };
        let commands: Vec<_> = commands.iter().copied().filter(runs_tests).collect();
        if paths.is_empty() || commands.is_empty() {
            return Ok(None);
        }
        let pool = self.pool();
        let checkout = pool.reused(&attempt.commit).await?;
        checkout.restore(&attempt.base, paths).await?;
        let results = self.check(checkout, &commands, |_| true).await?;
        Ok(results.iter().find_map(CheckResult::failure).map(str::to_owned))
    }
}

fn has_word(path: &str, words: &[&str]) -> bool {
    path.split(['/', '.', '_', '-']).any(|word| words.contains(&word))
}

fn named<'a>(paths: impl Iterator<Item = &'a String>) -> String {
    paths.take(MAX_PATHS_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ")
}
