//! A patch, in colour or as it is.

use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use flyball::runtime::Error;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{counted, text};
use crate::serve::State;
use crate::terminal::plain;

const MAX_FILES: usize = 50;
const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 1000;
/// With more files than this, each is folded.
const MAX_OPEN_FILES: usize = 8;

#[derive(Deserialize)]
pub(in crate::serve) struct Of {
    child: Option<String>,
}

pub(in crate::serve) async fn patch(app: State, run: Path<String>, of: Query<Of>) -> Response {
    let patch = async { app.project.diff(&run.parse()?, of.child.as_deref()).await };
    app.respond(patch.await.map(|patch| ([(CONTENT_TYPE, "text/plain; charset=utf-8")], patch)))
}

/// `raw` is the address of the whole patch.
pub(super) fn render(patch: Result<Vec<u8>, Error>, raw: &str) -> Markup {
    let patch = match patch {
        Ok(patch) if patch.is_empty() => return html! { p.quiet { "There are no changes." } },
        Ok(patch) => format!("\n{}", String::from_utf8_lossy(&patch)),
        Err(error) => return text(&error.to_string()),
    };
    let files: Vec<_> = patch.split("\ndiff --git ").skip(1).map(File::of).collect();
    let mut room = MAX_LINES;
    let shown = files.iter().take(MAX_FILES).map(|file| {
        let lines = &file.lines[..file.lines.len().min(room)];
        room -= lines.len();
        (file, lines)
    });
    html! {
        p {
            (counted(files.len(), "file", "files"))
            @if files.len() > MAX_FILES { ", of which the first " (MAX_FILES) " are shown" }
            ". " a href=(raw) { "The whole patch, as text" }
        }
        @for (file, lines) in shown {
            details.file open[files.len() <= MAX_OPEN_FILES] {
                summary {
                    code { (plain(file.name)) } " "
                    span.added { "+" (file.count('+')) } " " span.removed { "−" (file.count('-')) }
                }
                pre.diff tabindex="0" {
                    @for line in lines {
                        span.(kind(line)) { (plain(&format!("{line:.MAX_LINE_CHARS$}"))) "\n" }
                    }
                    @if file.lines.is_empty() { span.hunk { "No lines of text are changed." } }
                    @if lines.len() < file.lines.len() { span.hunk { "The rest is in the whole patch." } }
                }
            }
        }
    }
}

struct File<'a> {
    name: &'a str,
    /// From its first hunk on.
    lines: Vec<&'a str>,
}

impl<'a> File<'a> {
    fn of(patch: &'a str) -> Self {
        let names = patch.lines().next().unwrap_or_default();
        let name = names.rsplit_once(" b/").map_or(names, |(_, new)| new);
        Self { name, lines: patch.lines().skip_while(|line| !line.starts_with("@@")).collect() }
    }

    fn count(&self, mark: char) -> usize {
        self.lines.iter().filter(|line| line.starts_with(mark)).count()
    }
}

fn kind(line: &str) -> &'static str {
    match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        Some('@') => "hunk",
        _ => "same",
    }
}
