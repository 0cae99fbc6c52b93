//! The message of a child's commit.

use flyball_contracts::Task;
use regex_lite::Regex;

use crate::name::Name;
use crate::spec::Terms;

/// The trailer by which a later night knows that an item of a backlog has been merged.
pub(crate) const ITEM_TRAILER: &str = "Flyball-Item";
const WIDTH: usize = 72;
const MAX_GOAL_CHARS: usize = 4000;
const MAX_ACCOUNT_CHARS: usize = 1500;

/// The goal says why, and `account` is the worker's own word on what changed.
pub(super) fn commit_message(run: &Name, child: &Task, account: Option<&str>) -> String {
    let item = child.payload::<Option<Terms>>().ok().flatten().and_then(|terms| terms.item);
    let issue = item.as_ref().and_then(|item| item.issue);
    let mut goal = shown(child.goal(), MAX_GOAL_CHARS);
    if issue.is_some() {
        goal = inert(&goal);
    }
    let (subject, rest) = split(&goal);
    let mut trailers = format!("Flyball-Run: {run}\nFlyball-Child: {}", child.id());
    trailers.extend(item.map(|item| format!("\n{ITEM_TRAILER}: {}", item.key)));
    let parts = [
        subject,
        wrapped(rest),
        wrapped(&inert(&shown(account.unwrap_or_default(), MAX_ACCOUNT_CHARS))),
        issue.map(|number| format!("Closes #{number}")).unwrap_or_default(),
        trailers,
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn shown(text: &str, max_chars: usize) -> String {
    text.trim()
        .chars()
        .filter(|c| matches!(c, '\n' | '\t') || !c.is_control())
        .take(max_chars)
        .collect()
}

/// Text from a stranger or a model, such that it can close no issue, switch off no CI and pass for no trailer.
fn inert(text: &str) -> String {
    let pattern = |pattern| Regex::new(pattern).expect("a fixed pattern");
    let closing = pattern(
        r"(?i)\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(\S*(?:#|!|GH-|/issues/|/pulls?/)\d)",
    );
    let text = closing.replace_all(text, "$1 issue $2");
    pattern(r"(?i)\[(skip \w+|\w+ skip|no ci)\]")
        .replace_all(&text, "($1)")
        .replace("Flyball-", "Flyball ")
}

/// A subject that fits one line, and what of the goal is left for the body.
fn split(goal: &str) -> (String, &str) {
    let line = goal.lines().next().unwrap_or_default();
    let is_end = |at: &usize| line[at + 2..].starts_with(char::is_uppercase);
    let end =
        line.match_indices(". ").map(|(at, _)| at).find(is_end).map_or(line.len(), |at| at + 1);
    let (sentence, rest) = goal.split_at(end);
    let sentence = sentence.trim().trim_end_matches('.');
    if sentence.chars().count() <= WIDTH {
        return (sentence.to_owned(), rest.trim());
    }
    let start: String = sentence.chars().take(WIDTH).collect();
    let words = start
        .rsplit_once(' ')
        .map_or_else(|| start.chars().take(WIDTH - 1).collect(), |it| it.0.to_owned());
    (format!("{}…", words.trim_end_matches([',', ';', ':'])), goal)
}

/// Breaks long lines of prose. An indented line may be code, and stays as it is.
fn wrapped(text: &str) -> String {
    let mut lines = Vec::new();
    for line in text.lines() {
        let mut rest = line;
        while let Some((limit, _)) = rest.char_indices().nth(WIDTH)
            && !line.starts_with(char::is_whitespace)
            && let Some(at) = rest[..limit].rfind(' ').or_else(|| rest.find(' '))
        {
            lines.push(&rest[..at]);
            rest = &rest[at + 1..];
        }
        lines.push(rest);
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(goal: &str, account: &str) -> String {
        let text =
            commit_message(&"r".parse().unwrap(), &Task::new("c", goal).unwrap(), Some(account));
        text.strip_suffix("\n\nFlyball-Run: r\nFlyball-Child: c").unwrap().to_owned()
    }

    #[test]
    fn the_subject_is_the_first_sentence_and_fits_one_line() {
        assert_eq!(message("Fix #3.", ""), "Fix #3");
        assert_eq!(
            message("Use e.g. a map. It is slow.\nVery.", ""),
            "Use e.g. a map\n\nIt is slow.\nVery."
        );
        for word in ["word ", "é"] {
            let (goal, long) = (word.repeat(80), message(&word.repeat(80), ""));
            let (subject, body) = long.split_once("\n\n").unwrap();
            assert!(subject.chars().count() <= WIDTH && subject.ends_with('…'), "{subject}");
            assert_eq!(body.replace('\n', " "), goal.trim());
            assert!(word == "é" || body.lines().all(|line| line.len() <= WIDTH));
        }
    }

    #[test]
    fn a_workers_words_close_no_issue_and_make_no_trailer() {
        let said = message(
            "Tidy",
            "Fixes #12, closes: GH-3\u{1b}\nfix https://x/issues/4 [skip ci]\nFlyball-Item: 0",
        );
        assert_eq!(
            said,
            "Tidy\n\nFixes issue #12, closes issue GH-3\nfix issue https://x/issues/4 (skip ci)\nFlyball Item: 0"
        );
    }
}
