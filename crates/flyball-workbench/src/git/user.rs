//! What git does with the user's own identity, signing key, hooks and logins.

use std::path::PathBuf;
use std::time::Duration;

use flyball_contracts::Timestamp;
use serde::{Deserialize, Serialize};

use super::command::{Git, Oid};
use super::repository::{Repository, dated};
use crate::{Error, Result};

/// At night nobody is there to type a passphrase or touch a key.
const TIME_TO_SIGN: Duration = Duration::from_secs(60);

/// The user's name for commits. A run stores it, so that a worker on another machine uses it too.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Author {
    name: String,
    email: String,
}

/// Makes commits as the user's own `git commit` would, but runs no hook.
pub(crate) struct Signer<'a> {
    repository: &'a Repository,
    author: Option<&'a Author>,
    signs: bool,
    /// Why it has stopped signing, if it has.
    pub(crate) failure: Option<Error>,
}

impl Repository {
    fn user_git(&self, args: &[&str]) -> Git {
        Git::as_user(&self.environment, self.root(), args)
    }

    /// Runs git as the user, and returns what it printed. The error holds what it said.
    #[doc(hidden)]
    pub async fn git_as_user(
        &self,
        args: &[&str],
        input: &str,
        variables: &[(&str, &str)],
    ) -> Result<String> {
        self.user_git(args).envs(variables.iter().copied()).reading(input)?.text().await
    }

    /// `None` if the user has not told git who they are.
    pub(crate) async fn author(&self) -> Option<Author> {
        // Without this setting, git would make up an address from the name of the machine.
        let identity = self.user_git(&["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]);
        let identity = identity.text().await.ok()?;
        let (name, rest) = identity.split_once(" <")?;
        Some(Author { name: name.to_owned(), email: rest.split_once('>')?.0.to_owned() })
    }

    pub(crate) async fn signer<'a>(&'a self, author: Option<&'a Author>) -> Signer<'a> {
        let signs = self.user_git(&["config", "--type=bool", "commit.gpgSign"]).text().await;
        Signer {
            repository: self,
            author,
            signs: signs.is_ok_and(|it| it == "true"),
            failure: None,
        }
    }

    /// The folder of the hooks that the user's own commits run.
    pub(crate) async fn hooks(&self) -> Result<PathBuf> {
        let path = self.user_git(&["rev-parse", "--path-format=absolute", "--git-path", "hooks"]);
        Ok(path.text().await?.into())
    }
}

impl Signer<'_> {
    /// A commit that cannot be signed is made all the same, so that the work is delivered.
    pub(crate) async fn commit(
        &mut self,
        tree: &str,
        parent: &str,
        message: &str,
        made: Timestamp,
    ) -> Result<Oid> {
        let repository = self.repository;
        let Some(Author { name, email }) = self.author else {
            return repository.commit(tree, &[parent], message, made).await;
        };
        let identity = [
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_COMMITTER_EMAIL", email),
        ];
        let commit = |signing| {
            let durably = "core.fsync=committed";
            let args = ["-c", durably, "commit-tree", signing, "-p", parent, "-m", message, tree];
            repository.user_git(&args).envs(identity).envs(dated(made)).text()
        };
        if self.signs && self.failure.is_none() {
            match tokio::time::timeout(TIME_TO_SIGN, commit("--gpg-sign")).await {
                Ok(Ok(signed)) => return Ok(signed),
                Ok(Err(error)) => self.failure = Some(error),
                Err(_) => self.failure = Some(Error::system("the key gave no answer in a minute")),
            }
        }
        commit("--no-gpg-sign").await
    }
}
