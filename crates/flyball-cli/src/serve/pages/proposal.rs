//! Proposals: the list, and one with its change and its trial.

use axum::extract::{Path, Query};
use axum::response::Response;
use flyball::contracts::{Playbook, ProposalStatus};
use flyball::proposals::{Arm, Change, Effect};
use flyball::runtime::{Error, ListedProposal, PLAYBOOK_FILE, ProposalView, TrialView};
use flyball::workbench::Name;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{badge, moment, prose, text};
use super::{Updates, page};
use crate::proposals::text::{finding, in_words, title};
use crate::proposals::{of_user, query};
use crate::report::spaced;
use crate::serve::app::{App, State};
use crate::terminal::{headline, plain};

const PAGE: u32 = 50;

const STATUSES: [ProposalStatus; 5] = [
    ProposalStatus::PendingReview,
    ProposalStatus::Approved,
    ProposalStatus::Applied,
    ProposalStatus::Rejected,
    ProposalStatus::RolledBack,
];

#[derive(Deserialize)]
pub(in crate::serve) struct Filter {
    after: Option<i64>,
    status: Option<ProposalStatus>,
    #[serde(default)]
    text: String,
}

pub(in crate::serve) async fn proposals(app: State, Query(filter): Query<Filter>) -> Response {
    app.respond(list(&app, &filter).map(|content| page(&app, "Proposals", Updates::Live, content)))
}

fn list(app: &App, filter: &Filter) -> Result<Markup, Error> {
    let (proposals, text) = (of_user(&app.project)?, filter.text.trim());
    // One more than a page is read, to tell whether there is another.
    let query = filter
        .status
        .into_iter()
        .fold(query(true, PAGE + 1, filter.after), |it, status| it.with_status(status));
    let mut listed =
        proposals.list(&if text.is_empty() { query } else { query.with_text(text) })?;
    let has_more = listed.len() > PAGE as usize;
    listed.truncate(PAGE as usize);
    let link = |status: Option<ProposalStatus>| {
        format!(
            "?text={}{}",
            App::escape(text),
            status.map(|it| format!("&status={it}")).unwrap_or_default()
        )
    };
    Ok(html! {
        section #filter {
            h1 { "Proposals" }
            nav aria-label="Statuses" {
                a href=(link(None)) { "All" }
                @for status in STATUSES { a href=(link(Some(status))) { (spaced(status)) " (" (proposals.count(status)?) ")" } }
            }
            form.buttons {
                @if let Some(status) = filter.status { input type="hidden" name="status" value=(status); }
                label { "Words in it" input type="search" name="text" value=(text); }
                button { "Search" }
            }
        }
        section #proposals {
            @if listed.is_empty() {
                p.quiet { "There are none. " code { "flyball proposals draft" } " looks for some in past runs." }
            } @else { (table(app, &listed)) }
            @if let Some(last) = listed.last().and_then(id_of).filter(|_| has_more) {
                nav.pager { a href={ (link(filter.status)) "&after=" (last) } { "Older →" } }
            }
        }
    })
}

fn id_of(proposal: &ListedProposal) -> Option<i64> {
    match proposal {
        ListedProposal::Readable { entry, .. } => Some(entry.id),
        ListedProposal::Unreadable { id, .. } => *id,
        _ => None,
    }
}

pub(super) fn table(app: &App, proposals: &[ListedProposal]) -> Markup {
    html! {
        table {
            thead { tr { th { "Proposal" } th { "Status" } th { "Trial" } } }
            tbody {
                @for proposal in proposals {
                    @if let ListedProposal::Readable { entry, effect, trial, .. } = proposal {
                        tr {
                            th scope="row" {
                                a href=(app.path(&["proposals", &entry.id.to_string()])) { (entry.id) ". " (title(entry)) }
                            }
                            td { (badge(entry.proposal.status)) }
                            td { @if let Some(effect) = effect { (badge(effect)) } @else if let Some(status) = trial { (badge(status)) } @else { (badge("untried")) } }
                        }
                    } @else if let ListedProposal::Unreadable { error, status, .. } = proposal {
                        tr { th scope="row" { (headline(error)) } td { (badge(status)) } td {} }
                    }
                }
            }
        }
    }
}

