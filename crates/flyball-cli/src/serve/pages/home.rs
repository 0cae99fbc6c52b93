//! What needs the user, and the list of runs.

use axum::extract::Query;
use axum::response::Response;
use flyball::coworker::Message;
use flyball::runtime::{Error, ListedRun, RunStatus};
use maud::{Markup, html};

use super::forms::{awaits_resume, needs};
use super::parts::{Paging, badge, counted, moment, text};
use super::{Updates, page, proposal};
use crate::coworker::{body, is_open};
use crate::proposals::{of_user, query};
use crate::report::special_status;
use crate::serve::app::{App, State};
use crate::terminal::{headline, plain};

/// Each of these is read whole for every update of the page.
const MAX_OPEN_RUNS: usize = 20;
const MAX_PROPOSALS: u32 = 20;
const RECENT_RUNS: usize = 10;

pub(in crate::serve) async fn home(app: State) -> Response {
    app.respond(render(&app).await)
}

async fn render(app: &App) -> Result<Markup, Error> {
    let runs = newest_first(app).await?;
    let (mut open, mut faults) =
        (Vec::from_iter(runs.iter().filter(|run| !run.status.is_final())), Vec::new());
    open.sort_by_key(|run| run.status == RunStatus::Running);
    let mut stopped = Vec::new();
    for run in open.iter().take(MAX_OPEN_RUNS) {
        let view = async { app.project.view(&run.id.parse()?).await };
        stopped.extend(or_note(view.await.map(Some), &mut faults));
    }
    stopped.retain(|run| awaits_resume(run) || !run.questions.is_empty());
    let unseen =
        open.iter().skip(MAX_OPEN_RUNS).filter(|run| run.status != RunStatus::Running).count();

    let proposals =
        of_user(&app.project).and_then(|it| it.list(&query(false, MAX_PROPOSALS, None)));
    let proposals = or_note(proposals, &mut faults);
    let mut messages = or_note(app.project.inbox().and_then(|it| Ok(it.messages()?)), &mut faults);
    messages.retain(is_open);

    let of_runs = stopped.iter().map(|run| run.questions.len() + usize::from(awaits_resume(run)));
    let heading =
        match of_runs.sum::<usize>() + unseen + proposals.len() + messages.len() + faults.len() {
            0 => "Nothing needs you".to_owned(),
            count => counted(count, "thing needs you", "things need you"),
        };
    let content = html! {
        section #heading {
            h1 { (heading) }
            @for fault in &faults { div.card.bad { (text(&fault.to_string())) } }
        }
        @for run in &stopped { section id={ "needs-" (run.id) } { (needs(app, run)) } }
        section #unseen {
            @if unseen > 0 {
                p { a href=(app.path(&["runs"])) { (counted(unseen, "older run has", "older runs have")) " stopped too." } }
            }
        }
        section #proposals {
            @if !proposals.is_empty() { h2 { "Proposals to decide on" } (proposal::table(app, &proposals)) }
            @if proposals.len() == MAX_PROPOSALS as usize { p { a href=(app.path(&["proposals"])) { "All proposals" } } }
        }
        section #messages {
            @if !messages.is_empty() { h2 { "From the co-worker" } }
            @for it in &messages { (message(app, it)) }
        }
        section #runs {
            h2 { "Latest runs" }
            (table(app, &runs[..runs.len().min(RECENT_RUNS)]))
            @if runs.len() > RECENT_RUNS { p { a href=(app.path(&["runs"])) { "All " (runs.len()) " runs" } } }
        }
    };
    Ok(page(app, &heading, Updates::Live, content))
}

/// One store that cannot be read must not hide the rest.
fn or_note<T: Default>(result: Result<T, Error>, faults: &mut Vec<Error>) -> T {
    result.map_err(|error| faults.push(error)).unwrap_or_default()
}

async fn newest_first(app: &App) -> Result<Vec<ListedRun>, Error> {
    Ok(app.project.list().await?.into_iter().rev().collect())
}

pub(in crate::serve) async fn runs(app: State, paging: Query<Paging>) -> Response {
    app.respond(newest_first(&app).await.map(|runs| {
        let (shown, links) = paging.of(&runs, "runs");
        let content = html! { section #runs { h1 { "Runs" } (table(&app, shown)) (links) } };
        page(&app, "Runs", Updates::Live, content)
    }))
}

fn table(app: &App, runs: &[ListedRun]) -> Markup {
    html! {
        @if runs.is_empty() {
            p.quiet { "There are none yet. " code { "flyball run" } " starts one." }
        } @else {
            table {
                thead { tr { th { "Run" } th { "Status" } th { "Started" } th.number { "Spent" } } }
                tbody {
                    @for run in runs {
                        tr {
                            th scope="row" { a href=(app.path(&["runs", &run.id])) { (plain(&run.id)) } }
                            td { (badge(special_status(run.is_new_fork, run.is_queued).unwrap_or(run.status.to_string()))) }
                            td { @if let Some(at) = run.created { (moment(at)) } }
                            td.number { @if let Some(spend) = run.spend { (spend.without_tokens().to_string()) } }
                        }
                    }
                }
            }
        }
    }
}

fn message(app: &App, message: &Message) -> Markup {
    html! {
        article.card.message {
            h3 { (headline(&message.draft.title)) }
            (text(body(message)))
            p.quiet {
                (moment(message.created_at)) " · From "
                @for (index, source) in message.draft.sources.iter().enumerate() {
                    @if index > 0 { ", " }
                    @let name = headline(&source.to_string());
                    @match source.kind() {
                        "run" | "cost" => a href=(app.path(&["runs", source.id()])) { (name) },
                        "proposal" => a href=(app.path(&["proposals", source.id()])) { (name) },
                        _ => (name),
                    }
                }
                @if let Some(reason) = &message.reason { " · " (headline(reason)) }
            }
            form method="post" action=(app.path(&["messages", &message.id, "dismiss"])) { button { "Dismiss" } }
        }
    }
}
