//! The report of a run or a child, as text.

use std::fmt::{self, Write};

use console::{Style, style};
use flyball::contracts::{Budget, BudgetMode, Finding, Severity, Spend, Timestamp};
use flyball::runtime::{CheckView, ChildStatus, ChildView, RunStatus, RunView};
use flyball::workbench::Confined;

use crate::terminal::{headline, plain};

/// A longer excerpt of a command's output is in `log` and in the JSON.
const EXCERPT_LINES: usize = 15;
const FILES_NAMED: usize = 5;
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

        run.notes.iter().try_for_each(|note| excerpt(f, 2, note))?;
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
            writeln!(f, "Skipped  {} (no model for that)", run.skipped.join(", "))?;
        }
        run.playbook.iter().try_for_each(|version| writeln!(f, "Playbook version {version}"))?;
        if run.confined != Confined::NotNeeded {
            writeln!(f, "Confined {}", run.confined)?;
        }
        if run.has_shell == Some(false) {
            writeln!(f, "Shell    off: the model could only edit files and run the checks")?;
        }
        write!(f, "Spent    {} in {:.1} s", against(run.spend, run.budget), run.seconds)?;
        run.budget
            .time()
            .iter()
            .try_for_each(|time| write!(f, ", of {} min", time.as_secs_f64() / 60.0))?;
        if !run.presumed.is_zero() {
            write!(
                f,
                "; {} of it is presumed: calls that did not report their cost are charged their maximum",
                run.presumed
            )?;
        }
        writeln!(f)?;
        if !run.pools.is_empty() {
            writeln!(f, "Pool     {}", plain(&run.pools.join(", ")))?;
        }
        writeln!(f, "Base     {}", plain(&base_of(run)))?;
        branch_of(run).iter().try_for_each(|branch| writeln!(f, "Branch   {branch}"))?;
        run.pull_requests.iter().try_for_each(|url| writeln!(f, "Request  {}", plain(url)))?;
        run.revises.iter().try_for_each(|earlier| writeln!(f, "Revises  {earlier}"))?;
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

/// One child, with all of its goal, files and findings.
pub(crate) struct ChildReport<'a>(pub(crate) &'a ChildView);

impl fmt::Display for ChildReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let it = self.0;
        let attempts = counted(it.attempts as usize, "attempt", "attempts");
        writeln!(
            f,
            "Child {}: {}, after {attempts}, for {}",
            style(plain(&it.id)).bold(),
            spaced(it.status),
            it.spend
        )?;
        let files = it.files.iter().map(|it| format!("+{} -{}  {}", it.added, it.removed, it.path));
        for (heading, texts) in [
            ("Goal", vec![it.goal.clone()]),
            (
                "Notes",
                workers_of(it)
                    .into_iter()
                    .chain(it.reason.clone())
                    .chain(it.notes.clone())
                    .collect(),
            ),
            ("Files", files.collect()),
            ("Its worker's last words", Vec::from_iter(it.worker_output.clone())),
            ("Findings", it.findings.iter().map(ToString::to_string).collect()),
        ] {
            if !texts.is_empty() {
                writeln!(f, "\n{heading}")?;
            }
            texts
                .iter()
                .try_for_each(|text| writeln!(f, "  {}", plain(text).replace('\n', "\n  | ")))?;
        }
        Ok(())
    }
}

/// Where a run began, and whether that has moved on.
pub(crate) fn base_of(run: &RunView) -> String {
    let commit = format!("{:.10}", run.base);
    match (&run.base_branch, run.base_ahead) {
        (None, _) => commit,
        (Some(branch), 0) => format!("{branch} at {commit}"),
        (Some(branch), ahead) => {
            format!(
                "{branch} at {commit}; it has gained {} since",
                counted(ahead as usize, "commit", "commits")
            )
        }
    }
}

/// Where a run's result is, if it has one.
pub(crate) fn branch_of(run: &RunView) -> Option<String> {
    let (branch, commit) = (&run.branch, run.commit.as_ref()?);
    let merged = if run.is_merged { "; it is merged" } else { "" };
    let content = match run.children.iter().filter(|child| child.is_on_branch).count() {
        _ if !run.has_changes() => ", with no changes".to_owned(),
        count if run.is_partial => {
            format!(", with {count} of {} children so far", run.children.len())
        }
        _ => String::new(),
    };
    Some(match &run.branch_moved_to {
        Some(tip) => format!(
            "{branch} has been moved to {tip:.10}, which is not checked; the result is commit {commit:.10}{merged}"
        ),
        None if run.branch_is_deleted => {
            format!("{branch} was deleted; the result is commit {commit:.10}{merged}")
        }
        None => {
            run.branch_commit().map(|_| format!("{branch} at {commit:.10}{content}{merged}"))?
        }
    })
}

/// Such as `+12 -3 in src/a.rs, src/b.rs`.
pub(crate) fn files_of(child: &ChildView) -> Option<String> {
    let (added, removed) = child
        .files
        .iter()
        .fold((0, 0), |(added, removed), it| (added + it.added, removed + it.removed));
    let mut paths: Vec<_> = child.files.iter().map(|it| it.path.as_str()).collect();
    if paths.len() > FILES_NAMED {
        paths.splice(FILES_NAMED.., ["and more"]);
    }
    (!paths.is_empty()).then(|| format!("+{added} -{removed} in {}", paths.join(", ")))
}

/// The latest error that a child's gates have found, or else their latest finding.
pub(crate) fn last_fault(child: &ChildView) -> Option<&Finding> {
    child.findings.iter().rfind(|it| it.severity() >= Severity::Error).or(child.findings.last())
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
    files_of(child).iter().try_for_each(|files| excerpt(f, 4, files))?;
    child.worker_output.iter().try_for_each(|words| excerpt(f, 4, &format!("it says: {words}")))?;
    let last = last_fault(child)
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

pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub(crate) fn local_time(at: Timestamp, format: &str) -> String {
    let at = jiff::Timestamp::from_millisecond(at.as_millis().cast_signed()).unwrap_or_default();
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}
