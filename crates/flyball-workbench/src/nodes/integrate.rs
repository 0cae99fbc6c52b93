//! Stacking the children's commits, and checking the result on a fresh checkout.

use flyball_contracts::{Outcome, OutcomeStatus, Severity, Signal};
use flyball_engine::{Child, task_order};
use serde::{Deserialize, Serialize};

use super::{Job, Stack, findings};
use crate::Result;
use crate::checks::CheckResult;
use crate::git::Oid;

/// The note with which a child is reopened.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reopening {
    pub(super) base: Oid,
    /// The child's work on top of `base`, if it is to go on from that and make every check pass.
    pub(super) merged: Option<Oid>,
}

pub(super) async fn integrate(job: Job, children: Vec<Child>) -> Result<Outcome> {
    let (job, baseline) = (&job, job.baseline()?);
    job.obtain_work_of(&children).await?;
    let (stack, mut objections) = job.stack(&children).await?;
    let check_all =
        |commit: Oid| async move { job.check_afresh(&commit, &job.task_checks()).await };
    let mut integration = stack.finish(&children, check_all).await?;
    let checks = &integration.checks;

    let check_one =
        |commit: Oid, it: String| async move { job.check_afresh(&commit, &[&it]).await };
    if let Some((layer, why)) = stack.culprit(checks, &baseline, check_one).await? {
        return job.reopen(stack.child(layer), stack.commit_with(layer), None, why).await;
    }
    if stack.len() == children.len() {
        job.reopen_to_finish(&stack, checks).await?;
    }
    objections.extend(stack.lost_tests(checks, &baseline)?);

    let passes = checks.iter().all(CheckResult::passed);
    if !passes && stack.len() == 1 && job.terms_of(stack.child(0).task())?.is_only_child {
        let objection =
            "the checks passed in the child's own checkout, so they may rest on an ignored file";
        objections.push(objection.to_owned());
    }

    let status = match (passes, stack.len() == children.len() && objections.is_empty()) {
        (true, true) => OutcomeStatus::Success,
        (true, false) if stack.len() > 0 => OutcomeStatus::Partial,
        _ => OutcomeStatus::Failure,
    };
    let signals = checks.iter().map(|check| Signal::new(check.command(), check.passed()));
    let outcome = job.cx.outcome(status).with_signals(signals.collect::<Result<Vec<_>, _>>()?);
    integration.objections = objections;
    Ok(outcome.with_payload(&integration)?)
}

impl Job {
    /// The stack, and why any child that is done is not in it. It does not return if a child conflicts
    /// with those before it: that child is reopened.
    async fn stack<'a>(&'a self, children: &'a [Child]) -> Result<(Stack<'a>, Vec<String>)> {
        let mut stack = Stack::new(&self.workspace, &self.run, &self.frame);
        let mut objections = Vec::new();
        let order = task_order(children.iter().map(Child::task))?;
        for child in order.into_iter().map(|index| &children[index]).filter(|it| it.is_done()) {
            if let Some(missing) = stack.lacks(child) {
                let id = child.id();
                objections
                    .push(format!("{id} is left off the branch, because it comes after {missing}"));
            } else if let Err(why) = stack.push(child).await? {
                return self.reopen(child, stack.tip(), None, why).await;
            }
        }
        Ok((stack, objections))
    }

    /// A plan may leave a gap that no child's checks show. If a check still fails, the last child
    /// is given the merged work to finish. In a revision the gap is a person's choice.
    async fn reopen_to_finish(&self, stack: &Stack<'_>, checks: &[CheckResult]) -> Result<()> {
        let Some(last @ 1..) = stack.len().checked_sub(1) else { return Ok(()) };
        let Some(failure) = checks.iter().find_map(CheckResult::failure) else { return Ok(()) };
        if !self.terms_of(stack.child(0).task())?.is_planned || self.frame.lineage.is_some() {
            return Ok(());
        }
        let why = format!("all parts are merged, and it is now for this one to mend: {failure}");
        self.reopen(stack.child(last), stack.commit_with(last), Some(stack.tip().into()), why).await
    }

    async fn reopen<T>(
        &self,
        child: &Child,
        base: &str,
        merged: Option<Oid>,
        why: String,
    ) -> Result<T> {
        for commit in merged.as_deref().into_iter().chain([base]) {
            self.repository().pin(&self.run, commit).await?;
        }
        let note = Reopening { base: base.into(), merged };
        Ok(self.cx.reopen(child.id(), findings(Severity::Error, [why])?, &note).await?)
    }

    async fn check_afresh(&self, commit: &str, commands: &[&str]) -> Result<Vec<CheckResult>> {
        let pool = self.pool();
        self.check(&pool.fresh(commit).await?, commands, |_| true).await
    }
}
