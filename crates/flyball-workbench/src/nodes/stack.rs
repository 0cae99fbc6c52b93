//! Children's changes on top of each other, as one commit for each.

use std::collections::HashSet;

use flyball_contracts::{Severity, Verdict};
use flyball_engine::Child;
use serde::{Deserialize, Serialize};

use super::attempt::COMMAND;
use super::message::commit_message;
use super::quality::MAX_PATHS_NAMED;
use super::{Attempt, Workspace};
use crate::Result;
use crate::checks::CheckResult;
use crate::git::{Merge, Oid};
use crate::name::Name;
use crate::spec::Frame;

/// A stack that has been checked. It is the payload of integrate's outcome.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Integration {
    pub(crate) commit: Oid,
    pub(crate) checks: Vec<CheckResult>,
    pub(crate) objections: Vec<String>,
    pub(crate) children: Vec<Observation>,
    /// What is worth knowing, and is no objection.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
}

/// How one child fared, for the closing record.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Observation {
    pub(crate) id: String,
    pub(crate) is_merged: bool,
    pub(super) attempts: u32,
}

/// Its commits are plain and the same every time. Only a finished stack has the user's name and signature.
pub(crate) struct Stack<'a> {
    workspace: &'a Workspace,
    run: &'a Name,
    frame: &'a Frame,
    layers: Vec<Layer<'a>>,
    ids: HashSet<&'a str>,
}

struct Layer<'a> {
    child: &'a Child,
    attempt: Attempt,
    /// It ends with this child's work.
    commit: Oid,
}

impl<'a> Stack<'a> {
    pub(crate) fn new(workspace: &'a Workspace, run: &'a Name, frame: &'a Frame) -> Self {
        Self { workspace, run, frame, layers: Vec::new(), ids: HashSet::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.layers.len()
    }

    pub(crate) fn child(&self, layer: usize) -> &'a Child {
        self.layers[layer].child
    }

    /// The commit that holds the first `layers` children.
    pub(super) fn commit_with(&self, layers: usize) -> &str {
        self.layers[..layers].last().map_or(&self.frame.base, |layer| &layer.commit)
    }

    pub(crate) fn tip(&self) -> &str {
        self.commit_with(self.len())
    }

