//! What a run needs from a person, with the forms that give it.

use flyball::runtime::{ChildStatus, ChildView, QuestionView, RunStatus, RunView};
use maud::{Markup, html};

use super::parts::{Fold, badge, confirmed, findings, text};
use crate::next::{more_room, raise_pool};
use crate::report::counted;
use crate::report::{against, branch_of, status_of};
use crate::serve::app::App;
use crate::terminal::{headline, plain};

const MAX_QUESTIONS: usize = 5;

/// Whether it has stopped for some other reason than an open question.
pub(super) fn awaits_resume(run: &RunView) -> bool {
    match run.status {
        RunStatus::Waiting => run.questions.is_empty(),
        status => !status.is_final() && status != RunStatus::Running,
    }
}

pub(super) fn needs(app: &App, run: &RunView) -> Markup {
    html! {
        @for open in run.questions.iter().take(MAX_QUESTIONS) { (question(app, run, open)) }
        @if let Some(more @ 1..) = run.questions.len().checked_sub(MAX_QUESTIONS) {
            p.quiet {
                "Run " (link(app, run)) " has " (counted(more, "more question", "more questions"))
                "; each is also on its child’s page."
            }
        }
        @if awaits_resume(run) { (stopped(app, run)) }
    }
}

fn link(app: &App, run: &RunView) -> Markup {
    html! { a href=(app.path(&["runs", &run.id])) { (run.id) } }
}

pub(super) fn question(app: &App, run: &RunView, question: &QuestionView) -> Markup {
    let child = run.children.iter().find(|child| Some(&child.id) == question.child.as_ref());
    html! {
        article.card.warn.question {
            h3 {
                "Run " (link(app, run))
                @if let Some(child) = child {
                    ", child " a href=(app.path(&["runs", &run.id, "children", &child.id])) { (plain(&child.id)) }
                }
                ": " (plain(&question.text))
            }
            p.quiet {
                (headline(child.map_or(&run.goal, |child| &child.goal)))
                @if let Some(child) = child { " · " (counted(child.attempts as usize, "attempt", "attempts")) " so far" }
            }
            (findings(&Vec::from_iter(question.findings.iter().map(|it| (None, it))), Fold::AllButLast))
            (form(app, run, "answer", html! {
                input type="hidden" name="question" value=(question.id);
                label { "A note for the next attempt" textarea name="note" rows="2" {} }
                div.buttons {
                    button.primary name="decision" value="retry" { "Retry" }
                    span.quiet {
                        @if matches!(run.status, RunStatus::Waiting | RunStatus::Running) { "The run goes on after any answer." }
                        @else { "The answer is kept until the run is resumed." }
                    }
                }
                @if question.can_approve {
                    (confirmed("Approve as it is", "The work then goes on in spite of these findings.", html! {
                        button.danger name="decision" value="approve" { "Approve it" }
                    }))
                }
                (confirmed("Give up", if child.is_some() { "This ends the child." } else { "This ends the run." }, html! {
                    button.danger name="decision" value="give_up" { "Give up for good" }
                }))
            }))
        }
    }
}

/// It names the very run that was shown, since a later one may have the same id.
fn form(app: &App, run: &RunView, action: &str, content: Markup) -> Markup {
    let path =
        format!("{}?created={}", app.path(&["runs", &run.id, action]), run.created.as_millis());
    html! { form method="post" action=(path) autocomplete="off" { (content) } }
}

/// Dropping or redoing a child, which makes a new run.
pub(super) fn revise_child(app: &App, run: &RunView, child: &ChildView) -> Markup {
    let others = run.children.iter().any(|it| it.id != child.id && it.status == ChildStatus::Done);
    let redo = html! {
        label { "What is to change" textarea name="note" rows="2" {} }
        button.primary name="action" value="redo" { "Redo it in a new run" }
    };
    html! {
        @if run.status != RunStatus::Running {
            (form(app, run, "revise", html! {
                input type="hidden" name="subject" value=(child.id);
                (confirmed("Redo", "Its worker goes on from this patch. The others that have passed are kept at no cost.", redo))
                @if others && child.status == ChildStatus::Done {
                    (confirmed("Drop", "The others that have passed are kept at no cost, and checked again.", html! {
                        button.primary name="action" value="drop" { "Drop it in a new run" }
                    }))
                }
            }))
        }
    }
}

