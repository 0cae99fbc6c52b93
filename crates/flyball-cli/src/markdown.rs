//! A run's summary, fit for a pull request.

use std::fmt::{self, Write};

use flyball::contracts::{Finding, Spend};
use flyball::runtime::{ChildView, RunView};

use crate::report::{files_of, last_fault, remarks_on, spaced, tail, workers_of};
use crate::spending::Spending;
use crate::terminal::{headline, plain};

/// These keep a summary short enough to read, and under GitHub's limit of 65,536 characters.
const MAX_CHILDREN: usize = 20;
const MAX_EXCERPTS: usize = 8;
const MAX_BLOCK_CHARS: usize = 1000;

pub(crate) struct Markdown<'a> {
    pub(crate) run: &'a RunView,
    pub(crate) spending: &'a Spending,
}

impl fmt::Display for Markdown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = self.run;
        let (merged, others): (Vec<_>, Vec<_>) =
            run.children.iter().partition(|it| it.is_on_branch);
        writeln!(f, "## {}", inline(&run.goal))?;
        if run.goal.trim() != headline(&run.goal) {
            block(f, &run.goal)?;
        }
        merged
            .iter()
            .take(MAX_CHILDREN)
            .try_for_each(|child| change(f, child, merged.len() > 1 || child.goal != run.goal))?;
        more(f, merged.len())?;
        self.checks(f)?;
        self.cost(f, &merged)?;
        if !others.is_empty() {
            writeln!(
                f,
                "\n### Not in this change\n\n| Child | Status | Goal | Why |\n|---|---|---|---|"
            )?;
        }
        for child in others.iter().take(MAX_CHILDREN) {
            let why = last_fault(child).map(Finding::message).or(child.reason.as_deref());
            let [id, goal, why] = [&child.id, &child.goal, why.unwrap_or_default()].map(inline);
            writeln!(f, "| {id} | {} | {goal} | {why} |", spaced(child.status))?;
        }
        more(f, others.len())?;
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
        Ok(())
    }
}

impl Markdown<'_> {
    fn checks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = self.run;
        writeln!(f, "\n### Checks\n")?;
        let Some(commit) = &run.commit else {
            writeln!(f, "Nothing is merged, so none has run. The run is {}.", spaced(run.status))?;
            return run.reason.iter().try_for_each(|reason| block(f, reason));
        };
        let base = run
            .base_branch
            .as_ref()
            .map(|branch| format!(" of {}", inline(branch)))
            .unwrap_or_default();
        writeln!(
            f,
            "They ran on a fresh checkout of commit {commit:.10}, which builds on {:.10}{base}.",
            run.base
        )?;
        if let Some(tip) = &run.branch_moved_to {
            writeln!(
                f,
                "**The branch {} is now at {tip:.10}, which they say nothing about.**",
                inline(&run.branch)
            )?;
        }
        writeln!(f, "\n| Check | Result | Remarks |\n|---|---|---|")?;
        for check in &run.checks {
            let result =
                check.passed.map_or("not run", |ok| if ok { "passes" } else { "**fails**" });
            writeln!(f, "| {} | {result} | {} |", inline(&check.command), remarks_on(check))?;
        }
        let failures = run.checks.iter().filter_map(|check| check.failure.as_ref());
        // With every child done and every check passing, the reason is an objection, such as lost tests.
        let is_whole = run.children.iter().all(|child| child.is_on_branch) && run.status.is_final();
        let texts = failures
            .chain(run.reason.iter().filter(|_| is_whole && !run.is_partial))
            .chain(&run.notes);
        texts.take(MAX_EXCERPTS).try_for_each(|text| block(f, &tail(text).join("\n")))
    }

    fn cost(&self, f: &mut fmt::Formatter<'_>, merged: &[&ChildView]) -> fmt::Result {
        let run = self.run;
        write!(
            f,
            "\n### Cost\n\nFlyball run {} spent {} on this",
            inline(&run.id),
            inline(&run.spend.to_string())
        )?;
        let earlier: Spend = merged.iter().map(|child| child.earlier_spend).sum();
        if !earlier.is_zero() {
            write!(f, ", and earlier runs {}", inline(&earlier.to_string()))?;
        }
        writeln!(f, ".")?;
        if !self.spending.by_model.is_empty() {
            writeln!(f, "\n| Paid to | Cost |\n|---|---|")?;
        }
        for (payee, spend) in &self.spending.by_model {
            writeln!(f, "| {} | {} |", inline(payee), inline(&spend.to_string()))?;
        }
        Ok(())
    }
}

/// What one child has changed, and what a reviewer should know of that.
fn change(f: &mut fmt::Formatter<'_>, child: &ChildView, needs_heading: bool) -> fmt::Result {
    if needs_heading {
        writeln!(f, "\n### {}", inline(&child.goal))?;
    }
    child.issue.iter().try_for_each(|number| writeln!(f, "\nCloses #{number}"))?;
    writeln!(f, "\n{}", inline(&files_of(child).unwrap_or("No changes".to_owned())))?;
    let remarks = child.worker_output.iter().chain(&child.notes).cloned().chain(workers_of(child));
    let remarks: Vec<_> = remarks.collect();
    if remarks.is_empty() { Ok(()) } else { block(f, &remarks.join("\n")) }
}

fn more(f: &mut fmt::Formatter<'_>, children: usize) -> fmt::Result {
    match children.checked_sub(MAX_CHILDREN) {
        Some(more @ 1..) => writeln!(f, "\n{more} more are not listed."),
        _ => Ok(()),
    }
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
    // Some forges close an issue that is named even inside a fence.
    let text = format!("{text:.MAX_BLOCK_CHARS$}{more}");
    let text = (0..10)
        .fold(text, |text, digit| text.replace(&format!("#{digit}"), &format!("#\u{2060}{digit}")));
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    writeln!(f, "\n{fence}text\n{text}\n{fence}")
}
