//! A run as its user sees it.

use std::collections::HashSet;

use flyball_contracts::{
    Budget, BudgetMode, Finding, Outcome, Spend, Task, Timestamp, Usd, Verdict, Voter,
};
use flyball_engine::pools::Refusal;
use flyball_engine::{CallResult, Event, EventKind, Question, Report, Shortfall, Status, Topic};
use flyball_workbench::{CheckResult, Confined, Progress};
use serde::Serialize;

use super::child::ChildView;
use super::status::{ChildStatus, RunStatus};
use crate::{Error, ErrorKind, Result};

/// A run as it stands.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RunView {
    /// Its id.
    pub id: String,
    /// How it stands.
    pub status: RunStatus,
    /// Whether it has stopped, and a resume would get further now.
    pub is_ready: bool,
    /// Whether it waits for a host to take it. Its status is then `interrupted`.
    pub is_queued: bool,
    /// Why it is not done, in words.
    pub reason: Option<String>,
    /// The failure of a model that the run is waiting out, or was when it was interrupted.
    pub outage: Option<String>,
    /// The task's goal.
    pub goal: String,
    /// The branch that gets the children that have passed, whenever it stops.
    pub branch: String,
    /// Whether that branch was made and is gone. Only a [project](crate::Project::view) can tell.
    pub branch_is_deleted: bool,
    /// The commit that it started from.
    pub base: String,
    /// The branch that this commit was the tip of.
    pub base_branch: Option<String>,
    /// How many commits that branch has gained since. Only a project can tell.
    pub base_ahead: u64,
    /// The merged result, once there is one. It is this commit that the checks were run on.
    pub commit: Option<String>,
    /// Whether the result has only the children that had passed when the run last stopped.
    pub is_partial: bool,
    /// The commit that the run's branch is at, if someone has moved it from the result.
    pub branch_moved_to: Option<String>,
    /// Whether the base's branch has all of the result's changes by now.
    pub is_merged: bool,
    /// The addresses of the pull requests that it was last published as.
    pub pull_requests: Vec<String>,
    /// The run that it is a revision of.
    pub revises: Option<String>,
    /// What is worth knowing of the result, such as why a child that passed is not in it.
    pub notes: Vec<String>,
    /// All that it has been charged.
    pub spend: Spend,
    /// The part of the spend that was charged at the bound, for want of a report.
    pub presumed: Spend,
    /// The bounds of the attempts in flight.
    pub reserved: Spend,
    /// The run that it was forked from.
    pub forked_from: Option<String>,
    /// Whether it is a fork that has had no driver yet. Its status is then `interrupted`, as that is
    /// the one from which a resume simply goes on.
    pub is_new_fork: bool,
    /// What the history that it shares with that run had cost. It is no part of the spend.
    pub inherited: Spend,
    /// Its limits.
    #[serde(serialize_with = "as_in_task_file")]
    pub budget: Budget,
    /// What does not fit them.
    #[serde(skip)]
    pub shortfall: Option<Shortfall>,
    /// The pools that its calls must fit too.
    pub pools: Vec<String>,
    /// The pool that had no room for its next call.
    pub empty_pool: Option<Refusal>,
    /// When it was created.
    pub created: Timestamp,
    /// How long it has had a driver.
    pub seconds: f64,
    /// The version of the playbook that it works by, unless that is empty.
    pub playbook: Option<String>,
    /// The latest plan that a model has made.
    pub plan: Option<String>,
    /// The ballots of the latest vote.
    pub ballots: Vec<Voter>,
    /// How far its commands are confined.
    pub confined: Confined,
    /// Whether the built-in implementer has a shell, if it may work on any child.
    pub has_shell: Option<bool>,
    /// Its children, in order.
    pub children: Vec<ChildView>,
    /// Its open questions.
    pub questions: Vec<QuestionView>,
    /// The task's checks.
    pub checks: Vec<CheckView>,
    /// The steps that were left out, because they need a model.
    pub skipped: Vec<String>,
}

