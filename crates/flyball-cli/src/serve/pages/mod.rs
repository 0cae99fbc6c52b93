//! The pages. Each child of `main` has an id, by which the script replaces it when it changes.

mod child;
mod comparison;
mod diff;
mod forms;
mod home;
mod messages;
mod parts;
mod plot;
mod proposal;
mod run;
mod spend;
mod timeline;

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
pub(super) use child::child;
pub(super) use comparison::comparisons;
pub(super) use diff::patch;
use flyball::runtime::{Error, ErrorKind};
use flyball::workbench::Name;
pub(super) use home::{home, runs};
use maud::{DOCTYPE, Markup, html};
pub(super) use messages::messages;
pub(super) use proposal::{proposal, proposals};
pub(super) use run::run;
pub(super) use spend::spend;

use super::app::{App, State};
use crate::terminal::plain;

#[derive(Clone, Copy, PartialEq)]
enum Updates {
    Live,
    Never,
}

fn page(app: &App, title: &str, updates: Updates, content: Markup) -> Markup {
    let root = app.project.repository().root();
    let project = root.file_name().unwrap_or_default().to_string_lossy();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (plain(title)) " · Flyball" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href=(app.path(&["style.css"]));
                script type="module" src=(app.path(&["live.js"])) {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header.top {
                    span.brand { "Flyball " span.quiet { (plain(&project)) } }
                    nav aria-label="Pages" {
                        a href=(app.path(&[])) { "Needs you" }
                        a href=(app.path(&["runs"])) { "Runs" }
                        a href=(app.path(&["spend"])) { "Spend" }
                        a href=(app.path(&["comparisons"])) { "Comparisons" }
                        a href=(app.path(&["proposals"])) { "Proposals" }
                        a href=(app.path(&["messages"])) { "Messages" }
                    }
                }
                p #offline role="status" hidden {
                    "This page is no longer updated. Is " code { "flyball serve" } " still running?"
                }
                p #held role="status" hidden { "There is news. It shows once you move the pointer away." }
                main #content data-live[updates == Updates::Live] { (content) }
            }
        }
    }
}

impl App {
    /// An error becomes a page too.
    pub(super) fn respond(&self, result: Result<impl IntoResponse, Error>) -> Response {
        let error = match result {
            Ok(response) => return response.into_response(),
            Err(error) => error,
        };
        let status = match error.kind() {
            ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Busy => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, error_page(self, &error)).into_response()
    }
}

fn error_page(app: &App, error: &Error) -> Markup {
    let content = html! {
        section #error.card.bad {
            h1 { "That did not work" }
            (parts::text(&error.to_string()))
            p { "Go back to try again, or see " a href=(app.path(&[])) { "what needs you" } " now." }
        }
    };
    page(app, "That did not work", Updates::Never, content)
}

pub(super) async fn missing(app: State) -> Response {
    app.respond(Err::<(), _>(no_such_page()))
}

fn no_such_page() -> Error {
    Error::new(ErrorKind::NotFound, "There is no such page.")
}

/// A run's id from an address.
fn run_id(text: &str) -> Result<Name, Error> {
    text.parse().map_err(|_| no_such_page())
}

/// Makes a page of each refusal by the framework, which would be a bare line with no way back.
pub(super) async fn explain(app: State, method: Method, response: Response) -> Response {
    let is_page = response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    match response.status() {
        status if is_page || !status.is_client_error() => response,
        StatusCode::BAD_REQUEST if method == Method::GET => missing(app).await,
        status => {
            let error = Error::new(
                ErrorKind::InvalidInput,
                "This request is not one that the page sends, so nothing was done.",
            );
            (status, error_page(&app, &error)).into_response()
        }
    }
}
