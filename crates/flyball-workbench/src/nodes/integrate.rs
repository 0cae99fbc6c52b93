//! Stacking the children's commits, and checking the result on a fresh checkout.

use std::collections::HashSet;

use flyball_contracts::{Outcome, OutcomeStatus, Ruling, Severity, Signal, Verdict};
use flyball_engine::{Child, task_order};
use serde::{Deserialize, Serialize};

use super::{Attempt, Job, findings};
use crate::Result;
use crate::checks::CheckResult;
use crate::git::{Merge, Oid};

/// The payload of integrate's outcome.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Integration {
    pub(crate) commit: Oid,
    pub(crate) checks: Vec<CheckResult>,
    pub(crate) objections: Vec<String>,
    pub(crate) children: Vec<Observation>,
}

/// How one child fared, for the closing record.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Observation {
    pub(crate) id: String,
    pub(crate) is_merged: bool,
    pub(super) attempts: u32,
}

/// The note with which a child is reopened.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reopening {
    pub(super) base: Oid,
    /// The child's work on top of `base`, if it is to go on from that and make every check pass.
    pub(super) merged: Option<Oid>,
}

/// The children that are merged, each with the commit that ends with its work.
struct Stack<'a> {
    base: &'a str,
    layers: Vec<(&'a Child, Oid)>,
    objections: Vec<String>,
}

impl Stack<'_> {
    /// The commit that holds the first `layers` children.
    fn commit_with(&self, layers: usize) -> &str {
        self.layers[..layers].last().map_or(self.base, |(_, commit)| commit)
    }

    fn tip(&self) -> &str {
        self.commit_with(self.layers.len())
    }
}

pub(super) async fn integrate(job: Job, children: Vec<Child>) -> Result<Outcome> {
    job.obtain_work_of(&children).await?;
    let mut stack = job.stack(&children).await?;
    job.repository().pin(&job.run, stack.tip()).await?;
    let checks = job.check_afresh(stack.tip(), &job.task_checks()).await?;
    let baseline = job.baseline()?;

    let passed_before = |check: &&CheckResult| {
        baseline.iter().any(|b| b.command() == check.command() && b.passed())
    };
    let broken = checks.iter().filter(|check| !check.passed()).find(passed_before);
    if let Some(broken) = broken.filter(|_| stack.tip() != stack.base) {
        return job.reopen_culprit(&stack, broken.clone()).await;
    }
    if stack.layers.len() == children.len() {
        job.reopen_to_finish(&stack, &checks).await?;
    }
    if !has_approved_loss(&stack)? {
        stack.objections.extend(checks.iter().filter_map(|check| check.lost_tests(&baseline)));
    }

    if children.len() == 1 && stack.layers.len() == 1 && !checks.iter().all(CheckResult::passed) {
        let objection =
            "the checks passed in the child's own checkout, so they may rest on an ignored file";
        stack.objections.push(objection.to_owned());
    }

    let is_whole = stack.layers.len() == children.len() && stack.objections.is_empty();
    let status = match (checks.iter().all(CheckResult::passed), is_whole) {
        (true, true) => OutcomeStatus::Success,
        (true, false) if !stack.layers.is_empty() => OutcomeStatus::Partial,
        _ => OutcomeStatus::Failure,
    };
    let signals = checks.iter().map(|check| Signal::new(check.command(), check.passed()));
    let outcome = job.cx.outcome(status).with_signals(signals.collect::<Result<Vec<_>, _>>()?);
    let merged: HashSet<_> = stack.layers.iter().map(|(child, _)| child.id()).collect();
    let observe = |child: &Child| Observation {
        id: child.id().into(),
        is_merged: merged.contains(child.id()),
        attempts: child.attempts(),
    };
    let (commit, children) = (stack.tip().to_owned(), children.iter().map(observe).collect());
    Ok(outcome.with_payload(&Integration {
        commit,
        checks,
        objections: stack.objections,
        children,
    })?)
}

