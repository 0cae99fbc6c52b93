//! The quality gate, which judges an attempt by its changes and its checks, and asks no model.

use flyball_contracts::{Finding, Outcome, Ruling, Severity, Task, Verdict};
use flyball_engine::LoopConfig;

use super::integrate::Reopening;
use super::{Attempt, Job, findings};
use crate::checkout::Checkout;
use crate::checks::CheckResult;
use crate::git::FileChange;
use crate::spec::Sequel;
use crate::{Error, Result};

pub(super) const MAX_PATHS_NAMED: usize = 20;

pub(super) async fn quality(job: Job, outcome: Outcome) -> Result<Verdict> {
    let task = job.cx.child().ok_or_else(|| Error::invalid("quality judges only a child"))?;
    let (terms, was_paid_for) = (job.terms_of(task)?, !outcome.cost().spend().is_zero());
    let Some(attempt) = job.new_attempt_in(outcome).await? else {
        let notes = match terms.earlier.map(|earlier| earlier.sequel) {
            Some(Sequel::Keep(notes)) => notes,
            _ => Vec::new(),
        };
        return Ok(job.cx.verdict(Ruling::Pass).with_findings(notes));
    };
    let changes = job.repository().changes(&attempt.base, &attempt.commit).await?;
    let faults = job.faults_in(task, &attempt, &changes).await?;
    let verdict = if faults.is_empty() {
        let (verdict, passed) = {
            let pool = job.pool();
            job.run_checks(task, &attempt.commit, &pool.reused(&attempt.commit).await?).await?
        };
        job.weigh_changed_tests(&attempt, &changes, &passed, verdict).await?
    } else {
        job.cx.verdict(Ruling::Fail).with_findings(faults)
    };
    let verdict = verdict.with_findings(findings(Severity::Warn, attempt.warning)?);
    let (this, next) =
        (job.frame.terms_at(attempt.level, task)?, job.frame.terms_at(attempt.level + 1, task)?);
    let is_futile = attempt.is_repeat && was_paid_for && this == next && !verdict.ruling().clears();
    Ok(if is_futile { verdict.without_retries() } else { verdict })
}

impl Job {
    /// What is wrong with an attempt before any check is run.
    async fn faults_in(
        &self,
        task: &Task,
        attempt: &Attempt,
        changes: &[FileChange],
    ) -> Result<Vec<Finding>> {
        let mut faults = findings(Severity::Error, attempt.failure.as_ref())?;
        if changes.is_empty() && faults.is_empty() && !self.terms_of(task)?.allow_empty {
            faults.push(Finding::new(Severity::Error, "the attempt changed nothing")?);
        }
        let protected = self.frame.rules.protected(&self.task_checks())?;
        let touched = changes.iter().filter(|change| protected.is_match(&change.path));
        for change in touched.take(MAX_PATHS_NAMED) {
            let message = "this path is protected, so the attempt that changed it was thrown away";
            faults.push(Finding::new(Severity::Blocker, message)?.with_path(&change.path)?);
        }
        let earlier = self.terms_of(task)?.earlier;
        if !attempt.conflicts.is_empty() || earlier.is_some() {
            let diff = self.repository().readable_diff(&attempt.base, &attempt.commit).await?;
            // Flyball's own markers end in the id of a commit, so a test's sample of a conflict is none.
            let is_id =
                |rest: &str| rest.len() >= 40 && rest.bytes().all(|it| it.is_ascii_hexdigit());
            let mut marks = diff
                .lines()
                .filter_map(|it| it.strip_prefix("+<<<<<<< ").or(it.strip_prefix("+>>>>>>> ")));
            if marks.any(is_id) {
                faults.push(Finding::new(Severity::Error, "a conflict marker is left")?);
            }
        }
        Ok(faults)
    }

    /// The checks to run for a child, and whether each must pass. One that failed at baseline may be
    /// a sibling's to mend. It is run all the same, to count its tests.
    pub(super) fn checks_of<'t>(&'t self, task: &'t Task) -> Result<Vec<(&'t str, bool)>> {
        let (baseline, reopening) = (self.baseline()?, self.cx.reopened_with::<Reopening>()?);
        let owes_all =
            self.terms_of(task)?.is_only_child || reopening.is_some_and(|it| it.merged.is_some());
        let own: Vec<_> = task.checks().iter().map(|check| check.command()).collect();
        let shared = self.task_checks().into_iter().filter(|command| !own.contains(command));
        let shared = shared.map(|command| {
            (command, owes_all || baseline.iter().any(|it| it.command() == command && it.passed()))
        });
        Ok(own.iter().map(|command| (*command, true)).chain(shared).collect())
    }

    /// The verdict of a child's checks, and the commands that passed.
    pub(super) async fn run_checks(
        &self,
        task: &Task,
        commit: &str,
        checkout: &Checkout<'_>,
    ) -> Result<(Verdict, Vec<String>)> {
        let (baseline, checks) = (self.baseline()?, self.checks_of(task)?);
        let must_pass = |command: &str| checks.contains(&(command, true));
        let commands: Vec<_> = checks.iter().map(|(command, _)| *command).collect();
        let changes = self.repository().changes(&self.frame.base, commit).await?;
        let doubt = checkout.doubt_of_removal(&changes, &commands);
        let results = self.check(checkout, &commands, must_pass).await?;

        // No edit could mend a check that a model made up for a program that is not there.
        let is_planned = self.terms_of(task)?.is_planned;
        let is_made_up =
            |result: &CheckResult| is_planned && !self.task_checks().contains(&result.command());
        let (void, results): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|result| is_made_up(result) && result.could_not_start);
        let void = void.iter().map(|it| {
            format!("the plan's check `{}` cannot start, and was left out", it.command())
        });

        let required = results.iter().filter(|result| must_pass(result.command()));
        let is_last_try = self.cx.iteration() >= self.cx.config::<LoopConfig>()?.max_retries();
        let may_be_the_plans_fault =
            is_last_try && required.clone().all(|it| it.passed() || is_made_up(it));
        let failures =
            findings(Severity::Error, required.clone().filter_map(CheckResult::failure))?;
        let lost = findings(
            Severity::Error,
            results.iter().filter_map(|result| result.lost_tests(&baseline)).chain(doubt),
        )?;
        let verdict = match (failures.is_empty(), lost.is_empty()) {
            (false, true) if may_be_the_plans_fault => {
                let doubts = required.filter_map(CheckResult::failure);
                let doubts =
                    doubts.map(|why| format!("only a check that the plan added fails: {why}"));
                self.cx.verdict(Ruling::Escalate).with_findings(findings(Severity::Warn, doubts)?)
            }
            (false, _) => self.cx.verdict(Ruling::Fail).with_findings(failures),
            (true, false) => self.cx.verdict(Ruling::Escalate).with_findings(lost),
            (true, true) => self.cx.verdict(Ruling::Pass),
        };
        let flaky = results.iter().filter(|result| result.is_flaky());
        let flaky =
            flaky.map(|result| format!("`{}` is flaky: it failed, then passed", result.command()));
        let passed = results.iter().filter(|it| it.passed()).map(|it| it.command().to_owned());
        Ok((verdict.with_findings(findings(Severity::Warn, flaky.chain(void))?), passed.collect()))
    }
}
