//! What the forms do. Each calls what its command calls, and then sends the browser to a page.
//!
//! Each names what it was meant for, so one that is sent twice is done once, and succeeds both times.

use std::str::FromStr;

use axum::Form;
use axum::extract::{Path, Query};
use axum::response::{Redirect, Response};
use flyball::contracts::{Fingerprint, ProposalStatus};
use flyball::engine::{Decision, Event, EventKind};
use flyball::runtime::{Error, ErrorKind, NewLimits, Proof, RunStatus, RunView};
use flyball::workbench::{Name, Revision};
use serde::Deserialize;

use super::app::{App, State};
use crate::args::Limits;
use crate::drive::revision_stem;
use crate::proposals::of_user;

#[derive(Deserialize)]
pub(super) struct Answer {
    question: String,
    decision: Choice,
    #[serde(default)]
    note: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Approve,
    Retry,
    GiveUp,
}

/// A field that is left empty leaves its limit alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Totals {
    budget: String,
    tokens: String,
    minutes: String,
}

impl Totals {
    fn checked(&self) -> Result<NewLimits, Error> {
        let limits = Limits {
            budget: number("dollars", &self.budget)?,
            tokens: number("tokens", &self.tokens)?,
            minutes: number("minutes", &self.minutes)?,
        };
        limits.checked()
    }
}

#[derive(Deserialize)]
pub(super) struct Ruling {
    action: Action,
    #[serde(default)]
    why: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Approve,
    Reject,
    Apply,
    Force,
    Rollback,
}

/// The run that a form was shown for.
#[derive(Deserialize)]
pub(super) struct Shown {
    created: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Revising {
    action: Change,
    /// A child, or the branch to move onto.
    subject: String,
    #[serde(default)]
    note: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Drop,
    Redo,
    Onto,
}

/// `act` returns the run whose page is to be shown next.
async fn on_run(
    app: &App,
    (run, shown): (&str, &Shown),
    act: impl AsyncFnOnce(Name, RunView) -> Result<Name, Error>,
) -> Response {
    let acted = async {
        // The two requests of a double click would otherwise both find the thing undone.
        let (_turn, id) = (app.acting.lock().await, run.parse()?);
        let view = app.project.view(&id).await?;
        if shown.created.is_some_and(|created| created != view.created.as_millis()) {
            let why = format!(
                "the run `{id}` that you saw was deleted, and another has its id; nothing was done"
            );
            return Err(Error::new(ErrorKind::NotFound, why));
        }
        act(id, view).await
    };
    app.respond(acted.await.map(|run| Redirect::to(&app.path(&["runs", run.as_str()]))))
}

pub(super) async fn answer(
    app: State,
    run: Path<String>,
    shown: Query<Shown>,
    Form(form): Form<Answer>,
) -> Response {
    let decision = match form.decision {
        Choice::Approve => Decision::Approve,
        Choice::Retry => Decision::Retry(typed(&form.note)),
        Choice::GiveUp => Decision::GiveUp,
    };
    on_run(&app, (&run, &shown), async |run, _| {
        if let Err(error) = app.project.answer(&run, Some(&form.question), &decision).await {
            let is_this = |event: &Event| match event.kind() {
                EventKind::Answered { question, answer, .. } => {
                    *question == form.question
                        && answer.parse().is_ok_and(|it: Decision| it == decision)
                }
                _ => false,
            };
            app.project.history(&run).await?.into_iter().find(is_this).ok_or(error)?;
        }
        let is_due = async || {
            app.project.view(&run).await.map(|it| it.status == RunStatus::Waiting && it.is_ready)
        };
        if is_due().await? {
            let resumed = app.drivers.resume(&app.project, run.clone(), NewLimits::new()).await;
            // The run's own driver may have been slow to go, and have taken the answer after all.
            if is_due().await? {
                resumed?;
            }
        }
        Ok(run)
    })
    .await
}

pub(super) async fn resume(
    app: State,
    run: Path<String>,
    shown: Query<Shown>,
    Form(form): Form<Totals>,
) -> Response {
    on_run(&app, (&run, &shown), async |run, view| {
        let limits = form.checked()?;
        let has_limits = limits.apply(view.budget) == view.budget;
        match view.status {
            RunStatus::Running | RunStatus::Done | RunStatus::Failed if has_limits => {}
            status if status.is_final() => {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("run `{run}` is over, and cannot go on"),
                ));
            }
            _ if shown.created.is_some() && limits.apply(view.budget).usd() < view.budget.usd() => {
                let why =
                    "the budget has been raised further since you saw it, so nothing was done";
                return Err(Error::new(ErrorKind::Busy, why));
            }
            _ => app.drivers.resume(&app.project, run.clone(), limits).await?,
        }
        Ok(run)
    })
    .await
}

