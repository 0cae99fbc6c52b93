//! A run's report, and the list of runs, as text.

use std::fmt::{self, Write};

use console::{Style, style};
use flyball::contracts::{Budget, BudgetMode, Severity, Spend, Timestamp};
use flyball::runtime::{CheckView, ChildStatus, ChildView, ListedRun, RunStatus, RunView};
use flyball::workbench::Confined;

use crate::terminal::{headline, plain};

/// A longer excerpt of a command's output is in `log` and in the JSON.
const EXCERPT_LINES: usize = 15;
const NEW_FORK: &str = "not started";
const QUEUED: &str = "queued";

pub(crate) struct Report<'a> {
    pub(crate) run: &'a RunView,
    pub(crate) next: &'a [String],
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = self.run;
        let status = colour(run.status).bold().apply_to(status_of(run));
        writeln!(f, "Run {}: {status}", style(&run.id).bold())?;
        writeln!(f, "  {}", headline(&run.goal))?;
        let is_a_childs = run.children.iter().any(|child| child.reason == run.reason);
        run.reason.iter().filter(|_| !is_a_childs).try_for_each(|reason| excerpt(f, 2, reason))?;

        if let Some(outage) = &run.outage {
            excerpt(
                f,
                2,
                &format!("A model's last attempt failed, and another is to follow: {outage}"),
            )?;
        }

        if let Some(plan) = &run.plan {
            writeln!(f, "\nPlan")?;
            excerpt(f, 2, plan)?;
        }
        for ballot in &run.ballots {
            let (vote, voter) = (ballot.vote().to_string(), plain(ballot.name()));
            writeln!(f, "  {vote:7}  {voter}: {}", headline(ballot.reasoning()))?;
        }
        if !run.children.is_empty() {
            writeln!(f, "\nChildren")?;
        }
        let width = run.children.iter().map(|child| child.id.len()).max().unwrap_or(0);
        run.children.iter().try_for_each(|it| child(f, it, width))?;
        writeln!(f, "\nChecks")?;
        run.checks.iter().try_for_each(|it| check(f, it))?;
        for question in &run.questions {
            writeln!(
                f,
                "\nQuestion {}: {}",
                style(plain(&question.id)).bold(),
                plain(&question.text)
            )?;
            question.findings.iter().try_for_each(|finding| excerpt(f, 2, &finding.to_string()))?;
        }

        writeln!(f)?;
        if !run.skipped.is_empty() {
            writeln!(f, "Skipped  {} (no model)", run.skipped.join(", "))?;
        }
        run.playbook.iter().try_for_each(|version| writeln!(f, "Playbook version {version}"))?;
        if run.confined != Confined::NotNeeded {
            writeln!(f, "Confined {}", run.confined)?;
        }
        if run.shell == Some(false) {
            writeln!(f, "Shell    off: the model could only edit files and run the checks")?;
        }
        write!(f, "Spent    {} in {:.1} s", against(run.spend, run.budget), run.seconds)?;
        if !run.presumed.is_zero() {
            write!(
                f,
                "; {} of it is presumed, for calls that left no usable report",
                run.presumed
            )?;
        }
        writeln!(f)?;
        if !run.pools.is_empty() {
            writeln!(f, "Pool     {}", plain(&run.pools.join(", ")))?;
        }
        if let Some(commit) = run.branch_commit() {
            let unchanged = if commit == run.base { ", with no changes" } else { "" };
            writeln!(f, "Branch   {} at {commit:.10}{unchanged}", run.branch)?;
        }
        if let Some(commit) = run.commit.as_ref().filter(|_| run.branch_is_deleted) {
            writeln!(f, "Branch   {} was deleted; the result is commit {commit:.10}", run.branch)?;
        }
        if let Some(origin) = &run.forked_from {
            writeln!(
                f,
                "Forked   from {}, whose history until then cost {}",
                plain(origin),
                run.inherited
            )?;
        }
        if !self.next.is_empty() {
            writeln!(f, "Next     {}", plain(&self.next.join("\n         ")))?;
        }
        Ok(())
    }
}

pub(crate) fn status_of(run: &RunView) -> String {
    special_status(run.is_new_fork, run.is_queued).unwrap_or_else(|| spaced(run.status))
}

/// The words for a run that is `interrupted` only in that a resume goes on with it.
pub(crate) fn special_status(is_new_fork: bool, is_queued: bool) -> Option<String> {
    is_new_fork.then_some(NEW_FORK).or(is_queued.then_some(QUEUED)).map(str::to_owned)
}

fn colour(status: RunStatus) -> Style {
    match status {
        RunStatus::Done => Style::new().green(),
        RunStatus::Failed | RunStatus::Error | RunStatus::Unreadable => Style::new().red(),
        _ => Style::new().yellow(),
    }
}

