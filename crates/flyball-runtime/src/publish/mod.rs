//! A run's result as pull requests, and their comments as notes for a revision.
//!
//! Nothing is remembered of a pull request but its branch's name, which follows from the run's. So each step looks at
//! the forge first, and doing it all again after a crash makes nothing twice.

mod branches;
mod comments;
mod requests;

use flyball_contracts::Timestamp;
use flyball_engine::Report;
use flyball_workbench::Order;
pub use requests::{PublishOptions, Published, PublishedStatus};

use crate::forge::{Forge, PullRequest};
use crate::{Error, Result};

/// What a run and all its revisions share on the forge.
struct Series {
    /// The branch of the whole result. A child's has its id after this.
    branch: String,
    began: Timestamp,
    /// Since it began, newest first.
    requests: Vec<PullRequest>,
}

impl Series {
    async fn of(report: &Report, order: &Order, forge: &Forge<'_>) -> Result<Self> {
        let first =
            order.lineage().and_then(|it| it.runs.first()).map_or(report.id(), |run| run.as_str());
        let began = order.lineage().map_or(report.created(), |it| it.began);
        Ok(Self {
            branch: format!("flyball/{first}"),
            began,
            requests: forge.pull_requests_since(began).await?,
        })
    }

    fn branch_of(&self, child: Option<&str>) -> String {
        child.map_or(self.branch.clone(), |child| format!("{}--{child}", self.branch))
    }

    /// One request for the whole and one for each child would offer the same work twice.
    fn check_kind(&self, is_for_each: bool) -> Result<()> {
        let mut open =
            self.requests.iter().filter(|it| it.is_open()).filter_map(PullRequest::branch);
        let of_children = self.branch_of(Some(""));
        let (kind, cure) = match is_for_each {
            true if open.any(|branch| branch == self.branch) => {
                ("as one pull request", "leave --each out")
            }
            false if open.any(|branch| branch.starts_with(&of_children)) => {
                ("child by child", "pass --each")
            }
            _ => return Ok(()),
        };
        Err(Error::input(format!("this work is published {kind} already"))
            .with_hint(format!("{cure}, or close what is open")))
    }

    /// The pull request of a branch: the open one, or else the latest.
    fn request(&self, branch: &str) -> Option<&PullRequest> {
        self.requests.iter().filter(|it| it.branch() == Some(branch)).min_by_key(|it| !it.is_open())
    }

    fn open_request(&self, branch: &str) -> Option<&PullRequest> {
        self.request(branch).filter(|it| it.is_open())
    }
}