/// Moving the work to the branch that it began from, if that has moved on.
pub(super) fn revise_base(app: &App, run: &RunView) -> Markup {
    let is_behind = run.base_ahead > 0
        && run.has_changes()
        && !run.is_merged
        && run.status != RunStatus::Running;
    html! {
        @if let Some(branch) = run.base_branch.as_ref().filter(|_| is_behind) {
            (form(app, run, "revise", html! {
                input type="hidden" name="subject" value=(branch);
                input type="hidden" name="note" value=(run.base_ahead);
                (confirmed(&format!("Move onto {}", plain(branch)), "Only a child that then conflicts, or breaks a check, is paid for again.", html! {
                    button.primary name="action" value="onto" { "Move it in a new run" }
                }))
            }))
        }
    }
}

fn stopped(app: &App, run: &RunView) -> Markup {
    let why = match run.status {
        _ if run.is_queued => "It waits for `flyball host` to take it.",
        RunStatus::Waiting => "Its questions are answered.",
        RunStatus::OutOfBudget => "Its limits have been changed, and a resume tries them.",
        _ if run.forked_from.is_some() && run.seconds == 0.0 => {
            "It is a fork, and has not run yet."
        }
        _ => "It was stopped, or its driver died. What it had finished is kept.",
    };
    html! {
        article.card.stopped.(if run.status == RunStatus::Error { "bad" } else { "warn" }) {
            h3 { "Run " (link(app, run)) " " (badge(status_of(run))) }
            p.quiet { (headline(&run.goal)) }
            div.reason { (text(run.reason.as_deref().unwrap_or(why))) }
            p { "Spent so far: " (against(run.spend, run.budget)) "." }
            @if let Some(command) = raise_pool(run) {
                p { "See " a href=(app.path(&["spend"])) { "the pools" } ". To raise this one: " code { (plain(&command)) } }
            }
            @if let Some(branch) = branch_of(run) { p { "What has passed: " (branch) "." } }
            (form(app, run, "resume", html! {
                @let offers = more_room(run);
                div.buttons {
                    @for (limit, total) in &offers { (field(run, limit, Some(total))) }
                    button.primary { @if offers.is_empty() { "Resume" } @else { "Raise and resume" } }
                }
            }))
        }
    }
}

/// The input for one limit. With an `offer` it is for raising that limit, and takes no lower value.
fn field(run: &RunView, limit: &str, offer: Option<&str>) -> Markup {
    let budget = run.budget;
    let (unit, now) = match limit {
        "budget" => ("dollars", budget.usd().map(|usd| usd.to_decimal())),
        "tokens" => (limit, budget.tokens().map(|tokens| tokens.to_string())),
        _ => (limit, budget.time().map(|time| (time.as_secs_f64() / 60.0).to_string())),
    };
    let (now, least) = (now.as_deref(), offer.and(now.as_deref()).unwrap_or("0"));
    html! {
        label {
            "New total in " (unit)
            input name=(limit) value=[offer] type="number" step="any" min=(least)
                required[offer.is_some()] placeholder=(now.unwrap_or("no limit"));
        }
    }
}

/// What can be done with any run that is not over.
pub(super) fn controls(app: &App, run: &RunView) -> Markup {
    html! {
        details {
            summary { "Change the limits" }
            (form(app, run, "limits", html! {
                div.buttons {
                    @for limit in ["budget", "tokens", "minutes"] { (field(run, limit, None)) }
                    button { "Set" }
                }
            }))
        }
        (form(app, run, "cancel", confirmed(
            "Cancel the run",
            "A run that is cancelled cannot be resumed. Calls in flight are charged in full.",
            html! { button.danger { "Cancel it for good" } },
        )))
    }
}
