//! Where a run began, and what has become of its base and its branch since.

use super::command::Oid;
use super::ref_names::branch_ref;
use super::repository::{Merge, Repository};
use crate::name::Name;
use crate::{Error, Result};

/// How a run's result stands in the repository today.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Standing {
    /// The commit that its branch is at, if there is such a branch.
    pub branch: Option<String>,
    /// How many commits the branch that it began from has gained.
    pub base_ahead: u64,
    /// Whether that branch has all of its changes, however they were merged.
    pub is_merged: bool,
}

impl Repository {
    /// The commit that a revision names, and its branch, such as `main` or `origin/main`, if it names one.
    pub(crate) async fn base(&self, revision: &str) -> Result<(Oid, Option<String>)> {
        let Some(commit) = self.resolve(revision).await? else {
            return Err(Error::invalid(match revision {
                "HEAD" => format!(
                    "{} has no commit to start from; commit its files first",
                    self.root().display()
                ),
                _ => format!(
                    "there is no commit `{revision}`; name a branch, a tag or a commit, and fetch it first if it is new"
                ),
            }));
        };
        let name = ["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision];
        let name = self.git(&name).text().await?;
        let branch = ["refs/heads/", "refs/remotes/"].iter().find_map(|it| name.strip_prefix(it));
        Ok((commit, branch.map(str::to_owned)))
    }

    pub(crate) async fn standing(
        &self,
        run: &Name,
        (base, base_branch): (&str, Option<&str>),
        result: Option<&str>,
    ) -> Result<Standing> {
        let mut standing =
            Standing { branch: self.resolve(&branch_ref(run)).await?, ..Standing::default() };
        let tip = self.resolve(base_branch.unwrap_or(base)).await?;
        let Some(tip) = tip.filter(|tip| tip != base) else { return Ok(standing) };
        // A run's commits may be gone, as in a clone that has only been given its state.
        let gained = self.git(&["rev-list", "--count", &format!("{base}..{tip}")]).text().await;
        standing.base_ahead = gained.ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        if let Some(result) = result.filter(|result| *result != base) {
            standing.is_merged = self.has_change(&tip, base, result).await?;
        }
        Ok(standing)
    }

    /// Whether `tip` has the change from `base` to `commit`, be it merged, squashed or rebased.
    #[doc(hidden)]
    pub async fn has_change(&self, tip: &str, base: &str, commit: &str) -> Result<bool> {
        if self.resolve(commit).await?.is_none() {
            return Ok(false);
        }
        Ok(self.contains(tip, commit).await?
            || match self.cherry_pick(base, commit, tip).await? {
                Merge::Clean(tree) => self.has_same_files(tip, &tree).await?,
                Merge::Conflict(..) => false,
            })
    }

    /// The values of one trailer, in all the commits of a history.
    pub(crate) async fn trailers(&self, tip: &str, key: &str) -> Result<Vec<String>> {
        // A squash keeps each message, but not at the end, where git looks for trailers.
        let start = format!("{key}: ");
        let log = ["rev-list", "--format=%B", "--fixed-strings", "--grep", &start, tip];
        let messages = self.git(&log).text().await?;
        Ok(messages
            .lines()
            .filter_map(|it| it.trim().strip_prefix(&start))
            .map(str::to_owned)
            .collect())
    }
}
