//! Issues, pull requests and their comments.

use std::collections::HashSet;
use std::sync::LazyLock;

use flyball_contracts::Timestamp;
use regex_lite::Regex;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Forge;
use crate::{Error, Result};

/// The clocks of a forge and of this machine may differ.
const SKEW_MILLIS: u64 = 24 * 3600 * 1000;

#[derive(Deserialize)]
pub(crate) struct Issue {
    pub(crate) number: u64,
    pub(crate) title: String,
    pub(crate) body: Option<String>,
    state: String,
    labels: Option<Vec<Label>>,
    pull_request: Option<Value>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    pub(crate) number: u64,
    pub(crate) html_url: String,
    pub(crate) title: String,
    pub(crate) body: Option<String>,
    state: String,
    merged_at: Option<String>,
    created_at: String,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Side {
    label: Option<String>,
    r#ref: String,
    repo: Option<Repo>,
}

#[derive(Deserialize, PartialEq)]
struct Repo {
    id: u64,
}

/// A review, a comment in a review, or a comment in the conversation.
#[derive(Deserialize)]
pub(crate) struct Comment {
    id: u64,
    body: Option<String>,
    user: Option<User>,
    state: Option<String>,
    pub(crate) path: Option<String>,
    diff_hunk: Option<String>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

impl PullRequest {
    pub(crate) fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub(crate) fn is_merged(&self) -> bool {
        self.merged_at.is_some()
    }

    pub(crate) fn target(&self) -> &str {
        &self.base.r#ref
    }

    /// Its branch, unless that is in a fork, where anyone can choose the name.
    pub(crate) fn branch(&self) -> Option<&str> {
        // Once a branch is deleted, Gitea keeps its name only as the label.
        let label =
            self.head.label.as_deref().filter(|_| self.head.r#ref.starts_with("refs/pull/"));
        (self.head.repo == self.base.repo).then(|| label.unwrap_or(&self.head.r#ref))
    }

    /// The issues that merging it would close.
    pub(crate) fn closes(&self) -> Vec<u64> {
        static CLOSES: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)")
                .expect("a fixed pattern")
        });
        let found = CLOSES.captures_iter(self.body.as_deref().unwrap_or_default());
        found.filter_map(|it| it[1].parse().ok()).collect()
    }

    fn is_before(&self, at: Timestamp) -> bool {
        let created = self.created_at.parse::<jiff::Timestamp>();
        created.is_ok_and(|it| it.as_millisecond().unsigned_abs() + SKEW_MILLIS < at.as_millis())
    }
}

impl Comment {
    pub(crate) fn author(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.login)
    }

    /// What it says, with the lines that it is about.
    pub(crate) fn note(&self) -> String {
        let place = self.path.as_ref().map(|path| format!(" on {path}")).unwrap_or_default();
        let hunk: Vec<_> = self.diff_hunk.iter().flat_map(|hunk| hunk.lines()).collect();
        let lines: String =
            hunk[hunk.len().saturating_sub(4)..].iter().map(|it| format!("\n> {it}")).collect();
        let body = self.body.as_deref().unwrap_or_default().trim().replace("\r\n", "\n");
        format!("A reviewer says{place}: {body}{lines}")
    }
}

impl Forge<'_> {
    pub(crate) async fn default_branch(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct About {
            default_branch: String,
        }
        self.get("").await.map(|about: About| about.default_branch)
    }

    /// The open issues with a label, oldest first.
    pub(crate) async fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        let query = Url::parse_with_params("x:", [("state", "open"), ("labels", label)]);
        let query = query.ok().and_then(|url| url.query().map(str::to_owned)).unwrap_or_default();
        let mut issues: Vec<Issue> = self.list(&format!("/issues?{query}"), |_| false).await?;
        // Both list pull requests among the issues, and Gitea ignores a label that does not exist.
        let has_label = |issue: &Issue| {
            issue.labels.iter().flatten().any(|it| it.name.eq_ignore_ascii_case(label))
        };
        let exists = match issues.is_empty() && !self.is_gitea() {
            true => self
                .list("/labels", |_: &Label| false)
                .await?
                .iter()
                .any(|it| it.name.eq_ignore_ascii_case(label)),
            false => issues.iter().all(has_label),
        };
        if !exists {
            return Err(Error::input(format!("the forge has no label `{label}`"))
                .with_hint("check its name, or make it there"));
        }
        issues.retain(|issue| issue.pull_request.is_none());
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        Ok(issues)
    }

    pub(crate) async fn is_open(&self, issue: u64) -> Result<bool> {
        self.get(&format!("/issues/{issue}")).await.map(|issue: Issue| issue.state == "open")
    }

    pub(crate) async fn open_pull_requests(&self) -> Result<Vec<PullRequest>> {
        self.list("/pulls?state=open", |_| false).await
    }

    /// Those made since a moment, open or not, newest first.
    pub(crate) async fn pull_requests_since(&self, at: Timestamp) -> Result<Vec<PullRequest>> {
        let mut all = self.list("/pulls?state=all", |it: &PullRequest| it.is_before(at)).await?;
        all.retain(|it| it.is_open() || !it.is_before(at));
        Ok(all)
    }

    pub(crate) async fn open(
        &self,
        branch: &str,
        target: &str,
        title: &str,
        body: &str,
    ) -> Result<PullRequest> {
        let request = json!({"head": branch, "base": target, "title": title, "body": body});
        self.write(Method::POST, "/pulls", request).await
    }

    pub(crate) async fn edit(&self, request: &PullRequest, changes: Value) -> Result<()> {
        self.write::<Value>(Method::PATCH, &format!("/pulls/{}", request.number), changes)
            .await
            .map(drop)
    }

    /// The people that work can be assigned to, which are the repository's own.
    pub(crate) async fn members(&self) -> Result<HashSet<String>> {
        Ok(self
            .list("/assignees", |_: &User| false)
            .await?
            .into_iter()
            .map(|it| it.login)
            .collect())
    }

    /// What has been said on a pull request, each with an id that no other comment has. A review that is not yet
    /// submitted is left out, and so are the words of an approval.
    pub(crate) async fn comments(&self, request: &PullRequest) -> Result<Vec<(String, Comment)>> {
        let list = async |route: String| self.list(&route, |_: &Comment| false).await;
        let (number, mut all) = (request.number, Vec::new());
        for review in list(format!("/pulls/{number}/reviews")).await? {
            let state = review.state.clone().unwrap_or_default();
            if state != "PENDING" {
                let inline =
                    list(format!("/pulls/{number}/reviews/{}/comments", review.id)).await?;
                all.extend((state != "APPROVED").then_some(("review", review)));
                all.extend(inline.into_iter().map(|it| ("inline", it)));
            }
        }
        all.extend(
            list(format!("/issues/{number}/comments")).await?.into_iter().map(|it| ("comment", it)),
        );
        all.retain(|(_, it)| it.body.as_ref().is_some_and(|body| !body.trim().is_empty()));
        Ok(all.into_iter().map(|(kind, it)| (format!("{kind}-{}", it.id), it)).collect())
    }
}
