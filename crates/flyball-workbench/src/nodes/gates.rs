//! The gates that need no model: quality and parsimony.

use flyball_contracts::{Finding, Outcome, Ruling, Severity, Task, Verdict};

use super::{Attempt, Job, findings};
use crate::part::Worker;
use crate::{CheckResult, Error, Result, protect};

const MAX_PROTECTED_FINDINGS: usize = 20;

pub(super) async fn quality(job: Job<'_>, outcome: Outcome) -> Result<Verdict> {
    let Some(attempt) = outcome.payload::<Option<Attempt>>()? else {
        return Ok(job.cx.verdict(Ruling::Pass));
    };
    let task = job.cx.child().ok_or_else(|| Error::invalid("quality judges only a child"))?;
    let faults = job.faults_in(task, &attempt).await?;
    let verdict = match faults.is_empty() {
        true => job.run_checks(task, &attempt).await?,
        false => job.cx.verdict(Ruling::Fail).with_findings(faults),
    };
    Ok(verdict.with_findings(findings(Severity::Warn, attempt.warning)?))
}

impl Job<'_> {
    /// What is wrong with an attempt before any check is run.
    async fn faults_in(&self, task: &Task, attempt: &Attempt) -> Result<Vec<Finding>> {
        let changes = self.repository.changes(&attempt.base, &attempt.commit).await?;
        let mut faults = findings(Severity::Error, attempt.failure.as_ref())?;
        if changes.is_empty() && faults.is_empty() && !task.payload::<Worker>()?.allow_empty {
            faults.push(Finding::new(Severity::Error, "the attempt changed nothing")?);
        }
        let protected = protect::matcher(&self.frame.rules.protect)?;
        let touched = changes.iter().filter(|change| protected.is_match(&change.path));
        for change in touched.take(MAX_PROTECTED_FINDINGS) {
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
        let results =
            self.pool().reused(&attempt.commit).await?.check(&commands, must_pass).await?;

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
    let (lines, limit) =
        (changes.iter().map(|change| change.lines).sum::<u64>(), job.frame.rules.max_diff_lines);
    if lines <= limit {
        return Ok(job.cx.verdict(Ruling::Pass));
    }
    let message = format!("the diff has {lines} lines, which is over the limit of {limit}");
    Ok(job.cx.verdict(Ruling::Reject).with_findings(findings(Severity::Warn, [message])?))
}
