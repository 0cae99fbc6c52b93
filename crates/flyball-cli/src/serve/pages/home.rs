//! What needs the user, and the list of runs.

use axum::extract::Query;
use axum::response::Response;
use flyball::contracts::ProposalStatus;
use flyball::coworker::Message;
use flyball::runtime::{Error, ListedRun, RunStatus};
use maud::{Markup, html};

use super::forms::{awaits_resume, needs};
use super::messages::message;
use super::parts::{Paging, badge, moment, text};
use super::{Updates, page, proposal};
use crate::proposals::{of_user, query};
use crate::report::counted;
use crate::report::special_status;
use crate::serve::app::{App, State};
use crate::show::children_done;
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
    let undecided = of_user(&app.project).and_then(|it| {
        Ok(it.count(ProposalStatus::PendingReview)? + it.count(ProposalStatus::Approved)?)
    });
    let undecided = undecided.unwrap_or_default() as usize;
    let messages = or_note(app.project.open_messages().await, &mut faults);
    let to_review = or_note(app.project.to_review().await, &mut faults);

    // A message about runs and proposals tells of what is counted already.
    let is_news =
        |it: &&Message| it.draft.sources.iter().any(|it| !["run", "proposal"].contains(&it.kind()));
    let of_runs = stopped.iter().map(|run| run.questions.len() + usize::from(awaits_resume(run)));
    let others = unseen
        + to_review.len()
        + undecided
        + messages.iter().filter(is_news).count()
        + faults.len();
    let heading = match of_runs.sum::<usize>() + others {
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
        section #review {
            @if !to_review.is_empty() { h2 { "To review" } }
            ul.rows {
                @for run in &to_review {
                    li {
                        a href=(app.path(&["runs", &run.id])) { (run.id) } " " (badge(run.status)) " "
                        (children_done(run)) " of " (run.children.len()) " passed · " span.quiet { (headline(&run.goal)) }
                    }
                }
            }
        }
        section #messages {
            @if !messages.is_empty() { h2 { "From the co-worker" } }
            @for it in &messages { (message(app, it)) }
        }
        section #proposals {
            @if !proposals.is_empty() { h2 { "Proposals to decide on" } (proposal::table(app, &proposals)) }
            @if undecided > proposals.len() { p { a href=(app.path(&["proposals"])) { "All " (undecided) " of them" } } }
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
