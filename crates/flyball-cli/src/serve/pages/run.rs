//! A run's page.

use axum::extract::{Path, Query};
use axum::response::Response;
use flyball::contracts::Spend;
use flyball::engine::Event;
use flyball::runtime::{ChildStatus, Error, RunView};
use flyball::workbench::Confined;
use maud::{Markup, html};

use super::forms::{awaits_resume, controls, needs, revise_base, revise_child};
use super::parts::{
    Fold, Paging, badge, duration, findings, findings_by_child, notes, output, text,
};
use super::timeline::Timeline;
use super::{Updates, diff, page, plot, run_id};
use crate::report::counted;
use crate::report::{against, base_of, branch_of, remarks_on};
use crate::serve::app::{App, State};
use crate::show::children_done;
use crate::spending::Spending;
use crate::terminal::{headline, plain};

const MAX_SHARES: usize = 8;
const MAX_CHILDREN_WITH_FINDINGS: usize = 10;
const LATEST_FINDINGS: usize = 5;
/// Each takes a call of git.
const MAX_CHILDREN_IN_DIFF: usize = 20;

pub(in crate::serve) async fn run(app: State, id: Path<String>, paging: Query<Paging>) -> Response {
    app.respond(render(&app, &id, *paging).await)
}

async fn render(app: &App, id: &str, paging: Paging) -> Result<Markup, Error> {
    let id = run_id(id)?;
    let (run, events) = (&app.project.view(&id).await?, app.project.history(&id).await?);
    let (timeline, spending) = (Timeline::of(&events, run), Spending::of(&events));
    let shown: Vec<_> = run.children.iter().take(MAX_CHILDREN_IN_DIFF).map(|it| &*it.id).collect();
    let patches = app.project.child_diffs(&id, &shown).await?;
    let content = html! {
        section #heading { (heading(run, timeline.end)) }
        section #needs { (needs(app, run)) }
        section #controls.controls { @if !run.status.is_final() { (controls(app, run)) } (revise_base(app, run)) }
        section #timeline { h2 { "Timeline" } (timeline.render(app, run, paging)) }
        section #spend {
            h2 { "Spend" }
            (plot::render(&timeline, run))
            div.columns {
                (shares("By child", &spending.by_child))
                (shares("By node", &spending.by_node))
                (shares("By model", &spending.by_model))
            }
        }
        section #plan { (plan(run)) }
        section #findings { (all_findings(app, run, &events)) }
        section #checks {
            h2 { "Checks" }
            (checks(run))
            @if run.confined != Confined::NotNeeded { p.quiet { "Confined: " (run.confined.to_string()) "." } }
        }
        section #diff {
            h2 { "Diff" }
            @if run.commit.is_some() {
                p { a href=(app.path(&["runs", &run.id, "diff"])) { "The merged result, as text" } }
            }
            @for (child, patch) in run.children.iter().zip(patches) {
                h3 {
                    a href=(app.path(&["runs", &run.id, "children", &child.id])) { (plain(&child.id)) } " " (badge(child.status))
                    @if !child.is_on_branch { " " span.quiet { "not merged" } }
                }
                @if let Some(words) = &child.worker_output { blockquote { (text(words)) } }
                (diff::of_child(app, &id, &child.id, patch))
                (revise_child(app, run, child))
            }
            @if let Some(more @ 1..) = run.children.len().checked_sub(MAX_CHILDREN_IN_DIFF) {
                p.quiet { (counted(more, "more child has its diff on its own page.", "more children have their diffs on their own pages.")) }
            }
        }
    };
    let updates = if run.status.is_final() { Updates::Never } else { Updates::Live };
    Ok(page(app, &format!("{}: {}", run.id, crate::report::spaced(run.status)), updates, content))
}

