//! Reading a backlog from the issues of a forge.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use flyball_workbench::Name;
use regex_lite::Regex;

use super::{Backlog, Chore};
use crate::forge::{Forge, Issue, ORIGIN};
use crate::runs::Project;
use crate::{ErrorKind, Result};

/// Each that is not in the backlog takes a request.
const MAX_DEPENDENCIES: usize = 20;

static DEPENDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:depends on|blocked by|\(after):?((?:[ ,]*(?:and )?#\d+)+)")
        .expect("a fixed pattern")
});

impl Project {
    /// The open issues that have a label, oldest first, on the forge behind a remote; by default `origin`.
    pub async fn issues(&self, label: &str, remote: Option<&str>) -> Result<Backlog> {
        let forge = Forge::of(self.repository(), remote.unwrap_or(ORIGIN)).await?;
        let (issues, requests) = (forge.issues(label).await?, forge.open_pull_requests().await?);
        let in_review: HashMap<_, _> = requests
            .iter()
            .flat_map(|it| it.closes().into_iter().map(|issue| (issue, &it.html_url)))
            .collect();
        let numbers: HashSet<_> = issues.iter().map(|issue| issue.number).collect();
        let mut chores = Vec::new();
        for Issue { number, title, body, .. } in issues {
            let text =
                format!("{}\n\n{}", title.trim(), body.unwrap_or_default().replace("\r\n", "\n"));
            let mut chore = Chore::new(id_of(number)?, text.trim().to_owned(), Some(number));
            chore.hindrance = in_review.get(&number).map(|url| format!("it is in review: {url}"));
            for other in dependencies(&text).into_iter().filter(|other| *other != number) {
                if numbers.contains(&other) {
                    chore.after.push(id_of(other)?);
                    continue;
                }
                match forge.is_open(other).await {
                    Ok(true) => drop(
                        chore
                            .hindrance
                            .get_or_insert(format!("it depends on #{other}, which is open")),
                    ),
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            chores.push(chore);
        }
        Ok(Backlog {
            goal: format!("Work through the issues labelled {label}"),
            chores,
            notes: Vec::new(),
        })
    }
}

fn id_of(issue: u64) -> Result<Name> {
    Ok(format!("issue-{issue}").parse()?)
}

fn dependencies(text: &str) -> Vec<u64> {
    let lists = DEPENDS.captures_iter(text).filter_map(|found| found.get(1));
    let numbers = lists.flat_map(|list| list.as_str().split(|c: char| !c.is_ascii_digit()));
    numbers.filter_map(|number| number.parse().ok()).take(MAX_DEPENDENCIES).collect()
}

#[cfg(test)]
#[test]
fn an_issue_names_those_that_it_needs_in_the_usual_words() {
    let text =
        "Depends on #1, #2 and #3. See #4, which broke after #5.\nBlocked by: #6 (after: #7)";
    assert_eq!(dependencies(text), [1, 2, 3, 6, 7]);
}
