//! Reading a backlog from a Markdown list, as people really keep one.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use flyball_workbench::Name;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

use super::{Backlog, Chore};
use crate::config::read_text;
use crate::{Error, Place, Result};

const MAX_ID_WORDS: usize = 5;
const MAX_ID_CHARS: usize = 40;
const DONE_HEADINGS: &[&str] =
    &["done", "completed", "finished", "cancelled", "rejected", "won't do"];

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a fixed pattern")
}

/// The bullet or the number, and then any box with its mark.
static START: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:[-*+]|\d+[.)])[ \t]*(?:\[\s*([xX✓✔~-]?)\s*\](?:\s+|$))?"));
static AFTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\s*\(after:\s*([^)]+)\)"));
/// Markdown takes such a line for prose, though its writer meant an item.
static MISTYPED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[ \t]*(?:[-*+•–]|[-*+•–]\u{a0}|[•–] )?\[[ \u{a0}]?\]"));

/// One item of a list, at any depth.
struct Bullet {
    span: Range<usize>,
    /// Where its own text starts.
    start: usize,
    has_box: bool,
    is_done: bool,
}

impl Backlog {
    /// Reads a Markdown file. If any item has a box, each unticked box is a chore; otherwise each item at the top
    /// is. What is nested in a chore is part of its goal. An error has a [place](Error::place).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = read_text(path)
            .map_err(|error| error.with_hint("name a Markdown list in UTF-8, of up to 4 MiB"))?;
        Self::parse(path, &text)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let at = |error: Error, span| {
            error.at(Place { path: path.to_owned(), text: text.clone(), span })
        };
        let bullets = bullets_in(text).map_err(|span| {
            at(
                Error::input("this looks like an item, but Markdown takes it for prose")
                    .with_hint("start it with `- [ ] `, in plain characters"),
                span,
            )
        })?;
        if bullets.is_empty()
            && !text.trim().is_empty()
            && !text.trim_start().trim_start_matches('#').starts_with(' ')
        {
            return Err(Error::input(format!("{} has no list", path.display()))
                .with_hint("write each chore as `- [ ] what is to be done`"));
        }
        let (items, ignored) = items_among(bullets);

        // Each item by its text, with the place of its chore unless it is done.
        let (mut known, mut chores, mut spans, mut ids) =
            (BTreeMap::new(), Vec::new(), Vec::new(), HashSet::new());
        for item in &items {
            let own = dedented(&text[item.start..item.span.end]);
            let goal = AFTER.replace_all(&own, "").trim().to_owned();
            if goal.is_empty() || known.get(&goal.to_lowercase()).is_some_and(Option::is_some) {
                continue;
            }
            known.insert(goal.to_lowercase(), (!item.is_done).then_some(chores.len()));
            if !item.is_done {
                chores.push(Chore::new(free_id(&goal, chores.len(), &mut ids)?, goal, None));
                spans.push((own, item.span.clone()));
            }
        }
        for (index, (own, span)) in spans.into_iter().enumerate() {
            for named in AFTER.captures_iter(&own) {
                let other =
                    find(&known, &named[1], index).map_err(|error| at(error, span.clone()))?;
                let other = other.map(|other| chores[other].id.clone());
                chores[index].after.extend(other);
            }
        }
        let name = path.file_name().unwrap_or_default().display();
        let note = (ignored > 0).then(|| {
            format!("{name} has boxes, so its items without one are not chores: {ignored} of them")
        });
        Ok(Self { goal: format!("Work through {name}"), chores, notes: Vec::from_iter(note) })
    }
}

/// The items outside quotations and code, in order. The error is the place of a mistyped one.
fn bullets_in(text: &str) -> Result<Vec<Bullet>, Range<usize>> {
    let (mut bullets, mut quotes, mut is_code) = (Vec::new(), 0, false);
    let mut done_heading = None;
    for (event, span) in
        Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match event {
            Event::Start(Tag::BlockQuote(_)) => quotes += 1,
            Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
            Event::Start(Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => is_code = false,
            Event::Start(Tag::Heading { level, .. })
                if done_heading.is_none_or(|done| level <= done) =>
            {
                let title = text[span].trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
                done_heading = DONE_HEADINGS.contains(&title.as_str()).then_some(level);
            }
            Event::Start(Tag::Item) if quotes == 0 => {
                let Some(found) = START.captures(&text[span.clone()]) else { continue };
                let (start, mark) = (span.start + found[0].len(), found.get(1));
                let is_ticked = done_heading.is_some() || mark.is_some_and(|mark| !mark.is_empty());
                let is_done = is_ticked || text[start..].starts_with("~~");
                bullets.push(Bullet { span, start, has_box: mark.is_some(), is_done });
            }
            Event::Text(_)
                if quotes == 0
                    && !is_code
                    && (span.start == 0 || text[..span.start].ends_with('\n')) =>
            {
                if let Some(found) = MISTYPED.find(&text[span.start..]) {
                    return Err(span.start..span.start + found.end());
                }
            }
            _ => {}
        }
    }
    Ok(bullets)
}