    /// A sibling that this child comes after, and that is not in the stack.
    pub(crate) fn lacks<'c>(&self, child: &'c Child) -> Option<&'c str> {
        child.task().after().find(|sibling| !self.ids.contains(sibling))
    }

    /// Puts a child's change on top, or says why that cannot be done.
    pub(crate) async fn push(&mut self, child: &'a Child) -> Result<Result<(), String>> {
        let Some(attempt) = Attempt::of_child(child)? else {
            return Ok(Err("the work that this comes after is merged only now".to_owned()));
        };
        let mut put = self.put_on_top(&attempt.base, &attempt.commit, &attempt).await?;
        // The siblings that it was done again for may not be in this stack.
        if let (Err(_), Some((base, commit))) = (&put, &attempt.original) {
            put = self.put_on_top(base, commit, &attempt).await?.or(put);
        }
        Ok(put.map(|commit| {
            self.ids.insert(child.id());
            self.layers.push(Layer { child, attempt, commit });
        }))
    }

    async fn put_on_top(
        &self,
        base: &str,
        commit: &str,
        attempt: &Attempt,
    ) -> Result<Result<Oid, String>> {
        let (Workspace { repository, stacked, .. }, tip) = (self.workspace, self.tip());
        let key = (tip.to_owned(), commit.to_owned());
        if let Some(commit) = stacked.get(&key) {
            return Ok(Ok(commit));
        }
        let tree = match base == tip {
            true => format!("{commit}^{{tree}}"),
            false => match repository.cherry_pick(base, commit, tip).await? {
                Merge::Clean(tree) => tree,
                Merge::Conflict(_, mut paths) => {
                    paths.truncate(MAX_PATHS_NAMED);
                    let with = if self.len() == 0 { "its new base" } else { "earlier children" };
                    return Ok(Err(format!(
                        "the change conflicts with {with} in {}",
                        paths.join(", ")
                    )));
                }
            },
        };
        let commit = match repository.has_same_files(tip, &tree).await? {
            true => tip.to_owned(),
            false => repository.commit(&tree, &[tip], "Stacked", attempt.made).await?,
        };
        stacked.insert(key, commit.clone());
        Ok(Ok(commit))
    }

    /// Makes the commits that a person is to merge, and has `check` run the checks on the last.
    pub(crate) async fn finish<Fut: Future<Output = Result<Vec<CheckResult>>>>(
        &self,
        children: &[Child],
        check: impl FnOnce(Oid) -> Fut,
    ) -> Result<Integration> {
        let repository = &self.workspace.repository;
        let (mut signer, mut commit) =
            (repository.signer(self.frame.author.as_ref()).await, self.frame.base.clone());
        for (index, Layer { child, attempt, commit: plain }) in self.layers.iter().enumerate() {
            if plain == self.commit_with(index) {
                continue;
            }
            // What a command prints is a log, and no account of its change.
            let is_prose = attempt.worker.as_ref().is_some_and(|worker| worker != COMMAND);
            let run = attempt.kept_from.as_ref().unwrap_or(self.run);
            let message = commit_message(run, child.task(), is_prose.then_some(&attempt.output));
            let tree = format!("{plain}^{{tree}}");
            commit = signer.commit(&tree, &commit, &message, attempt.made).await?;
        }
        repository.pin(self.run, &commit).await?;
        let unsigned = signer.failure.map(|why| {
            format!("the commits are not signed, and a revision of the run tries again: {why}")
        });
        let observe = |child: &Child| Observation {
            id: child.id().into(),
            is_merged: self.ids.contains(child.id()),
            attempts: child.attempts(),
        };
        Ok(Integration {
            checks: check(commit.clone()).await?,
            commit,
            objections: Vec::new(),
            children: children.iter().map(observe).collect(),
            notes: Vec::from_iter(unsigned),
        })
    }

    /// If a check that passed at baseline fails now, finds by bisection the first layer with which it does, and
    /// says why. `check` runs one command on one commit.
    pub(crate) async fn culprit<Fut: Future<Output = Result<Vec<CheckResult>>>>(
        &self,
        checks: &[CheckResult],
        baseline: &[CheckResult],
        check: impl Fn(Oid, String) -> Fut,
    ) -> Result<Option<(usize, String)>> {
        let passed_before = |check: &&CheckResult| {
            baseline.iter().any(|it| it.command() == check.command() && it.passed())
        };
        let broken = checks.iter().filter(|check| !check.passed()).find(passed_before);
        let Some(mut broken) = broken.filter(|_| self.tip() != self.frame.base).cloned() else {
            return Ok(None);
        };
        let (mut good, mut bad) = (0, self.len());
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            let results = check(self.commit_with(middle).into(), broken.command().into()).await?;
            match results.into_iter().find(|result| !result.passed()) {
                Some(failed) => (bad, broken) = (middle, failed),
                None => good = middle,
            }
        }
        let failure = broken.failure().unwrap_or_default();
        let why = format!(
            "the change fails on a fresh checkout, merged with the children before it: {failure}"
        );
        Ok(Some((good, why)))
    }

    /// How the tests fall short of those at baseline, unless a person has approved such a loss.
    pub(crate) fn lost_tests(
        &self,
        checks: &[CheckResult],
        baseline: &[CheckResult],
    ) -> Result<Vec<String>> {
        for layer in &self.layers {
            // A child is done in spite of an error at this gate only if a person has approved it.
            let verdict = layer.child.output_of::<Verdict>("quality")?;
            if verdict.iter().flat_map(Verdict::findings).any(|it| it.severity() == Severity::Error)
            {
                return Ok(Vec::new());
            }
        }
        Ok(checks.iter().filter_map(|check| check.lost_tests(baseline)).collect())
    }
}
