//! Passing commits between repositories that share no disk.
//!
//! Whatever is pinned is pushed under the same name, and a node fetches the commits that it lacks.
//! A pin is named after its commit, so no ref ever moves and no two workers can disagree.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::MutexGuard;

use super::command::Oid;
use super::ref_names::{pin, pins};
use super::repository::{Remote, Repository};
use crate::name::Name;
use crate::{Error, Result};

/// The seconds between tries.
pub(crate) const BRIEFLY: &[u64] = &[1, 3];
/// A node's push is the last part of a paid call, so it is worth waiting out an outage.
pub(crate) const DOGGEDLY: &[u64] = &[1, 3, 10, 30, 60, 120, 120];
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);
const REFS_IN_A_FETCH: usize = 500;

impl Repository {
    /// Passes every commit of a run through a remote, so that its nodes can run in any repository
    /// that has the same one. `remote` is a name, a URL or a path, as git takes them.
    ///
    /// Only refs under `refs/flyball/` are written there, and no node makes a branch: see
    /// [`Workbench::deliver`](crate::Workbench::deliver). Fails if git cannot read the remote.
    pub async fn with_remote(mut self, remote: &str) -> Result<Self> {
        let remote = Remote { address: remote.to_owned(), turn: Arc::default() };
        let tried = self.talk(&remote, &["ls-remote"], &["refs/flyball/none".to_owned()]).await;
        tried.map_err(|error| {
            Error::invalid(format!(
                "the remote cannot be read; name one that git can reach without a prompt: {error}"
            ))
        })?;
        self.remote = Some(remote);
        Ok(self)
    }

    pub(crate) async fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.remote.as_ref()?.turn.lock().await)
    }

    pub(crate) async fn share(&self, run: &Name, commit: &str, waits: &[u64]) -> Result<()> {
        self.push(&[], format!("{commit}:{}", pin(run, commit)), waits).await
    }

    pub(crate) async fn shares_any(&self, run: &Name) -> Result<bool> {
        let Some(remote) = &self.remote else { return Ok(false) };
        Ok(!self.talk(remote, &["ls-remote"], &[format!("{}/*", pins(run))]).await?.is_empty())
    }

    /// Removes the run's pins from the remote, once there are none here.
    pub(crate) async fn unshare_all(&self, run: &Name) -> Result<()> {
        self.push(&["--prune"], format!("{0}/*:{0}/*", pins(run)), BRIEFLY).await
    }

    /// Fetches those of a run's pinned commits that are not here yet.
    pub(crate) async fn obtain(
        &self,
        run: &Name,
        commits: impl IntoIterator<Item = &Oid>,
    ) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let wanted: BTreeSet<_> = commits.into_iter().map(|commit| pin(run, commit)).collect();
        if self.missing(run, &wanted).await?.is_empty() {
            return Ok(());
        }
        let _turn = self.turn().await;
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--refmap=",
        ];
        for names in self.missing(run, &wanted).await?.chunks(REFS_IN_A_FETCH) {
            let refspecs: Vec<_> = names.iter().map(|name| format!("{name}:{name}")).collect();
            self.insist(remote, &fetch, &refspecs, BRIEFLY).await.map_err(|error| {
                Error::system(format!(
                    "a commit of run `{run}` is not to be had: the remote is down or is another, or the run was cleaned: {error}"
                ))
            })?;
        }
        Ok(())
    }

    /// Git writes a ref last, so unlike an object it shows that a fetch is complete.
    async fn missing<'a>(
        &self,
        run: &Name,
        names: &'a BTreeSet<String>,
    ) -> Result<Vec<&'a String>> {
        let pattern = match names.first() {
            None => return Ok(Vec::new()),
            Some(only) if names.len() == 1 => only,
            Some(_) => &pins(run),
        };
        let present = self.git(&["for-each-ref", "--format=%(refname)", pattern]).text().await?;
        let present: HashSet<_> = present.lines().collect();
        Ok(names.iter().filter(|name| !present.contains(name.as_str())).collect())
    }

    async fn push(&self, flags: &[&str], refspec: String, waits: &[u64]) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let push = ["push", "--quiet", "--no-verify", "--no-signed", "--no-follow-tags"];
        self.insist(remote, &[&push, flags].concat(), &[refspec], waits).await
    }

    async fn insist(
        &self,
        remote: &Remote,
        command: &[&str],
        refs: &[String],
        waits: &[u64],
    ) -> Result<()> {
        for wait in waits {
            match self.talk(remote, command, refs).await {
                Ok(_) => return Ok(()),
                Err(error) => tracing::debug!(%error, "the remote is tried again"),
            }
            tokio::time::sleep(Duration::from_secs(*wait)).await;
        }
        self.talk(remote, command, refs).await.map(drop)
    }

    async fn talk(&self, remote: &Remote, command: &[&str], refs: &[String]) -> Result<Vec<u8>> {
        let mut args = [command, &["--end-of-options", &remote.address]].concat();
        args.extend(refs.iter().map(String::as_str));
        let git = self.git(&args).online(&self.environment);
        let too_slow = |_| Error::system(format!("git {} took over 15 minutes", command[0]));
        tokio::time::timeout(TIME_LIMIT, git.bytes()).await.map_err(too_slow)?
    }
}
