//! The gates that need no model: quality and parsimony.

use flyball_contracts::{Finding, Outcome, Ruling, Severity, Task, Verdict};

use super::{Attempt, Job, findings};
use crate::part::Worker;
use crate::repository::Change;
use crate::{CheckResult, Error, Result, protect};

const MAX_PATHS_NAMED: usize = 20;

pub(super) async fn quality(job: Job<'_>, outcome: Outcome) -> Result<Verdict> {
    let Some(attempt) = outcome.payload::<Option<Attempt>>()? else {
        return Ok(job.cx.verdict(Ruling::Pass));
    };
    let task = job.cx.child().ok_or_else(|| Error::invalid("quality judges only a child"))?;
    let changes = job.repository.changes(&attempt.base, &attempt.commit).await?;
    let faults = job.faults_in(task, &attempt, &changes)?;
    let verdict = match faults.is_empty() {
        true => job.run_checks(task, &attempt).await?,
        false => job.cx.verdict(Ruling::Fail).with_findings(faults),
    };
    let notes = attempt
        .warning
        .into_iter()
        .chain(changed_tests(&changes).filter(|_| verdict.result().clears()));
    let notes = findings(Severity::Warn, notes)?;
    Ok(verdict.with_findings(notes))
}

/// No count of tests shows an assertion that was loosened, so a person is pointed to the files.
fn changed_tests(changes: &[Change]) -> Option<String> {
    let is_test = |path: &str| {
        path.split(['/', '.', '_', '-']).any(|word| matches!(word, "test" | "tests" | "spec"))
    };
    let tests = changes.iter().filter(|change| change.removed > 0 && is_test(&change.path));
    let paths: Vec<_> = tests.take(MAX_PATHS_NAMED).map(|change| change.path.as_str()).collect();
    (!paths.is_empty()).then(|| {
        format!("existing tests were changed; read these before merging: {}", paths.join(", "))
    })
}

impl Job<'_> {
    /// What is wrong with an attempt before any check is run.
    fn faults_in(
        &self,
        task: &Task,
        attempt: &Attempt,
        changes: &[Change],
    ) -> Result<Vec<Finding>> {
        let mut faults = findings(Severity::Error, attempt.failure.as_ref())?;
        if changes.is_empty() && faults.is_empty() && !task.payload::<Worker>()?.allow_empty {
            faults.push(Finding::new(Severity::Error, "the attempt changed nothing")?);
        }
        let protected = protect::matcher(&self.frame.rules.protect)?;
        let touched = changes.iter().filter(|change| protected.is_match(&change.path));
        for change in touched.take(MAX_PATHS_NAMED) {
            let message = "this path is protected, so the attempt that changed it was thrown away";
            faults.push(Finding::new(Severity::Blocker, message)?.with_path(&change.path)?);
        }
        Ok(faults)
    }

    /// A check that failed at baseline may be a sibling's to mend. It is run all the same, to count
    /// its tests.
    async fn run_checks(&self, task: &Task, attempt: &Attempt) -> Result<Verdict> {
        let baseline = self.baseline()?;
        let own: Vec<_> = task.checks().iter().map(|check| check.command()).collect();
        let must_pass = |command: &str| {
            self.frame.is_only_child
                || own.contains(&command)
                || baseline.iter().any(|before| before.command() == command && before.passed())
        };
        let shared = self.task_checks().into_iter().filter(|command| !own.contains(command));
        let commands: Vec<_> = own.iter().copied().chain(shared).collect();
        let pool = self.pool();
        let results = self.check(pool.reused(&attempt.commit).await?, &commands, must_pass).await?;

        let required = results.iter().filter(|result| must_pass(result.command()));
        let failures = findings(Severity::Error, required.filter_map(CheckResult::failure))?;
        let lost = findings(
            Severity::Error,
            results.iter().filter_map(|result| result.lost_tests(&baseline)),
        )?;
        let verdict = match (failures.is_empty(), lost.is_empty()) {
            (false, _) => self.cx.verdict(Ruling::Fail).with_findings(failures),
            (true, false) => self.cx.verdict(Ruling::Escalate).with_findings(lost),
            (true, true) => self.cx.verdict(Ruling::Pass),
        };
        let flaky = results.iter().filter(|result| result.is_flaky());
        let flaky =
            flaky.map(|result| format!("`{}` is flaky: it failed, then passed", result.command()));
        Ok(verdict.with_findings(findings(Severity::Warn, flaky)?))
    }
}

pub(super) async fn parsimony(job: Job<'_>, outcome: Outcome) -> Result<Verdict> {
    let Some(attempt) = outcome.payload::<Option<Attempt>>()? else {
        return Ok(job.cx.verdict(Ruling::Pass));
    };
    let changes = job.repository.changes(&attempt.base, &attempt.commit).await?;
    let (lines, limit) = (
        changes.iter().map(|change| change.added + change.removed).sum::<u64>(),
        job.frame.rules.max_diff_lines,
    );
    if lines <= limit {
        return Ok(job.cx.verdict(Ruling::Pass));
    }
    let message = format!("the diff has {lines} lines, which is over the limit of {limit}");
    Ok(job.cx.verdict(Ruling::Reject).with_findings(findings(Severity::Warn, [message])?))
}
