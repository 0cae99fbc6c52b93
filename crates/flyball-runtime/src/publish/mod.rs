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

use crate::Result;
use crate::forge::{Forge, PullRequest};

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

    /// The pull request of a branch: the open one, or else the latest.
    fn request(&self, branch: &str) -> Option<&PullRequest> {
        self.requests.iter().filter(|it| it.branch() == Some(branch)).min_by_key(|it| !it.is_open())
    }
}