pub(super) async fn limit(
    app: State,
    run: Path<String>,
    shown: Query<Shown>,
    Form(form): Form<Totals>,
) -> Response {
    on_run(&app, (&run, &shown), async |run, _| {
        app.project.set_limits(&run, form.checked()?).await.map(|()| run)
    })
    .await
}

pub(super) async fn cancel(app: State, run: Path<String>, shown: Query<Shown>) -> Response {
    on_run(&app, (&run, &shown), async |run, _| app.project.cancel(&run).await.map(|_| run)).await
}

pub(super) async fn revise(
    app: State,
    run: Path<String>,
    shown: Query<Shown>,
    Form(form): Form<Revising>,
) -> Response {
    let (subject, note) = (&form.subject, typed(&form.note));
    let revision = match form.action {
        Change::Drop => Revision::new().with_dropped(subject),
        Change::Redo => Revision::new().with_redone(subject, &note),
        Change::Onto => Revision::new().with_base(subject),
    };
    on_run(&app, (&run, &shown), async |run, view| {
        // The new run's id follows from the request, so the same request again finds that run.
        let request =
            Fingerprint::of(format!("{:?}", (&run, view.created, &form.action, subject, &note)));
        let id: Name = format!("{}-{:.6}", revision_stem(&view), request.to_string()).parse()?;
        if app.project.view(&id).await.is_err() {
            app.project.enqueue_revision(&run, &id, &revision, NewLimits::new()).await?;
            app.drivers.resume(&app.project, id.clone(), NewLimits::new()).await?;
        }
        Ok(id)
    })
    .await
}

pub(super) async fn decide(app: State, Path(id): Path<i64>, Form(form): Form<Ruling>) -> Response {
    let why = typed(&form.why);
    let why = Some(why.trim()).filter(|why| !why.is_empty());
    let wanted = match form.action {
        Action::Approve => ProposalStatus::Approved,
        Action::Reject => ProposalStatus::Rejected,
        Action::Apply | Action::Force => ProposalStatus::Applied,
        Action::Rollback => ProposalStatus::RolledBack,
    };
    let decided =
        of_user(&app.project).and_then(|proposals| match (proposals.view(id)?, form.action) {
            (view, _) if view.entry.proposal.status == wanted => Ok(view),
            (_, Action::Approve) => proposals.approve(id, why),
            (_, Action::Reject) => proposals.reject(id, why),
            (_, Action::Apply) => proposals.apply(id, Proof::Required, why),
            (_, Action::Force) => proposals.apply(id, Proof::Waived, why),
            (_, Action::Rollback) => proposals.roll_back(id, why),
        });
    app.respond(decided.map(|_| Redirect::to(&app.path(&["proposals", &id.to_string()]))))
}

/// A browser sends each line break as two characters.
fn typed(text: &str) -> String {
    text.replace("\r\n", "\n")
}

pub(super) async fn dismiss(app: State, id: Path<String>) -> Response {
    let dismissed = app.project.inbox().and_then(|inbox| Ok(inbox.dismiss(&id)?));
    app.respond(dismissed.map(|_| Redirect::to(&app.path(&[]))))
}

fn number<T: FromStr<Err: std::fmt::Display>>(field: &str, text: &str) -> Result<Option<T>, Error> {
    let number = Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
    number.map_err(|error| {
        Error::new(ErrorKind::InvalidInput, format!("the total in {field} cannot be used: {error}"))
    })
}