/// Those that stand for a chore, open or done, and how many are ignored for want of a box.
fn items_among(bullets: Vec<Bullet>) -> (Vec<Bullet>, usize) {
    let has_boxes = bullets.iter().any(|it| it.has_box);
    let (mut items, mut ignored, mut taken_until, mut seen_until) = (Vec::new(), 0, 0, 0);
    let mut bullets = bullets.into_iter().peekable();
    while let Some(bullet) = bullets.next() {
        let Range { start, end } = bullet.span;
        if start >= taken_until && (bullet.has_box || !has_boxes) {
            // An open box under a ticked one is still to be done.
            taken_until = if bullet.is_done && has_boxes { start } else { end };
            items.push(bullet);
        } else if start >= seen_until && !bullet.is_done {
            ignored += usize::from(bullets.peek().is_none_or(|next| next.span.start >= end));
        }
        seen_until = seen_until.max(end);
    }
    (items, ignored)
}

/// An item's text, without the indentation that its later lines share.
fn dedented(item: &str) -> String {
    let (first, rest) = item.split_once('\n').unwrap_or((item, ""));
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared = rest.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let rest = rest.lines().map(|line| line.get(shared..).unwrap_or_default().trim_end());
    rest.fold(first.trim_end().to_owned(), |text, line| text + "\n" + line)
}

fn free_id(goal: &str, index: usize, taken: &mut HashSet<String>) -> Result<Name> {
    let line = deunicode::deunicode(goal.lines().next().unwrap_or_default()).to_lowercase();
    let words = line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String =
        words.take(MAX_ID_WORDS).collect::<Vec<_>>().join("-").chars().take(MAX_ID_CHARS).collect();
    let mut id = if stem.is_empty() { "item" } else { stem.trim_end_matches('-') }.to_owned();
    while !taken.insert(id.clone()) {
        id += &format!("-{}", index + 1);
    }
    Ok(id.parse()?)
}

/// The one other item that starts with these words: the place of its chore, or `None` if it is done.
fn find(known: &BTreeMap<String, Option<usize>>, words: &str, own: usize) -> Result<Option<usize>> {
    let words = words.trim().trim_matches(['"', '“', '”']).to_lowercase();
    let matches = known.range(words.clone()..).take_while(|(text, _)| text.starts_with(&words));
    let mut others = matches.map(|(_, place)| *place).filter(|place| *place != Some(own));
    match (others.next(), others.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(Error::input(format!("no other item starts with `{words}`"))
            .with_hint("after `after:`, give the first words of the item that this one needs")),
        (Some(_), Some(_)) => Err(Error::input(format!("several items start with `{words}`"))
            .with_hint("give more of its words")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let line = |it: &Chore| {
            format!(
                "{}{}: {}",
                it.id,
                it.after.iter().map(|it| format!(" after {it}")).collect::<String>(),
                it.text
            )
        };
        match Backlog::parse("b.md".as_ref(), text) {
            Ok(backlog) => backlog
                .chores
                .iter()
                .map(line)
                .chain(backlog.notes.clone())
                .collect::<Vec<_>>()
                .join(" | "),
            Err(error) => {
                error.place().map(|it| format!("line {}: ", it.line())).unwrap_or_default()
                    + error.message()
            }
        }
    }

    #[test]
    fn lists_as_people_keep_them() {
        for (text, expected) in [
            (
                "- [ ] One\n- [x] Two\n* [X] Three\n+ [] Four\n- [-] Five\n- [ ]\n",
                "one: One | four: Four",
            ),
            ("\u{feff}1. One\r\n2) ~~Two~~\r\n   - why\r\n3. One\r\n", "one: One"),
            (
                "- [ ] One\n  wrapped\n\t- [x] part\n\n      code\n",
                "one: One\n wrapped\n- [x] part\n\n     code",
            ),
            (
                "- Docs\n  - [ ] One\n- A remark\n- [x] Old\n  - why\n  - [ ] Two\n",
                "one: One | two: Two | b.md has boxes, so its items without one are not chores: 1 of them",
            ),
            (
                "---\ntags:\n- a\n---\n> - quoted\n\n```\n- code\n[ ] x\n```\n<!--\n- hidden\n-->\n- [link](x)",
                "link-x: [link](x)",
            ),
            (
                "# Open\n- One\n## Done ✅\n- Two\n### May\n- Three\n## Later\n- Four",
                "one: One | four: Four",
            ),
            (
                "- Use it (after: \"add A\")\n- Add a map\n- Go (After: old)\n- ~~x~~\n# Done\n- Old",
                "use-it after add-a-map: Use it | add-a-map: Add a map | go: Go",
            ),
            (
                "- 修复\n- 文档\n- a b c d e f\n- a b c d e g",
                "xiu-fu: 修复 | wen-dang: 文档 | a-b-c-d-e: a b c d e f | a-b-c-d-e-4: a b c d e g",
            ),
            ("# Nothing yet\n", ""),
            ("One\nTwo\n", "b.md has no list"),
            ("#!/bin/sh\ntrue\n", "b.md has no list"),
            ("- [ ] Größe of it\n## Won't do\n- [ ] Two", "grosse-of-it: Größe of it"),
            (
                "- [ ] One\n-[ ] Two\n",
                "line 2: this looks like an item, but Markdown takes it for prose",
            ),
            ("- One\n- Two (after: three)", "line 2: no other item starts with `three`"),
            ("- Add a\n- Add b\n- Use (after: add)", "line 3: several items start with `add`"),
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn no_list_makes_a_panic() {
        let sample = "# Done\n- [x] é\n\n# Open\n1. [ ] Twö (after: é)\n\t- more\n> - no\n";
        flyball_tests::fuzz::fuzz(&[sample], |text| Backlog::parse("b".as_ref(), text).is_ok());
    }
}
