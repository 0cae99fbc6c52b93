//! Telling a pass that was earned from one that rests on a change to the tests.
//!
//! No count shows an assertion that was loosened. So the changed tests are put back as they were, and
//! run against the new code.

use flyball_contracts::{Ruling, Severity, Verdict};

use super::quality::MAX_PATHS_NAMED;
use super::{Attempt, Job, findings};
use crate::Result;
use crate::checks::CheckResult;
use crate::git::FileChange;
use crate::spec::test_files::{file_name, is_script_word, judges};

/// Just by being there, these change what existing tests do.
const HOOKS: &[&str] = &["conftest.py", "pytest.ini"];

impl Job {
    /// Turns a pass into a question if the tests as they were would fail, or else points to them.
    pub(super) async fn weigh_changed_tests(
        &self,
        attempt: &Attempt,
        changes: &[FileChange],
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
        altered.retain(|path| {
            judges(path, &checks) || judges(self.frame.rules.in_workdir(path), &checks)
        });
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
                    .any(|word| !word.starts_with('-') && is_script_word(word))
                || paths.iter().any(|path| command.contains(self.frame.rules.in_workdir(path)))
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
