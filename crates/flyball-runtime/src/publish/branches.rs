//! Branches on the remote: the one that a result is to be merged into, and pushing without losing anyone's work.

use std::collections::HashMap;

use flyball_workbench::{Order, Repository};

use crate::forge::Forge;
use crate::{Error, ErrorKind, Result};

/// A ref in here, named after a commit, says that Flyball has pushed that commit or was about to.
const PUSHED: &str = "refs/flyball/pushed";

pub(super) struct Branches<'a> {
    repository: &'a Repository,
    forge: &'a Forge<'a>,
    remote: &'a str,
    /// The commit of each branch, as it was when this was made.
    tips: HashMap<String, String>,
}

/// Whether to stop at what is probably a mistake, such as replacing commits that someone else has pushed.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Caution {
    #[default]
    Usual,
    Waived,
}

impl<'a> Branches<'a> {
    pub(super) async fn of(
        repository: &'a Repository,
        forge: &'a Forge<'a>,
        remote: &'a str,
    ) -> Result<Self> {
        let mut branches = Self { repository, forge, remote, tips: HashMap::new() };
        let listing = branches.git(&["ls-remote", "--heads", "--", remote]).await?;
        let tips = listing.lines().filter_map(|line| line.split_once("\trefs/heads/"));
        branches.tips = tips.map(|(commit, name)| (name.to_owned(), commit.to_owned())).collect();
        Ok(branches)
    }

    /// The branch that the run began from, if the remote has it.
    pub(super) fn base_of<'o>(&self, order: &'o Order) -> Option<&'o str> {
        let branch = order.base_branch()?;
        let branch =
            branch.strip_prefix(self.remote).and_then(|it| it.strip_prefix('/')).unwrap_or(branch);
        self.tips.contains_key(branch).then_some(branch)
    }

    /// Fetches the branch to merge into, and returns its commit. Fails if it lacks the run's base, since the user's
    /// own unpublished commits would then be pushed too.
    pub(super) async fn fetch_target(
        &self,
        target: &str,
        run: &str,
        order: &Order,
    ) -> Result<&str> {
        let (remote, base) = (self.remote, order.base());
        let missing = || {
            Error::input(format!("remote `{remote}` has no branch `{target}`"))
                .with_hint("name the one to merge into with --to")
        };
        let tip = self.tips.get(target).ok_or_else(missing)?;
        self.git(&[
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--",
            remote,
            &format!("refs/heads/{target}"),
        ])
        .await?;
        if !self.repository.contains(tip, base).await? {
            let of = order.base_branch().map(|branch| format!(" of {branch}")).unwrap_or_default();
            return Err(Error::input(format!("run `{run}` began at commit {base:.10}{of}, which {remote}/{target} does not have"))
                .with_hint(format!("push that first, or move the work with `flyball revise {run} --onto {remote}/{target}`")));
        }
        Ok(tip)
    }

    /// Makes a branch hold the files of `commit`, and returns the commit that it is then at, and whether that is new.
    pub(super) async fn push(
        &self,
        branch: &str,
        commit: &str,
        base: &str,
        caution: Caution,
    ) -> Result<(String, bool)> {
        let (repository, remote, tip) = (self.repository, self.remote, self.tips.get(branch));
        let mark = |commit: &str| format!("{PUSHED}/{commit}");
        if let Some(tip) = tip {
            let is_ours = tip == commit || repository.resolve(&mark(tip)).await?.is_some();
            // A commit that has only been made anew would cost the request its approvals.
            if is_ours
                && repository.has_same_files(tip, commit).await?
                && repository.contains(tip, base).await?
                && self.is_signed(tip).await? >= self.is_signed(commit).await?
            {
                return Ok((tip.clone(), false));
            }
            if !is_ours && caution == Caution::Usual {
                return Err(self.pushed_by_another(branch));
            }
        }
        repository.git_as_user(&["update-ref", &mark(commit), commit], "", &[]).await?;
        let lease =
            format!("--force-with-lease=refs/heads/{branch}:{}", tip.map_or("", String::as_str));
        let refspec = format!("{commit}:refs/heads/{branch}");
        match self
            .git(&["push", "--quiet", "--no-follow-tags", &lease, "--", remote, &refspec])
            .await
        {
            Ok(_) => Ok((commit.to_owned(), true)),
            Err(error) if error.message().contains("stale info") => {
                Err(self.pushed_by_another(branch))
            }
            Err(error) if error.message().contains("[remote rejected]") => {
                let hint = format!(
                    "if {branch} is protected, allow pushes and forced pushes to flyball/* on the forge, and publish again"
                );
                Err(Error::input(format!(
                    "remote `{remote}` refused the branch: {}",
                    error.message()
                ))
                .with_hint(hint))
            }
            Err(error) => Err(error),
        }
    }

    async fn is_signed(&self, commit: &str) -> Result<bool> {
        let text = self.repository.git_as_user(&["cat-file", "commit", commit], "", &[]).await?;
        Ok(text.lines().take_while(|line| !line.is_empty()).any(|line| line.starts_with("gpgsig")))
    }

    fn pushed_by_another(&self, branch: &str) -> Error {
        let remote = self.remote;
        Error::input(format!("someone else has pushed to {branch}, so it is left as it is"))
            .with_hint(format!("read it with `git fetch {remote} {branch}`; to replace it, publish again with --force"))
    }

    async fn git(&self, args: &[&str]) -> Result<String> {
        const REFUSALS: &[&str] = &[
            "Authentication failed",
            "could not read Username",
            "Permission denied",
            "error: 403",
        ];
        self.forge.git(args).await.map_err(|error| {
            match REFUSALS.iter().any(|it| error.message().contains(it)) {
                true => {
                    Error::input(format!("remote `{}` refused the login: {error}", self.remote))
                        .with_hint(format!(
                            "see that `git push --dry-run {}` works; or {}",
                            self.remote,
                            self.forge.login_hint()
                        ))
                }
                false => Error::new(ErrorKind::System, error)
                    .with_hint("mend that, and publish again; nothing is made twice"),
            }
        })
    }
}