pub(in crate::serve) async fn proposal(app: State, Path(id): Path<i64>) -> Response {
    let view = of_user(&app.project).and_then(|proposals| proposals.view(id));
    let status = ["--no-optional-locks", "status", "--porcelain", "--", PLAYBOOK_FILE];
    let is_committed =
        app.project.repository().git_as_user(&status, "", &[]).await.is_ok_and(|it| it.is_empty());
    let content = view.map(|view| content(&app, &view, is_committed));
    app.respond(
        content.map(|content| page(&app, &format!("Proposal {id}"), Updates::Live, content)),
    )
}

fn content(app: &App, view: &ProposalView, is_committed: bool) -> Markup {
    let (entry, it) = (&view.entry, &view.entry.proposal);
    let reasons = [
        ("Observed", &it.observations),
        ("Reflected", &it.reflections),
        ("Hypothesis", &it.hypotheses),
        ("Validation, as its author gives it", &it.validations),
    ];
    html! {
        section #heading {
            h1 { "Proposal " (entry.id) " " span #status { (badge(it.status)) } }
            p.goal { (title(entry)) }
        }
        section #change {
            h2 { "Change to the playbook" }
            @if let Some(it) = &entry.change { (change(app, it, view.replaces_now.as_ref())) } @else { p.quiet { "It has none." } }
            @if let Some(conflict) = &view.conflict { div.card.warn.reason { (text(conflict)) } }
            @if it.status == ProposalStatus::Applied && entry.change.is_some() {
                p { "It is in " code { (PLAYBOOK_FILE) } @if !is_committed { ", for you to commit" } "." }
            }
        }
        section #trial {
            h2 { "Trial" }
            @for it in view.trials.iter().rev() { (trial(app, it)) }
            @if view.trials.is_empty() && entry.change.is_some() {
                p {
                    "It has not been measured."
                    @if matches!(it.status, ProposalStatus::PendingReview | ProposalStatus::Approved) {
                        " " code { "flyball proposals trial " (entry.id) } " runs cases and past tasks with it and without."
                    }
                }
            } @else if view.trials.is_empty() { p.quiet { "There is nothing to measure." } }
        }
        section #decision { (decision(app, view)) }
        section #reasons {
            @for (heading, part) in reasons.into_iter().filter(|(_, part)| !part.is_empty()) {
                h2 { (heading) } (text(&in_words(part).join("\n")))
            }
        }
        section #history {
            h2 { "History" }
            ul.rows {
                @for line in &view.history {
                    li {
                        (moment(line.note.at)) " " (badge(line.to)) " by " (headline(&line.note.by))
                        @if let Some(why) = &line.note.why { ": " (prose(why)) }
                    }
                }
            }
        }
    }
}

fn change(app: &App, change: &Change, replaces_now: Option<&Playbook>) -> Markup {
    let entries = |playbook: &Playbook| -> Vec<(String, String)> {
        let guidance = playbook
            .all_guidance()
            .map(|(node, text)| (format!("Guidance for {node}"), text.to_owned()));
        guidance
            .chain(playbook.settings().map(|(key, value)| (key.to_string(), value.to_string())))
            .collect()
    };
    let before = entries(replaces_now.unwrap_or(&change.replaces));
    let cell = |value: Option<&String>| match value.filter(|value| !value.trim().is_empty()) {
        Some(value) => text(value),
        None => html! { span.quiet { "not set" } },
    };
    html! {
        table {
            thead { tr { th { "What" } th { "Before" } th { "After" } } }
            tbody {
                @for (key, after) in entries(&change.playbook) {
                    tr {
                        th scope="row" { (plain(&key)) }
                        td { (cell(before.iter().find(|(it, _)| *it == key).map(|(_, value)| value))) }
                        td { (cell(Some(&after))) }
                    }
                }
            }
        }
        @if !change.evidence.is_empty() {
            p.quiet {
                "Suggested by"
                @for it in &change.evidence { " " (task(app, it)) }
            }
        }
    }
}