/// If a child is done although the quality gate asked about an error, a person approved its lost
/// tests.
fn has_approved_loss(stack: &Stack<'_>) -> Result<bool> {
    for (child, _) in &stack.layers {
        if child
            .output_of::<Verdict>("quality")?
            .filter(|verdict| verdict.ruling() == Ruling::Escalate)
            .is_some_and(|verdict| {
                verdict.findings().iter().any(|it| it.severity() == Severity::Error)
            })
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Job {
    /// Does not return if a child conflicts with those before it: that child is reopened.
    async fn stack<'a>(&'a self, children: &'a [Child]) -> Result<Stack<'a>> {
        let mut stack =
            Stack { base: &self.frame.base, layers: Vec::new(), objections: Vec::new() };
        let mut merged = HashSet::new();
        for index in task_order(children.iter().map(Child::task))? {
            let child = &children[index];
            if !child.is_done() {
                continue;
            }
            if let Some(missing) = child.task().after().find(|sibling| !merged.contains(sibling)) {
                stack.objections.push(format!(
                    "{} is left off the branch, because it comes after {missing}",
                    child.id()
                ));
                continue;
            }
            let stacked = match Attempt::of_child(child)? {
                Some(attempt) => self.put_on(stack.tip(), child, &attempt).await?,
                None => Err("the work that this comes after is merged only now".to_owned()),
            };
            match stacked {
                Ok(commit) => stack.layers.push((child, commit)),
                Err(why) => return self.reopen(child, stack.tip(), None, why).await,
            }
            merged.insert(child.id());
        }
        Ok(stack)
    }

    /// The commit that has the attempt's change on top of `tip`, or why there can be none.
    async fn put_on(
        &self,
        tip: &str,
        child: &Child,
        attempt: &Attempt,
    ) -> Result<Result<Oid, String>> {
        let (repository, key) = (self.repository(), (tip.to_owned(), attempt.commit.clone()));
        if let Some(commit) = self.workspace.stacked.get(&key) {
            return Ok(Ok(commit));
        }
        let commit = if repository.changes(&attempt.base, &attempt.commit).await?.is_empty() {
            tip.to_owned()
        } else if attempt.base == tip {
            attempt.commit.clone()
        } else {
            // With the attempt's base as its parent, the tip merges with only the child's own change.
            let ours = repository
                .commit(&format!("{tip}^{{tree}}"), &[&attempt.base], "Tip", attempt.made)
                .await?;
            match repository.merge(&ours, &attempt.commit).await? {
                Merge::Clean(tree) => {
                    repository
                        .commit(&tree, &[tip], &self.commit_message(child.task()), attempt.made)
                        .await?
                }
                Merge::Conflict(mut paths) => {
                    paths.truncate(20);
                    return Ok(Err(format!(
                        "the change conflicts with earlier children in {}",
                        paths.join(", ")
                    )));
                }
            }
        };
        self.workspace.stacked.insert(key, commit.clone());
        Ok(Ok(commit))
    }

    /// Finds by bisection the first child with which a check that passed at baseline fails.
    async fn reopen_culprit<T>(&self, stack: &Stack<'_>, mut broken: CheckResult) -> Result<T> {
        let (mut good, mut bad) = (0, stack.layers.len());
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            let results = self.check_afresh(stack.commit_with(middle), &[broken.command()]).await?;
            match results.into_iter().find(|result| !result.passed()) {
                Some(failed) => (bad, broken) = (middle, failed),
                None => good = middle,
            }
        }
        let failure = broken.failure().unwrap_or_default();
        let why = format!(
            "the change fails on a fresh checkout, merged with the children before it: {failure}"
        );
        self.reopen(stack.layers[good].0, stack.commit_with(good), None, why).await
    }

    /// A plan may leave a gap that no child's checks show. If a check still fails, the last child
    /// is given the merged work to finish.
    async fn reopen_to_finish(&self, stack: &Stack<'_>, checks: &[CheckResult]) -> Result<()> {
        let [.., (_, base), (last, merged)] = &stack.layers[..] else { return Ok(()) };
        let Some(failure) = checks.iter().find_map(CheckResult::failure) else { return Ok(()) };
        if !self.terms_of(stack.layers[0].0.task())?.is_planned {
            return Ok(());
        }
        let why = format!("all parts are merged, and it is now for this one to mend: {failure}");
        self.reopen(last, base, Some(merged.clone()), why).await
    }

    async fn reopen<T>(
        &self,
        child: &Child,
        base: &str,
        merged: Option<Oid>,
        why: String,
    ) -> Result<T> {
        self.repository().pin(&self.run, base).await?;
        let note = Reopening { base: base.into(), merged };
        Ok(self.cx.reopen(child.id(), findings(Severity::Error, [why])?, &note).await?)
    }

    async fn check_afresh(&self, commit: &str, commands: &[&str]) -> Result<Vec<CheckResult>> {
        let pool = self.pool();
        self.check(&pool.fresh(commit).await?, commands, |_| true).await
    }
}
