//! One child of a run.

use axum::extract::Path;
use axum::response::Response;
use flyball::engine::Event;
use flyball::runtime::Error;
use maud::{Markup, html};

use super::forms::{question, revise_child};
use super::parts::{Fold, badge, findings, findings_by_child, notes, output, text};
use super::{Updates, diff, page, run_id};
use crate::log::describe;
use crate::report::{local_time, workers_of};
use crate::serve::app::{App, State};
use crate::terminal::plain;

pub(in crate::serve) async fn child(
    app: State,
    Path((run, child)): Path<(String, String)>,
) -> Response {
    app.respond(render(&app, &run, &child).await)
}

async fn render(app: &App, run: &str, id: &str) -> Result<Markup, Error> {
    let name = run_id(run)?;
    let run = &app.project.view(&name).await?;
    let child = run.child(id)?;
    let patch = diff::of_child(app, &name, id, app.project.diff(&name, Some(id)).await);
    let mut events = app.project.history(&name).await?;
    events.retain(|event| event.child() == Some(id));
    let found = findings_by_child(&events).remove(id).unwrap_or_default();
    let content = html! {
        section #heading {
            h1 { a href=(app.path(&["runs", &run.id])) { "Run " (run.id) } " / " (plain(id)) " " (badge(child.status)) }
            div.goal { (text(&child.goal)) }
            dl.facts {
                div { dt { "Spent" } dd { (child.spend.to_string()) } }
                div { dt { "Attempts" } dd { (child.attempts) } }
                @if let Some(workers) = workers_of(child) { div { dt { "Workers" } dd { (plain(&workers)) } } }
                @if let Some(step) = &child.step { div { dt { "At step" } dd { (plain(step)) } } }
            }
        }
        section #needs {
            @for open in run.questions.iter().filter(|it| it.child.as_deref() == Some(id)) { (question(app, run, open)) }
        }
        section #findings {
            @if !found.is_empty() || !child.notes.is_empty() || child.reason.is_some() { h2 { "Findings" } }
            (findings(&found, Fold::All))
            (notes(child, &found))
        }
        section #log { @if !events.is_empty() { h2 { "What happened" } (log(&events)) } }
        section #diff {
            h2 { "Diff of its latest attempt" }
            @if let Some(words) = &child.worker_output { blockquote { (text(words)) } }
            (patch)
            (revise_child(app, run, child))
        }
    };
    let updates = if run.status.is_final() { Updates::Never } else { Updates::Live };
    Ok(page(app, &format!("{} / {id}", run.id), updates, content))
}

fn log(events: &[Event]) -> Markup {
    html! {
        ol.log {
            @for (at, words) in events.iter().filter_map(|event| Some((event.at(), describe(event.kind())?))) {
                @let (first, rest) = words.split_once('\n').unwrap_or((&words, ""));
                li {
                    time.quiet title=(local_time(at, "%F")) { (local_time(at, "%T")) }
                    div { (plain(first)) @if !rest.trim().is_empty() { (output(rest)) } }
                }
            }
        }
    }
}
