//! The co-worker's messages.

use axum::extract::Query;
use axum::response::Response;
use flyball::coworker::{Message, MessageStatus, Source};
use maud::{Markup, html};

use super::parts::{Paging, badge, confirmed, moment, prose, text};
use super::{Updates, page};
use crate::coworker::body;
use crate::serve::app::{App, State};
use crate::terminal::headline;

pub(in crate::serve) async fn messages(app: State, paging: Query<Paging>) -> Response {
    let all = app.project.inbox().and_then(|inbox| Ok(inbox.messages()?));
    app.respond(all.map(|all| {
        let (shown, links) = paging.of(&all, "messages");
        let content = html! {
            section #messages {
                h1 { "Messages" }
                @if all.is_empty() { p.quiet { "There are none. " code { "flyball coworker review" } " looks for news." } }
                @for it in shown { (message(&app, it)) }
                (links)
            }
        };
        page(&app, "Messages", Updates::Live, content)
    }))
}

pub(super) fn message(app: &App, message: &Message) -> Markup {
    let is_open = matches!(message.status, MessageStatus::Pending | MessageStatus::Delivered);
    html! {
        article.card.message {
            h3 { (prose(&headline(&message.draft.title))) @if !is_open { " " (badge(message.status)) } }
            (text(body(message)))
            p.quiet {
                (moment(message.created_at)) " · From "
                @for (index, it) in message.draft.sources.iter().enumerate() { @if index > 0 { ", " } (source(app, it)) }
                @if let Some(reason) = &message.reason { " · " (headline(reason)) }
            }
            @if is_open {
                form method="post" action=(app.path(&["messages", &message.id, "dismiss"])) {
                    (confirmed("Dismiss", "You will not be told of this again. It stays under Messages.", html! {
                        button.danger { "Dismiss it" }
                    }))
                }
            }
        }
    }
}

fn source(app: &App, source: &Source) -> Markup {
    let name = headline(&source.to_string());
    html! {
        @match (source.kind(), source.id()) {
            ("run", "*") | ("check", _) => a href=(app.path(&["runs"])) { "the latest runs" },
            ("proposal", "*") => a href=(app.path(&["proposals"])) { "the proposals" },
            ("run" | "cost", id) => a href=(app.path(&["runs", id])) { (name) },
            ("proposal", id) => a href=(app.path(&["proposals", id])) { (name) },
            ("source" | "command", _) => "one of your source commands",
            _ => (name),
        }
    }
}
