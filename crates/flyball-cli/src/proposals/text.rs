//! Proposals and trials, as text.

use std::fmt::Write;

use flyball::contracts::{Playbook, ProposalStatus, Timestamp};
use flyball::proposals::{Advantage, Effect, Entry};
use flyball::runtime::{
    DraftResult, Drafted, ListedProposal, ProposalView, RunStatus, SearchView, TrialView,
    TriedDraft,
};
use serde_json::{Map, Value};

use crate::next::{Next, run_again};
use crate::report::{local_time, spaced};
use crate::terminal::{headline, plain};

pub(super) fn list(proposals: &[ListedProposal], is_all: bool) -> String {
    if proposals.is_empty() {
        let hint = if is_all {
            "`flyball proposals draft` looks for some"
        } else {
            "--all lists the settled ones too"
        };
        return format!("There are none; {hint}.\n");
    }
    let mut text =
        format!("{:>5}  {:14}  {:12}  {:10}  PROPOSAL\n", "ID", "STATUS", "TRIAL", "MADE");
    for proposal in proposals {
        let _ = match proposal {
            ListedProposal::Readable { entry, effect, trial, .. } => {
                let (status, effect) = (
                    entry.proposal.status.to_string(),
                    effect
                        .map(|it| it.to_string())
                        .or(trial.map(|it| it.to_string()))
                        .unwrap_or("none".into()),
                );
                let made = local_time(
                    Timestamp::from_millis(entry.proposal.created_at.max(0).cast_unsigned()),
                    "%F",
                );
                writeln!(
                    text,
                    "{:>5}  {status:14}  {effect:12}  {made}  {}",
                    entry.id,
                    title(entry)
                )
            }
            ListedProposal::Unreadable { id, status, error, .. } => {
                writeln!(
                    text,
                    "{:>5}  {status:14}  {}",
                    id.map(|id| id.to_string()).unwrap_or_default(),
                    headline(error)
                )
            }
            _ => Ok(()),
        };
    }
    text
}

pub(crate) fn title(entry: &Entry) -> String {
    let summary =
        entry.proposal.hypotheses.get("summary").and_then(Value::as_str).map(str::to_owned);
    let change =
        || entry.change.as_ref().map(|change| change_in_words(&change.playbook).join("; "));
    headline(
        &summary.or_else(change).unwrap_or_else(|| in_words(&entry.proposal.hypotheses).join("; ")),
    )
}

fn change_in_words(change: &Playbook) -> Vec<String> {
    let guidance = change.all_guidance().map(|(node, text)| match text.trim() {
        "" => format!("no guidance for {node}"),
        text => format!("guidance for {node}: {text}"),
    });
    guidance.chain(change.settings().map(|(key, value)| format!("{key} = {value}"))).collect()
}