/// A run has a page to link to, and a case has none.
fn task(app: &App, id: &str) -> Markup {
    html! { @if id.parse::<Name>().is_ok() { a href=(app.path(&["runs", id])) { (plain(id)) } } @else { (plain(id)) } }
}

fn trial(app: &App, trial: &TrialView) -> Markup {
    let arm = |arm: Arm| html! { td { (badge(if arm.succeeded { "done" } else { "failed" })) " in " (arm.attempts) } };
    html! {
        article.card {
            h3 { "Trial " (trial.number) " " (badge(trial.comparison.map_or(spaced(trial.status), |it| it.effect.to_string()))) }
            p {
                (finding(trial))
                " It spent " (trial.spend.to_string()) "."
            }
            table {
                thead { tr { td {} th.number { "Tasks done" } th.number { "Attempts" } th.number { "Cost" } } }
                tbody {
                    @for (side, totals) in [("Without", trial.without), ("With", trial.with)] {
                        tr {
                            th scope="row" { (side) }
                            td.number { (totals.succeeded) " of " (trial.pairs.len()) }
                            td.number { (totals.attempts) }
                            td.number { (totals.spend.without_tokens().to_string()) }
                        }
                    }
                }
            }
            @for note in trial.reason.iter().chain(&trial.notes) { div.reason { (text(note)) } }
            details {
                summary { "Each task, with its attempts" }
                table {
                    thead { tr { th { "Run or case" } th { "Without" } th { "With" } } }
                    tbody {
                        @for pair in &trial.pairs {
                            tr {
                                th scope="row" { (task(app, &pair.task)) }
                                (arm(pair.without)) (arm(pair.with))
                            }
                        }
                    }
                }
            }
        }
    }
}

fn decision(app: &App, view: &ProposalView) -> Markup {
    let effect = view.trials.last().and_then(|trial| trial.comparison).map(|it| it.effect);
    let reject = ("reject", "Reject it for good");
    let (usual, others) = match view.entry.proposal.status {
        ProposalStatus::PendingReview => (Some(("approve", "Approve")), vec![reject]),
        ProposalStatus::Approved if view.conflict.is_some() => (None, vec![reject]),
        ProposalStatus::Approved if effect == Some(Effect::Better) => {
            (Some(("apply", "Apply")), vec![reject])
        }
        ProposalStatus::Approved => {
            (None, vec![("force", "Apply it, though no trial found it better"), reject])
        }
        ProposalStatus::Applied => (None, vec![("rollback", "Roll it back for good")]),
        _ => return html! {},
    };
    let folded = match view.entry.proposal.status {
        ProposalStatus::Applied => "Roll back",
        _ if others.len() > 1 => "Apply or reject",
        _ => "Reject",
    };
    html! {
        h2 { "Your decision" }
        form method="post" action=(app.path(&["proposals", &view.entry.id.to_string()])) autocomplete="off" {
            // This ties a reason that is being typed to the decision that it is for.
            input type="hidden" name="from" value=(view.entry.proposal.status);
            label { "Why, for the history (optional)" textarea name="why" rows="1" {} }
            @if let Some((action, words)) = usual {
                div.buttons { button.primary name="action" value=(action) { (words) } }
            }
            // These controls are folded away, so that a double click on an earlier button cannot
            // land on one.
            details {
                summary { (folded) }
                div.buttons { @for (action, words) in others { button.danger name="action" value=(action) { (words) } } }
            }
        }
    }
}