fn heading(run: &RunView, seconds: f64) -> Markup {
    let done = children_done(run);
    html! {
        h1 { "Run " (run.id) " " span #status { (badge(run.status)) } }
        div.goal { (text(&run.goal)) }
        @if let Some(reason) = run.reason.as_ref().filter(|_| !awaits_resume(run)) { div.card.bad { (text(reason)) } }
        @for note in &run.notes { div.card.warn { (text(note)) } }
        dl.facts {
            div { dt { "Spent" } dd { (against(run.spend, run.budget)) } }
            div { dt { "Running time" } dd { (duration(seconds)) @if let Some(limit) = run.budget.time() { " of " (duration(limit.as_secs_f64())) } } }
            @if !run.children.is_empty() { div { dt { "Children done" } dd { (done) " of " (run.children.len()) } } }
            div { dt { "Base" } dd { (plain(&base_of(run))) } }
            @if let Some(branch) = branch_of(run) { div { dt { "Branch" } dd { (branch) } } }
            @if let Some(earlier) = &run.revises { div { dt { "Revises" } dd { (plain(earlier)) } } }
            @for url in &run.pull_requests { div { dt { "Pull request" } dd { (plain(url)) } } }
            @if let Some(origin) = &run.forked_from {
                div { dt { "Forked from" } dd { (plain(origin)) ", at " (run.inherited.to_string()) } }
            }
        }
    }
}

fn shares(title: &str, shares: &[(String, Spend)]) -> Markup {
    let (shown, rest) = shares.split_at(shares.len().min(MAX_SHARES));
    let has_tokens = shares.iter().any(|(_, spend)| spend.tokens() > 0);
    let row = |name: &str, spend: Spend| {
        html! {
            tr {
                th scope="row" { (headline(name)) }
                td.number { (spend.without_tokens().to_string()) }
                @if has_tokens { td.number.quiet { (spend.tokens()) } }
            }
        }
    };
    html! {
        @if !shares.is_empty() {
            table {
                thead { tr { th { (title) } th.number { "Cost" } @if has_tokens { th.number { "Tokens" } } } }
                tbody {
                    @for (name, spend) in shown { (row(name, *spend)) }
                    @if !rest.is_empty() {
                        (row(&counted(rest.len(), "other", "others"), rest.iter().map(|(_, it)| *it).sum()))
                    }
                }
            }
        }
    }
}

fn plan(run: &RunView) -> Markup {
    html! {
        @if let Some(plan) = &run.plan { h2 { "Plan" } (text(plan)) }
        @if !run.ballots.is_empty() {
            h2 { "Ballots" }
            ul.rows {
                @for ballot in &run.ballots {
                    li { (badge(ballot.vote())) " " strong { (headline(ballot.name())) } (text(ballot.reasoning())) }
                }
            }
        }
    }
}

fn all_findings(app: &App, run: &RunView, events: &[Event]) -> Markup {
    let (found, mut children) = (findings_by_child(events), Vec::from_iter(&run.children));
    children.retain(|it| !it.findings.is_empty() || !it.notes.is_empty() || it.reason.is_some());
    children.sort_by_key(|child| child.status == ChildStatus::Done);
    html! {
        @if !children.is_empty() { h2 { "Findings" } }
        @for child in children.iter().take(MAX_CHILDREN_WITH_FINDINGS) {
            h3 {
                a href=(app.path(&["runs", &run.id, "children", &child.id])) { (plain(&child.id)) }
                " " (badge(child.status))
            }
            @let all = found.get(&*child.id).map_or(&[][..], Vec::as_slice);
            @let latest = &all[all.len().saturating_sub(LATEST_FINDINGS)..];
            (findings(latest, Fold::All))
            (notes(child, latest))
        }
        @if let Some(more @ 1..) = children.len().checked_sub(MAX_CHILDREN_WITH_FINDINGS) {
            p.quiet { (counted(more, "more child has", "more children have")) " findings, on their own pages." }
        }
    }
}

fn checks(run: &RunView) -> Markup {
    html! {
        ul.rows {
            @for check in &run.checks {
                li {
                    (badge(check.passed.map_or("not run", |passed| if passed { "passes" } else { "fails" })))
                    " " code { (plain(&check.command)) } " " span.quiet { (remarks_on(check)) }
                    @if let Some(failure) = &check.failure { (output(failure)) }
                }
            }
        }
    }
}