/// An open question.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QuestionView {
    /// The id to answer.
    pub id: String,
    /// The child that waits.
    pub child: Option<String>,
    /// What happened.
    pub text: String,
    /// The findings that led to it.
    pub findings: Vec<Finding>,
    /// Whether it is about a judgement, which can be approved.
    pub can_approve: bool,
}

/// One of the task's checks, before the work and after it. `None` is "not run yet".
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CheckView {
    /// The check.
    pub command: String,
    /// Whether it passed on the commit that the run started from.
    pub passed_at_baseline: Option<bool>,
    /// Whether it passed on the merged result.
    pub passed: Option<bool>,
    /// Whether it passed there only when it was run again.
    pub flaky: bool,
    /// How many tests passed there, if its output says.
    pub tests_passed: Option<u64>,
    /// How it failed there.
    pub failure: Option<String>,
}

impl RunView {
    /// The commit on its branch, once it has one.
    pub fn branch_commit(&self) -> Option<&str> {
        let is_made = self.is_partial || matches!(self.status, RunStatus::Done | RunStatus::Failed);
        let is_there = !self.branch_is_deleted && self.branch_moved_to.is_none();
        self.commit.as_deref().filter(|_| is_made && is_there)
    }

    /// Whether it has a result that differs from its base.
    pub fn has_changes(&self) -> bool {
        self.commit.as_ref().is_some_and(|commit| *commit != self.base)
    }

    /// The child with this id. Fails if the run has none.
    pub fn child(&self, id: &str) -> Result<&ChildView> {
        self.children.iter().find(|child| child.id == id).ok_or_else(|| no_child(&self.id, id))
    }

    /// Fails if the run is not a workbench's.
    pub fn of(report: &Report) -> Result<Self> {
        Self::with(report, &Progress::of(report)?)
    }

    pub(crate) fn with(report: &Report, progress: &Progress) -> Result<Self> {
        let task: Task = report.input()?;
        let outcome = report.output::<Outcome>().ok().map(|outcome| outcome.status());
        let status = RunStatus::of(report.status(), outcome);
        let mut children =
            report.children().iter().map(ChildView::of).collect::<Result<Vec<_>>>()?;
        let vote: Option<Verdict> = report.output_of("vote")?;
        let left_out: HashSet<_> = progress.left_out().collect();
        for child in children.iter_mut().filter(|it| it.status == ChildStatus::Done) {
            child.is_on_branch = progress.commit().is_some() && !left_out.contains(&*child.id);
            if left_out.contains(&*child.id) && !progress.is_partial() {
                child.status = ChildStatus::Skipped;
                child.reason = Some("a child that it comes after is not on the branch".to_owned());
            }
        }
        let is_cut_off = |child: &&mut ChildView| {
            use ChildStatus::{OutOfBudget, Pending, Waiting};
            status == RunStatus::Cancelled
                && matches!(child.status, Pending | Waiting | OutOfBudget)
        };
        children.iter_mut().filter(is_cut_off).for_each(|it| it.status = ChildStatus::Cancelled);
        let checks: Vec<_> =
            task.checks().iter().map(|check| CheckView::of(check.command(), progress)).collect();
        let shortcomings = || {
            let unfinished =
                children.iter().filter(|child| child.status != ChildStatus::Done).count();
            let unfinished = (unfinished > 0)
                .then(|| format!("{unfinished} of {} children did not succeed", children.len()));
            let failed = checks.iter().filter(|check| check.passed == Some(false));
            let failed = failed.map(|check| format!("`{}` fails on the branch", check.command));
            unfinished
                .into_iter()
                .chain(failed)
                .chain(progress.objections().iter().cloned())
                .collect::<Vec<_>>()
                .join("; ")
        };
        Ok(Self {
            id: report.id().to_owned(),
            status,
            reason: report.reason().or_else(|| (status == RunStatus::Failed).then(shortcomings)),
            is_ready: report.is_ready(),
            is_queued: report.status() == Status::Queued,
            outage: None,
            goal: task.goal().to_owned(),
            branch: progress.branch().to_owned(),
            branch_is_deleted: false,
            base: progress.order().base().to_owned(),
            base_branch: progress.order().base_branch().map(str::to_owned),
            base_ahead: 0,
            commit: progress.commit().map(str::to_owned),
            is_partial: progress.is_partial(),
            branch_moved_to: None,
            is_merged: false,
            pull_requests: Vec::new(),
            revises: progress
                .order()
                .lineage()
                .and_then(|it| it.runs.last())
                .map(ToString::to_string),
            notes: [
                progress.notes(),
                if progress.is_partial() { progress.objections() } else { &[] },
            ]
            .concat(),
            spend: report.spend(),
            presumed: report.presumed(),
            reserved: report.reserved(),
            forked_from: report.forked_from().map(str::to_owned),
            is_new_fork: is_new_fork(report),
            inherited: report.inherited(),
            budget: report.budget(),
            shortfall: report.shortfall(),
            pools: report.pools().map(str::to_owned).collect(),
            empty_pool: report.empty_pool().cloned(),
            created: report.created(),
            seconds: report.elapsed().as_secs_f64(),
            playbook: Some(progress.order().playbook())
                .filter(|it| !it.is_empty())
                .map(|it| it.version()),
            plan: progress.plan().map(str::to_owned),
            ballots: vote.map(|verdict| verdict.voters().to_vec()).unwrap_or_default(),
            confined: progress.order().confined(),
            has_shell: progress.order().has_shell(),
            questions: report.questions().iter().map(QuestionView::of).collect(),
            skipped: report.graph().skipped().map(str::to_owned).collect(),
            children,
            checks,
        })
    }
}

