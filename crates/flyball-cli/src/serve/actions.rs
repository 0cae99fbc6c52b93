//! What the forms do. Each calls what its command calls, and then sends the browser to a page.

use std::str::FromStr;

use axum::Form;
use axum::extract::Path;
use axum::response::{Redirect, Response};
use flyball::engine::Decision;
use flyball::runtime::{Error, ErrorKind, NewLimits, Proof, RunStatus};
use flyball::workbench::Name;
use serde::Deserialize;

use super::app::{App, State};
use crate::args::Limits;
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

async fn on_run(
    app: &App,
    run: &str,
    act: impl AsyncFnOnce(Name) -> Result<(), Error>,
) -> Response {
    let acted = async { act(run.parse()?).await };
    app.respond(acted.await.map(|()| Redirect::to(&app.path(&["runs", run]))))
}

pub(super) async fn answer(app: State, run: Path<String>, Form(form): Form<Answer>) -> Response {
    let decision = match form.decision {
        Choice::Approve => Decision::Approve,
        Choice::Retry => Decision::Retry(form.note.replace("\r\n", "\n")),
        Choice::GiveUp => Decision::GiveUp,
    };
    on_run(&app, &run, async |run| {
        app.project.answer(&run, Some(&form.question), &decision).await?;
        if app.project.view(&run).await?.status != RunStatus::Waiting {
            return Ok(());
        }
        let resumed = app.drivers.resume(&app.project, run.clone(), NewLimits::new()).await;
        // The run's own driver may have been slow to go, and have taken the answer after all.
        let has_gone_on = app.project.view(&run).await?.status != RunStatus::Waiting;
        resumed.or_else(|error| if has_gone_on { Ok(()) } else { Err(error) })
    })
    .await
}

pub(super) async fn resume(app: State, run: Path<String>, Form(form): Form<Totals>) -> Response {
    on_run(&app, &run, async |run| {
        if app.project.view(&run).await?.status.is_final() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("run `{run}` is over, and cannot go on"),
            ));
        }
        app.drivers.resume(&app.project, run, form.checked()?).await
    })
    .await
}

pub(super) async fn limit(app: State, run: Path<String>, Form(form): Form<Totals>) -> Response {
    on_run(&app, &run, async |run| app.project.set_limits(&run, form.checked()?).await).await
}

pub(super) async fn cancel(app: State, run: Path<String>) -> Response {
    on_run(&app, &run, async |run| app.project.cancel(&run).await.map(drop)).await
}

pub(super) async fn decide(app: State, Path(id): Path<i64>, Form(form): Form<Ruling>) -> Response {
    let why = Some(form.why.trim()).filter(|why| !why.is_empty());
    let decided = of_user(&app.project).and_then(|proposals| match form.action {
        Action::Approve => proposals.approve(id, why),
        Action::Reject => proposals.reject(id, why),
        Action::Apply => proposals.apply(id, Proof::Required, why),
        Action::Force => proposals.apply(id, Proof::Waived, why),
        Action::Rollback => proposals.roll_back(id, why),
    });
    app.respond(decided.map(|_| Redirect::to(&app.path(&["proposals", &id.to_string()]))))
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
