//! The pages. Each child of `main` has an id, by which the script replaces it when it changes.

mod child;
mod diff;
mod forms;
mod home;
mod parts;
mod plot;
mod proposal;
mod run;
mod spend;
mod timeline;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
pub(super) use child::child;
pub(super) use diff::patch;
use flyball::runtime::{Error, ErrorKind};
pub(super) use home::{home, runs};
use maud::{DOCTYPE, Markup, html};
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
                        a href=(app.path(&["proposals"])) { "Proposals" }
                    }
                }
                p #offline role="status" hidden {
                    "This page is no longer updated. Is " code { "flyball serve" } " still running?"
                }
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
            p.text { (plain(&error.to_string())) }
            p { "Go back to try again, or see " a href=(app.path(&[])) { "what needs you" } " now." }
        }
    };
    page(app, "That did not work", Updates::Never, content)
}

pub(super) async fn missing(app: State) -> (StatusCode, Markup) {
    let content = html! { h1 { "There is no such page" } };
    (StatusCode::NOT_FOUND, page(&app, "No such page", Updates::Never, content))
}
