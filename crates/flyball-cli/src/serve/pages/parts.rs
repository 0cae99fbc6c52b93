//! Small pieces that several pages have.

use std::fmt::Display;

use flyball::contracts::{Finding, Timestamp};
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
    html! { p.text { (plain(text.trim())) } }
}

/// The same, for what a command has printed.
pub(super) fn output(text: &str) -> Markup {
    html! { pre tabindex="0" { (plain(text.trim_end())) } }
}

/// Which findings show only their first line, until they are opened.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fold {
    All,
    AllButLast,
}

pub(super) fn findings(findings: &[Finding], fold: Fold) -> Markup {
    html! {
        ul.findings {
            @for (index, finding) in findings.iter().enumerate() {
                @let is_open = fold == Fold::AllButLast && index + 1 == findings.len();
                @let (first, rest) = finding.message().split_once('\n').unwrap_or((finding.message(), ""));
                @let line = html! {
                    (badge(finding.severity())) " "
                    @if let Some(path) = finding.path() { code { (headline(path)) } " " }
                    (plain(first))
                };
                li {
                    @if rest.trim().is_empty() { (line) } @else { details open[is_open] { summary { (line) } (output(rest)) } }
                }
            }
        }
    }
}

/// What is worth knowing of a child that is done, unless it is among its findings.
pub(super) fn notes(child: &ChildView) -> Markup {
    let is_new = |note: &&String| child.findings.iter().all(|it| it.message() != *note);
    html! { @for note in child.notes.iter().filter(is_new) { (text(note)) } }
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

pub(super) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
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