fn child(f: &mut fmt::Formatter<'_>, child: &ChildView, width: usize) -> fmt::Result {
    let (id, status, attempts) = (plain(&child.id), spaced(child.status), child.attempts);
    let plural = if attempts == 1 { " " } else { "s" };
    let spend = child.spend.to_string();
    writeln!(
        f,
        "  {id:width$}  {status:13}  {attempts} attempt{plural}  {spend}  {}",
        headline(&child.goal)
    )?;
    workers_of(child).iter().try_for_each(|workers| excerpt(f, 4, workers))?;
    child.reason.iter().chain(&child.notes).try_for_each(|text| excerpt(f, 4, text))?;
    let last = child
        .findings
        .iter()
        .rfind(|it| it.severity() >= Severity::Error)
        .or(child.findings.last())
        .filter(|_| matches!(child.status, ChildStatus::Failed | ChildStatus::OutOfBudget));
    last.map_or(Ok(()), |finding| excerpt(f, 4, &finding.to_string()))
}

/// Who worked on a child and at what cost, unless that was only its own command.
pub(crate) fn workers_of(child: &ChildView) -> Option<String> {
    let last = child
        .workers
        .len()
        .checked_sub(1)
        .filter(|_| child.workers.iter().any(|it| it.name != "command"))?;
    let parts = child.workers.iter().enumerate().map(|(index, it)| {
        let verb =
            if index == last && child.status == ChildStatus::Done { "solved" } else { "tried" };
        let plural = if it.attempts == 1 { "" } else { "s" };
        let cost = it.spend.without_tokens();
        format!("{verb} by {} ({} attempt{plural}, {cost})", it.name, it.attempts)
    });
    Some(parts.collect::<Vec<_>>().join(", then "))
}

fn check(f: &mut fmt::Formatter<'_>, check: &CheckView) -> fmt::Result {
    let result = match check.passed {
        Some(true) => style("passes ").green(),
        Some(false) => style("fails  ").red(),
        None => style("not yet").dim(),
    };
    let remarks = Some(remarks_on(check)).filter(|remarks| !remarks.is_empty());
    let remarks = remarks.map(|remarks| format!("  ({remarks})")).unwrap_or_default();
    writeln!(f, "  {result}  {}{remarks}", headline(&check.command))?;
    check.failure.iter().try_for_each(|failure| excerpt(f, 4, failure))
}

pub(crate) fn remarks_on(check: &CheckView) -> String {
    let tests = check.tests_passed.map(|count| format!("tests passed: {count}"));
    let before = check
        .passed_at_baseline
        .map(|passed| if passed { "passed already at baseline" } else { "failed at baseline" });
    let remarks = [tests.as_deref(), check.flaky.then_some("flaky"), before];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// A status in words.
pub(crate) fn spaced(status: impl fmt::Display) -> String {
    status.to_string().replace('_', " ")
}

/// The first line of some text, and its last few.
pub(crate) fn tail(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.len() > EXCERPT_LINES {
        lines.splice(1..lines.len() + 2 - EXCERPT_LINES, ["…"]);
    }
    lines
}

fn excerpt(f: &mut fmt::Formatter<'_>, indent: usize, text: &str) -> fmt::Result {
    tail(&plain(text)).iter().enumerate().try_for_each(|(index, line)| {
        writeln!(f, "{:indent$}{}{line}", "", if index == 0 { "" } else { "| " })
    })
}

/// Such as `$0.48 of $0.50`.
pub(crate) fn against(spend: Spend, budget: Budget) -> String {
    let is_enforced = budget.mode() == BudgetMode::Enforce;
    let mut text = spend.without_tokens().to_string();
    if let Some(limit) = budget.usd().filter(|_| is_enforced) {
        let _ = write!(text, " of {limit}");
    }
    let _ = match budget.tokens().filter(|_| is_enforced) {
        Some(limit) => write!(text, ", and {} of {limit} tokens", spend.tokens()),
        None if spend.tokens() > 0 => write!(text, ", using {} tokens", spend.tokens()),
        None => Ok(()),
    };
    text
}

pub(crate) fn runs(runs: &[ListedRun]) -> String {
    let width = runs.iter().map(|run| run.id.len()).max().unwrap_or(0).max(3);
    let mut text = format!("{:width$}  {:13}  {:19}  SPENT\n", "RUN", "STATUS", "STARTED");
    for run in runs {
        let status =
            special_status(run.is_new_fork, run.is_queued).unwrap_or(run.status.to_string());
        let status = colour(run.status).apply_to(status);
        let created = run.created.map(|at| local_time(at, "%F %T")).unwrap_or_default();
        let last =
            run.spend.map(|spend| spend.to_string()).or(run.error.clone()).unwrap_or_default();
        let _ = writeln!(
            text,
            "{:width$}  {status:13}  {created:19}  {}",
            plain(&run.id),
            plain(&last)
        );
    }
    text
}

pub(crate) fn local_time(at: Timestamp, format: &str) -> String {
    let at = jiff::Timestamp::from_millisecond(at.as_millis().cast_signed()).unwrap_or_default();
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}
