//! A run's summary, fit for a pull request.

use std::fmt::{self, Write};

use flyball::contracts::Severity;
use flyball::runtime::{ChildStatus, ChildView, RunView};

use crate::report::{against, remarks_on, spaced, tail, workers_of};
use crate::spending::Spending;
use crate::terminal::{headline, plain};

/// These keep a summary short enough to read.
const MAX_CHILDREN: usize = 50;
const MAX_EXCERPTS: usize = 8;
const MAX_BLOCK_CHARS: usize = 1500;

pub(crate) struct Markdown<'a> {
    pub(crate) run: &'a RunView,
    pub(crate) spending: &'a Spending,
}

impl fmt::Display for Markdown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = self.run;
        writeln!(f, "## {}\n", inline(&run.goal))?;
        write!(f, "Flyball run {}: **{}**.", inline(&run.id), spaced(run.status))?;
        write!(f, " It spent {} in {:.1} s", inline(&against(run.spend, run.budget)), run.seconds)?;
        if !run.presumed.is_zero() {
            write!(f, ", of which {} is presumed", inline(&run.presumed.to_string()))?;
        }
        write!(f, ". It began at {:.10}", run.base)?;
        if run.branch_commit().is_some() {
            write!(f, ", and its result is on the branch {}", inline(&run.branch))?;
        }
        writeln!(f, ".")?;
        run.reason.iter().try_for_each(|reason| block(f, reason))?;
        if run.goal.trim() != headline(&run.goal) {
            writeln!(f, "\n### Goal")?;
            block(f, &run.goal)?;
        }
        if let Some(plan) = &run.plan {
            writeln!(f, "\n### Plan")?;
            block(f, plan)?;
        }
        if !run.ballots.is_empty() {
            writeln!(f, "\n| Voter | Vote | Reasoning |\n|---|---|---|")?;
        }
        for it in &run.ballots {
            writeln!(f, "| {} | {} | {} |", inline(it.name()), it.vote(), inline(it.reasoning()))?;
        }
        self.checks(f)?;
        self.children(f)?;
        if !run.questions.is_empty() {
            writeln!(f, "\n### Open questions\n")?;
        }
        for question in run.questions.iter().take(MAX_EXCERPTS) {
            writeln!(f, "- {}: {}", inline(&question.id), inline(&question.text))?;
        }
        if !self.spending.by_model.is_empty() {
            writeln!(f, "\n### Spend\n\n| Paid to | Cost |\n|---|---|")?;
        }
        for (payee, spend) in &self.spending.by_model {
            writeln!(f, "| {} | {} |", inline(payee), inline(&spend.to_string()))?;
        }
        if !run.skipped.is_empty() {
            writeln!(f, "\nSkipped, for want of a model: {}.", inline(&run.skipped.join(", ")))?;
        }
        Ok(())
    }
}

impl Markdown<'_> {
    fn checks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n### Checks\n\n| Check | On the merged result | Remarks |\n|---|---|---|")?;
        for check in &self.run.checks {
            let result =
                check.passed.map_or("not run", |ok| if ok { "passes" } else { "**fails**" });
            writeln!(f, "| {} | {result} | {} |", inline(&check.command), remarks_on(check))?;
        }
        let failures = self.run.checks.iter().filter_map(|check| check.failure.as_deref());
        failures.take(MAX_EXCERPTS).try_for_each(|failure| block(f, &tail(failure).join("\n")))
    }

    fn children(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut children: Vec<_> = self.run.children.iter().collect();
        if children.is_empty() {
            return Ok(());
        }
        children.sort_by_key(|child| child.status == ChildStatus::Done);
        writeln!(
            f,
            "\n### Children\n\n| Child | Status | Attempts | Cost | Goal |\n|---|---|---|---|---|"
        )?;
        for ChildView { id, status, attempts, spend, goal, .. } in
            children.iter().take(MAX_CHILDREN)
        {
            let [id, spend, goal] = [id, &spend.to_string(), goal].map(|text| inline(text));
            writeln!(f, "| {id} | {} | {attempts} | {spend} | {goal} |", spaced(status))?;
        }
        if let Some(more @ 1..) = children.len().checked_sub(MAX_CHILDREN) {
            writeln!(f, "\n{more} more are not listed.")?;
        }
        let remarks = children.iter().map(|child| (child, remarks(child)));
        for (child, remarks) in remarks.filter(|(_, it)| !it.is_empty()).take(MAX_EXCERPTS) {
            writeln!(f, "\nFindings on {}:", inline(&child.id))?;
            block(f, &remarks)?;
        }
        Ok(())
    }
}

/// What a reviewer should know of a child.
fn remarks(child: &ChildView) -> String {
    let fault = child.findings.iter().rfind(|it| it.severity() >= Severity::Error);
    let fault = fault.filter(|_| child.status != ChildStatus::Done);
    let fault = fault.map(|finding| tail(&finding.to_string()).join("\n"));
    let escalation = workers_of(child).filter(|_| child.workers.len() > 1);
    let remarks = child.reason.iter().chain(&child.notes).cloned();
    escalation.into_iter().chain(remarks).chain(fault).collect::<Vec<_>>().join("\n")
}

/// The first line of some text, such that it can make no markup, link or mention.
fn inline(text: &str) -> String {
    let mut safe = String::new();
    for c in headline(text).chars() {
        if "\\`*_[]<>&|~#$!".contains(c) {
            safe.push('\\');
        }
        safe.push(c);
    }
    // These take effect even when they are escaped, unless something invisible splits them.
    let marks = ["@", "#", "://", "www.", "GH-", "gh-", "Gh-", "gH-"];
    marks.into_iter().fold(safe, |safe, mark| {
        let (head, tail) = mark.split_at(1);
        safe.replace(mark, &format!("{head}\u{2060}{tail}"))
    })
}

/// Any text, in a fence that it cannot close.
fn block(f: &mut impl Write, text: &str) -> fmt::Result {
    let text = plain(text.trim());
    let more = if text.chars().nth(MAX_BLOCK_CHARS).is_some() { "…" } else { "" };
    let text = format!("{text:.MAX_BLOCK_CHARS$}{more}");
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    writeln!(f, "\n{fence}text\n{text}\n{fence}")
}