/// Finds a transient failure that is still being waited out: its child, or the main chain, has
/// begun nothing since.
pub(crate) fn outage_in(history: &[Event]) -> Option<String> {
    let mut seen = HashSet::new();
    history.iter().rev().find_map(|event| match event.kind() {
        EventKind::Settled { result: CallResult::Failed(failure), .. } => {
            (seen.insert(event.child()) && failure.is_transient()).then(|| failure.to_string())
        }
        EventKind::Reserved { .. } | EventKind::Started { .. } => {
            seen.insert(event.child());
            None
        }
        _ => None,
    })
}

pub(crate) fn is_new_fork(report: &Report) -> bool {
    let has_not_run = report.status() == Status::Interrupted && report.elapsed().is_zero();
    report.forked_from().is_some() && has_not_run
}

pub(crate) fn no_child(run: &str, child: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("run `{run}` has no child `{child}`"))
        .with_hint(format!("`flyball show {run}` lists its children"))
}

impl QuestionView {
    fn of(question: &Question) -> Self {
        let (findings, can_approve) = match question.topic() {
            Topic::Escalated { findings, can_approve, .. } => (findings.clone(), *can_approve),
            _ => (Vec::new(), false),
        };
        let (id, child) = (question.id().to_owned(), question.child().map(str::to_owned));
        Self { id, child, text: question.topic().to_string(), findings, can_approve }
    }
}

impl CheckView {
    fn of(command: &str, progress: &Progress) -> Self {
        let [before, after] = [progress.baseline(), progress.checks()]
            .map(|results| results.iter().find(|result| result.command() == command));
        Self {
            command: command.to_owned(),
            passed_at_baseline: before.map(CheckResult::passed),
            passed: after.map(CheckResult::passed),
            flaky: after.is_some_and(CheckResult::is_flaky),
            tests_passed: after.and_then(CheckResult::tests_passed),
            failure: after.and_then(CheckResult::failure).map(str::to_owned),
        }
    }
}

pub(crate) fn as_in_task_file<S: serde::Serializer>(
    budget: &Budget,
    out: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Limits {
        mode: BudgetMode,
        usd: Option<Usd>,
        tokens: Option<u64>,
        minutes: Option<f64>,
    }

    let minutes = budget.time().map(|time| time.as_secs_f64() / 60.0);
    Limits { mode: budget.mode(), usd: budget.usd(), tokens: budget.tokens(), minutes }
        .serialize(out)
}
