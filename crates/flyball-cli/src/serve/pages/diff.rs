//! A patch, in colour or as it is.

use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use flyball::runtime::Error;
use flyball::workbench::Name;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::text;
use crate::report::counted;
use crate::serve::app::{App, State};
use crate::terminal::plain;

const BINARY: &str = "GIT binary patch";
const MAX_FILES: usize = 50;
const MAX_LINES: usize = 2000;
const MAX_FILE_LINES: usize = 400;
const MAX_LINE_CHARS: usize = 1000;
/// With more files than this, each is folded.
const MAX_OPEN_FILES: usize = 8;

#[derive(Deserialize)]
pub(in crate::serve) struct Of {
    child: Option<String>,
}

pub(in crate::serve) async fn patch(app: State, run: Path<String>, of: Query<Of>) -> Response {
    let patch = async { app.project.diff(&super::run_id(&run)?, of.child.as_deref()).await };
    app.respond(patch.await.map(|patch| ([(CONTENT_TYPE, "text/plain; charset=utf-8")], patch)))
}

/// The patch of a child's latest attempt.
pub(super) fn of_child(
    app: &App,
    run: &Name,
    child: &str,
    patch: Result<Vec<u8>, Error>,
) -> Markup {
    let raw = format!("{}?child={}", app.path(&["runs", run.as_str(), "diff"]), App::escape(child));
    render(patch, &raw)
}

/// `raw` is the address of the whole patch.
fn render(patch: Result<Vec<u8>, Error>, raw: &str) -> Markup {
    let patch = match patch {
        Ok(patch) if patch.is_empty() => return html! { p.quiet { "There are no changes." } },
        Ok(patch) => format!("\n{}", String::from_utf8_lossy(&patch)),
        Err(error) => return text(&error.to_string()),
    };
    let files: Vec<_> = patch.split("\ndiff --git ").skip(1).map(File::of).collect();
    let mut room = MAX_LINES;
    let shown = files.iter().take(MAX_FILES).map(|file| {
        let lines = &file.lines[..file.lines.len().min(room).min(MAX_FILE_LINES)];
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
                        span.(kind(line)) {
                            (plain(&format!("{line:.MAX_LINE_CHARS$}")))
                            @if line.chars().nth(MAX_LINE_CHARS).is_some() { strong { " … (cut short)" } }
                            "\n"
                        }
                    }
                    @if lines.len() < file.lines.len() { span.hunk { "The rest is in the whole patch." } }
                }
            }
        }
    }
}

struct File<'a> {
    name: &'a str,
    /// What its header says of modes and names, and then its hunks.
    lines: Vec<&'a str>,
}

impl<'a> File<'a> {
    fn of(patch: &'a str) -> Self {
        let mut lines = patch.split_terminator('\n').peekable();
        let names = lines.next().unwrap_or_default();
        // Unless the file has moved, the header line holds its name twice.
        let halves = names
            .strip_prefix("a/")
            .and_then(|it| it.split_at_checked(it.len().saturating_sub(3) / 2));
        let name = halves
            .filter(|(old, new)| new.strip_prefix(" b/") == Some(old))
            .map_or(names, |it| it.0);
        let is_content = |line: &&str| line.starts_with("@@") || *line == BINARY;
        let is_noise =
            |line: &&str| ["index ", "--- ", "+++ "].iter().any(|it| line.starts_with(it));
        let header = std::iter::from_fn(|| lines.next_if(|line| !is_content(line)));
        let mut shown: Vec<_> = header.filter(|line| !is_noise(line)).collect();
        match lines.peek() {
            Some(&BINARY) => shown.push("binary content"),
            _ => shown.extend(lines),
        }
        Self { name, lines: shown }
    }

    fn count(&self, mark: char) -> usize {
        self.lines.iter().filter(|line| line.starts_with(mark)).count()
    }
}

fn kind(line: &str) -> &'static str {
    match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        Some(' ') => "same",
        _ => "hunk",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_patch_is_hidden_without_a_word() {
        let patch = format!(
            "diff --git a/x b/README b/x b/README\nold mode 100644\nnew mode 100755\n\
             diff --git a/old b/new\nrename from old\nrename to new\n\
             diff --git a/logo b/logo\nindex 1..2\nGIT binary patch\nliteral 1\nzzz\n\
             diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n-one\n+one\r\n+{}evil()\n",
            " ".repeat(MAX_LINE_CHARS)
        );
        let page = render(Ok(patch.into()), "raw").into_string();
        for shown in [
            "<code>x b/README</code>",
            "new mode 100755",
            "rename from old",
            "binary content",
            r"+one\r",
            "(cut short)",
            r#"+2</span> <span class="removed">−1"#,
        ] {
            assert!(page.contains(shown), "no {shown} in {page}");
        }
    }
}
