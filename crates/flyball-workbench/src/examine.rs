//! Deciding whether a past commit is a case, by running its checks with and without its change.

use std::fmt;

use flyball_support::confine::{Reach, reach};
use serde::{Deserialize, Serialize};

use crate::checkout::{Checkout, Pool};
use crate::checks::CheckResult;
use crate::git::PastCommit;
use crate::name::Name;
use crate::spec::{Assignment, Case, CaseRules, CaseStart, Rules};
use crate::{Result, Workbench};

const ID_DIGITS: usize = 12;

/// A commit that is not a [`Case`], and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LeftOutCommit {
    /// Its full id.
    pub commit: String,
    /// The first line of its message.
    pub subject: String,
    /// Why it is left out.
    pub reason: LeftOutReason,
    /// What a check or a setup command printed, if one is to blame.
    pub output: Option<String>,
}

/// Why a commit is not a [`Case`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LeftOutReason {
    /// It is the first commit, or the oldest of a shallow clone.
    NoParent,
    /// It has several parents.
    Merge,
    /// Its message is blank, so it has no goal.
    NoMessage,
    /// It changes no test file.
    NoTests,
    /// It changes nothing else.
    OnlyTests,
    /// It changes more lines than one child may.
    TooLarge,
    /// It changes a submodule, which no worker can.
    Submodule,
    /// Setup fails, or a check cannot start or does not end.
    CannotRun,
    /// Its tests pass on its parent.
    PassesBefore,
    /// Its checks fail on itself.
    FailsAfter,
    /// Fewer tests pass or run after it than before, for which a worker would fail.
    LosesTests,
    /// Its checks do not always give the same result.
    Flaky,
}

impl LeftOutReason {
    /// Whether it took a run of the checks to find this out.
    #[doc(hidden)]
    pub fn needed_checks(self) -> bool {
        use LeftOutReason::{CannotRun, FailsAfter, Flaky, LosesTests, PassesBefore};
        matches!(self, CannotRun | PassesBefore | FailsAfter | LosesTests | Flaky)
    }
}

impl fmt::Display for LeftOutReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoParent => "has no parent in this clone",
            Self::Merge => "is a merge",
            Self::NoMessage => "has no message",
            Self::NoTests => "changes no test file",
            Self::OnlyTests => "changes only tests",
            Self::TooLarge => "changes more lines than `max_diff_lines`",
            Self::Submodule => "changes a submodule",
            Self::CannotRun => "cannot run its checks",
            Self::PassesBefore => "has tests that pass without its change",
            Self::FailsAfter => "fails its own checks",
            Self::LosesTests => "removes or skips tests",
            Self::Flaky => "has flaky checks",
        })
    }
}

type Refusal = (LeftOutReason, Option<String>);

impl Workbench {
    /// Whether this system can keep a case's answer from its commands.
    #[doc(hidden)]
    pub fn can_hide_answers(&self) -> bool {
        self.repository().environment.bubblewrap().is_some() || reach() != Reach::Nothing
    }

    /// Whether a commit is a case under the checks and the setup of `assignment`. If it is, the checks have
    /// failed `repeats` times without its change, and passed as often with it. The work is done in the
    /// checkouts of `run`, which are kept for the next commit.
    #[doc(hidden)]
    pub async fn examine(
        &self,
        run: &Name,
        assignment: &Assignment,
        commit: &PastCommit,
        repeats: u32,
    ) -> Result<Result<Case, LeftOutCommit>> {
        let verdict = self.case_of(run, assignment, commit, repeats).await?;
        Ok(verdict.map_err(|(reason, output)| LeftOutCommit {
            commit: commit.id.clone(),
            subject: commit.message.lines().next().unwrap_or_default().to_owned(),
            reason,
            output,
        }))
    }

