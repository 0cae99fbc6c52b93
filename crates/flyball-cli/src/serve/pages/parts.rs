//! Small pieces that several pages have.

use std::collections::HashMap;
use std::fmt::Display;

use flyball::contracts::{Finding, Timestamp};
use flyball::engine::{Event, EventKind};
use flyball::runtime::ChildView;
use maud::{Markup, html};

use crate::report::{local_time, spaced};
use crate::terminal::{headline, plain};

pub(super) fn badge(status: impl Display) -> Markup {
    let words = spaced(status);
    let tone = match words.as_str() {
        "done" | "passes" | "better" | "applied" | "approve" | "pass" => "good",
        "failed" | "fails" | "error" | "critical" | "worse" | "unreadable" | "reject" => "bad",
        "waiting" | "out of budget" | "interrupted" | "pending review" | "warn" => "warn",
        "running" | "approved" => "busy",
        _ => "plain",
    };
    html! { span.badge.(tone) { (words) } }
}

/// Text from a user, a model or a tool. Maud escapes its markup, and this its control characters.
pub(super) fn text(text: &str) -> Markup {
    html! { p.text { (prose(text.trim())) } }
}

/// Like `text`, but within a line. What is between backticks is shown as code.
pub(super) fn prose(text: &str) -> Markup {
    let text = legible(text);
    let is_paired = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() { @if index % 2 == 0 { (part) } @else { code { (part) } } }
        } @else { (text) }
    }
}

/// Without the codes that only colour text, and with line breaks as any system writes them.
fn legible(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let mut parts = text.split("\u{1b}[");
    let first = parts.next().unwrap_or_default().to_owned();
    plain(&parts.fold(first, |shown, part| {
        match part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m') {
            Some(rest) => shown + rest,
            None => shown + "\u{1b}[" + part,
        }
    }))
}

/// Like `legible`, but for what a command has printed.
pub(super) fn output(text: &str) -> Markup {
    html! { pre tabindex="0" { (legible(text.trim_end())) } }
}

/// Which findings show only their first line, until they are opened.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fold {
    All,
    AllButLast,
}

/// Findings in order, each with the attempt that it was made on if that is to be shown.
pub(super) fn findings(findings: &[(Option<u32>, &Finding)], fold: Fold) -> Markup {
    html! {
        ul.findings {
            @for (index, (attempt, finding)) in findings.iter().enumerate() {
                @let is_open = fold == Fold::AllButLast && index + 1 == findings.len();
                @let (first, rest) = finding.message().split_once('\n').unwrap_or((finding.message(), ""));
                @let line = html! {
                    @if let Some(attempt) = attempt { span.quiet { "Attempt " (attempt) } " " }
                    (badge(finding.severity())) " "
                    @if let Some(path) = finding.path() { code { (headline(path)) } " " }
                    (prose(first))
                };
                li {
                    @if rest.trim().is_empty() { (line) } @else { details open[is_open] { summary { (line) } (output(rest)) } }
                }
            }
        }
    }
}

/// By child, each finding that its gates have made, with its attempt and with repeats.
pub(super) fn findings_by_child(events: &[Event]) -> HashMap<&str, Vec<(Option<u32>, &Finding)>> {
    let (mut attempts, mut all) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for (child, event) in events.iter().filter_map(|event| Some((event.child()?, event.kind()))) {
        match event {
            EventKind::Started { step, attempt, .. } if &**step == "implement" => {
                attempts.extend([(child, *attempt)])
            }
            EventKind::Ruled { findings, .. } | EventKind::Reopened { findings, .. } => {
                all.entry(child)
                    .or_default()
                    .extend(findings.iter().map(|it| (attempts.get(child).copied(), it)));
            }
            _ => {}
        }
    }
    all
}

/// A button that cannot be undone, folded away below its name. A double click on the name only opens and closes that.
pub(super) fn confirmed(name: &str, warning: &str, button: Markup) -> Markup {
    html! { details { summary { (name) } p { (warning) } div.buttons { (button) } } }
}

/// Why a child did not pass, and what is worth knowing of it, unless that is among these findings.
pub(super) fn notes(child: &ChildView, shown: &[(Option<u32>, &Finding)]) -> Markup {
    let is_new = |note: &&String| shown.iter().all(|(_, it)| it.message() != *note);
    html! { @for note in child.reason.iter().chain(&child.notes).filter(is_new) { (text(note)) } }
}

pub(super) fn moment(at: Timestamp) -> Markup {
    html! { time { (local_time(at, "%F %R")) } }
}

pub(super) fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0 => format!("{seconds:.2} s"),
        1..10 => format!("{seconds:.1} s"),
        whole @ 10..120 => format!("{whole} s"),
        whole @ 120..7200 => format!("{} min", (whole + 30) / 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// One page of a long list.
#[derive(Clone, Copy, serde::Deserialize)]
pub(in crate::serve) struct Paging {
    page: Option<usize>,
}

impl Paging {
    pub(super) const SIZE: usize = 50;

    /// The items on this page, and the links to the others.
    pub(super) fn of<'a, T>(self, all: &'a [T], anchor: &str) -> (&'a [T], Markup) {
        let pages = all.len().div_ceil(Self::SIZE).max(1);
        let page = self.page.unwrap_or(1).clamp(1, pages);
        let (from, to) = ((page - 1) * Self::SIZE, (page * Self::SIZE).min(all.len()));
        let links = html! {
            @if pages > 1 {
                nav.pager aria-label="More pages" {
                    @if page > 1 { a href={ "?page=" (page - 1) "#" (anchor) } { "← Previous" } }
                    span.quiet { (from + 1) "–" (to) " of " (all.len()) }
                    @if page < pages { a href={ "?page=" (page + 1) "#" (anchor) } { "Next →" } }
                }
            }
        };
        (&all[from..to], links)
    }
}