pub(crate) fn in_words(part: &Map<String, Value>) -> Vec<String> {
    let summary = part.get("summary").and_then(Value::as_str).map(str::to_owned);
    let rest = part.iter().filter(|(key, value)| *key != "summary" || !value.is_string());
    let rest = rest.map(|(key, value)| {
        format!("{key}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    });
    summary.into_iter().chain(rest).collect()
}

pub(super) fn proposal(view: &ProposalView, next: &Next) -> String {
    let Entry { id, proposal: it, change, .. } = &view.entry;
    let mut text = format!("Proposal {id}: {}\n", it.status.to_string().replace('_', " "));
    let history = view.history.iter().map(|line| {
        let why = line.note.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("{}  {} by {}{why}", local_time(line.note.at, "%F %T"), line.to, line.note.by)
    });
    let sections = [
        ("Change", change.iter().flat_map(|change| change_in_words(&change.playbook)).collect()),
        ("Observed", in_words(&it.observations)),
        ("Reflected", in_words(&it.reflections)),
        ("Hypothesis", in_words(&it.hypotheses)),
        ("Validation, as its author gives it", in_words(&it.validations)),
        ("Suggested by", change.iter().flat_map(|change| change.evidence.clone()).collect()),
        ("Cannot be applied", Vec::from_iter(view.conflict.clone())),
        ("History", history.collect::<Vec<_>>()),
    ];
    for (heading, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        let _ = writeln!(text, "\n{heading}\n  {}", plain(&lines.join("\n")).replace('\n', "\n  "));
    }
    view.trials.iter().for_each(|it| text += &format!("\n{}", trial(it)));
    text + &next_for(view, next)
}

pub(super) fn trial(trial: &TrialView) -> String {
    let result = trial
        .comparison
        .map_or(trial.status.to_string().replace('_', " "), |it| it.effect.to_string());
    let mut text = format!("Trial {} of proposal {}: {result}\n", trial.number, trial.proposal);
    for (side, totals) in [("without", trial.without), ("with", trial.with)] {
        let (done, tasks) = (totals.succeeded, trial.pairs.len());
        let _ = writeln!(
            text,
            "  {side:7}  {done} of {tasks} done, in {} attempts, for {}",
            totals.attempts, totals.spend
        );
    }
    let _ = writeln!(text, "  {}", finding(trial));
    let budget = trial.budget.map(|usd| format!(", of {usd}")).unwrap_or_default();
    let _ = writeln!(
        text,
        "  spent {}{budget}, on version {} of the playbook",
        trial.spend, trial.playbook
    );
    trial
        .reason
        .iter()
        .chain(&trial.notes)
        .for_each(|note| text += &format!("  {}\n", plain(note)));
    text
}

/// What a trial has shown, in a sentence.
pub(crate) fn finding(trial: &TrialView) -> String {
    let (pairs, tasks) = (trial.pairs.len(), trial.tasks);
    let Some(it) = trial.comparison else {
        return format!("{pairs} of {tasks} tasks are run, and there is no result yet.");
    };
    let (claim, test) = match (it.advantage, trial.margin) {
        (Some(Advantage::CostsLess), Some(margin)) => {
            (format!("It costs less, and solves as many to within {margin} points. "), "sequential")
        }
        (_, margin) => {
            (String::new(), if margin.is_some() { "sequential" } else { "exact paired" })
        }
    };
    let stop = if pairs < tasks && it.effect != Effect::Inconclusive {
        format!(", which stopped after {pairs} of {tasks} tasks")
    } else {
        String::new()
    };
    format!(
        "{claim}Tasks gained: {}. Lost: {}. p = {:.4} by the {test} test{stop}.",
        it.gained, it.lost, it.p_value
    )
}

pub(super) fn tried_draft(index: usize, draft: &TriedDraft, search: &SearchView) -> String {
    let result = match (draft.result, draft.solved) {
        (_, Some(solved)) => format!("solves {solved} of {}", search.seen),
        (DraftResult::NoHelp, _) => "did not help".to_owned(),
        _ => "was malformed, not new, or of no effect on this worker".to_owned(),
    };
    format!("draft {} {result}: {}", index + 1, headline(&draft.summary))
}

pub(super) fn search(search: &SearchView, next: &Next) -> String {
    let mut text = format!("Search {}: {}\n", search.number, spaced(search.status));
    let drafts = search.drafts.iter().enumerate().map(|(index, it)| tried_draft(index, it, search));
    let totals = format!("spent {}, of {}", search.spend, search.budget);
    let notes = search.reason.iter().chain(&search.notes).map(|note| plain(note));
    drafts.chain([totals]).chain(notes).for_each(|line| text += &format!("  {line}\n"));
    match &search.proposal {
        Some(winner) if search.status == RunStatus::Done => text + "\n" + &proposal(winner, next),
        _ => text + &run_again(search.status),
    }
}

pub(super) fn next_after(trial: &TrialView, view: &ProposalView, next: &Next) -> String {
    let again = |flag| format!("trial {}{flag}", trial.proposal);
    match trial.status {
        RunStatus::OutOfBudget => lines(&[again(" --budget USD")], next),
        RunStatus::Error => lines(&[again(""), again(" --skip")], next),
        _ => next_for(view, next),
    }
}

fn next_for(view: &ProposalView, next: &Next) -> String {
    let effect = view.trials.last().and_then(|trial| trial.comparison).map(|it| it.effect);
    let commands: &[&str] = match (view.entry.proposal.status, effect) {
        (ProposalStatus::Applied, _) => &["rollback ID"],
        (ProposalStatus::Rejected | ProposalStatus::RolledBack, _) => &[],
        (_, None) if view.entry.change.is_some() => &["trial ID", "reject ID"],
        (ProposalStatus::Approved, Some(Effect::Better)) => &["apply ID"],
        (_, Some(Effect::Worse)) => &["reject ID"],
        (ProposalStatus::PendingReview, Some(Effect::Inconclusive)) => {
            &["trial ID --again", "approve ID", "reject ID"]
        }
        (ProposalStatus::Approved, _) => &["apply ID --force", "reject ID"],
        _ => &["approve ID", "reject ID"],
    };
    lines(
        &commands.iter().map(|it| it.replace("ID", &view.entry.id.to_string())).collect::<Vec<_>>(),
        next,
    )
}

fn lines(commands: &[String], next: &Next) -> String {
    let commands: Vec<_> =
        commands.iter().map(|it| plain(&next.flyball(format_args!("proposals {it}")))).collect();
    if commands.is_empty() {
        String::new()
    } else {
        format!("\nNext     {}\n", commands.join("\n         "))
    }
}

pub(super) fn drafted(drafted: &Drafted, next: &Next) -> String {
    let mut parts: Vec<_> = drafted.proposals.iter().map(|it| proposal(it, next)).collect();
    parts.extend(
        drafted.reason.as_ref().map(|reason| format!("Nothing was drafted: {}\n", plain(reason))),
    );
    parts.extend((!drafted.spend.is_zero()).then(|| format!("Spent    {}\n", drafted.spend)));
    parts.join("\n") + &run_again(drafted.status)
}