    async fn case_of(
        &self,
        run: &Name,
        assignment: &Assignment,
        PastCommit { id, message, parents }: &PastCommit,
        repeats: u32,
    ) -> Result<Result<Case, Refusal>> {
        let base = match &parents[..] {
            [] => return Ok(Err((LeftOutReason::NoParent, None))),
            [_] if message.is_empty() => return Ok(Err((LeftOutReason::NoMessage, None))),
            [parent] => parent,
            _ => return Ok(Err((LeftOutReason::Merge, None))),
        };
        let (repository, case_rules) = (self.repository(), CaseRules::of(assignment));
        let rules = Rules { case: Some(CaseStart::Fails), reruns: 0, ..assignment.rules.clone() };
        let is_given = case_rules.given_files(&rules)?;
        let changes = repository.changes(base, id).await?;
        let (tests, source): (Vec<_>, Vec<_>) = changes.iter().partition(|it| is_given(&it.path));
        let lines: u64 = source.iter().map(|it| it.added + it.removed).sum();
        let reason = match () {
            _ if tests.is_empty() => Some(LeftOutReason::NoTests),
            _ if source.is_empty() => Some(LeftOutReason::OnlyTests),
            _ if lines > rules.max_diff_lines => Some(LeftOutReason::TooLarge),
            _ => repository.changes_submodule(base, id).await?.then_some(LeftOutReason::Submodule),
        };
        if let Some(reason) = reason {
            return Ok(Err((reason, None)));
        }

        let start = repository.partly_applied(base, id, is_given).await?;
        let answer = repository.partly_applied(base, id, |_| true).await?;
        let (hidden, bubblewrap) =
            (self.workspace.hidden(&rules).await?, repository.environment.bubblewrap());
        let pool = Pool {
            repository,
            base: &start,
            rules: &rules,
            confinement: None,
            bubblewrap: bubblewrap.as_ref(),
            hidden: &hidden,
            overlaps: &self.workspace.overlaps,
            dir: self.workspace.checkouts_of(run),
        };
        let checks = Vec::from_iter(case_rules.checks().iter().map(String::as_str));
        let verdict = Examination { pool, checks, answer: &answer }.verdict(repeats).await?;
        Ok(verdict.map(|(start, passes_confined)| Case {
            id: id.chars().take(ID_DIGITS).collect(),
            commit: id.clone(),
            base: base.clone(),
            goal: message.clone(),
            start,
            passes_confined,
        }))
    }
}

/// The runs of one commit's checks. The pool's base is where a worker would start.
struct Examination<'a> {
    pool: Pool<'a>,
    checks: Vec<&'a str>,
    answer: &'a str,
}

impl Examination<'_> {
    /// How the checks fail at the start, and whether the answer passes when it is confined.
    async fn verdict(&self, repeats: u32) -> Result<Result<(CaseStart, bool), Refusal>> {
        // Most commits fall at one of these two, which use what was built for the last commit.
        let checkout = self.pool.reused(self.pool.base).await?;
        if let Some(why) = checkout.setup_failure {
            return Ok(Err((LeftOutReason::CannotRun, Some(why))));
        }
        checkout.require_own_code(self.pool.base, &self.checks).await?;
        let before = self.check(&checkout).await?;
        if failure_in(&before).is_none() {
            return Ok(Err((LeftOutReason::PassesBefore, None)));
        }
        drop(checkout);
        let after = self.check(&self.pool.reused(self.answer).await?).await?;
        if let Some(why) = failure_in(&after) {
            let could_run = !after.iter().any(|it| it.could_not_run);
            let reason =
                if could_run { LeftOutReason::FailsAfter } else { LeftOutReason::CannotRun };
            return Ok(Err((reason, Some(why))));
        }
        if let Some(loss) = after.iter().find_map(|it| it.lost_tests(&before)) {
            return Ok(Err((LeftOutReason::LosesTests, Some(loss))));
        }

        // The repeats of each side follow one another, so that a check which passes every other time is caught.
        let checkout = self.pool.fresh(self.answer).await?;
        for _ in 1..repeats {
            if let Some(why) = failure_in(&self.check(&checkout).await?) {
                return Ok(Err((LeftOutReason::Flaky, Some(why))));
            }
            checkout.switch_to(self.answer).await?;
        }
        drop(checkout);
        let (checkout, mut start) = (self.pool.fresh(self.pool.base).await?, CaseStart::Fails);
        for _ in 1..repeats {
            let again = self.check(&checkout).await?;
            if failure_in(&again).is_none() {
                return Ok(Err((LeftOutReason::Flaky, None)));
            }
            if again.iter().any(|it| it.could_not_run) {
                start = CaseStart::CannotRun;
            }
            checkout.switch_to(self.pool.base).await?;
        }

        let Some(confinement) = &self.pool.rules.confinement else { return Ok(Ok((start, true))) };
        let confined =
            Pool { confinement: Some(confinement), dir: self.pool.dir.clone(), ..self.pool };
        let checkout = checkout.set_up_in(&confined, self.answer).await?;
        Ok(Ok((start, failure_in(&self.check(&checkout).await?).is_none())))
    }

    async fn check(&self, checkout: &Checkout<'_>) -> Result<Vec<CheckResult>> {
        checkout.check(&self.checks, |_| false).await
    }
}

fn failure_in(results: &[CheckResult]) -> Option<String> {
    results.iter().find_map(CheckResult::failure).map(str::to_owned)
}
