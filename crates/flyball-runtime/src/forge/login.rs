//! Finding the login that the user already has for a forge.

use std::process::Stdio;
use std::time::Duration;

use flyball_workbench::Repository;

use super::address::{Address, Kind};

/// A helper may wait for a person who is not there.
const PATIENCE: Duration = Duration::from_secs(30);

/// It has no `Debug`, so that it reaches no log.
pub(super) struct Login {
    pub(super) user: Option<String>,
    pub(super) secret: String,
    /// Where it was found, in words.
    pub(super) source: String,
}

impl Kind {
    /// A token is sent only to the kind of forge that its variable is for.
    pub(super) fn variables(self) -> &'static [&'static str] {
        match self {
            Self::GitHub => &["GH_TOKEN", "GITHUB_TOKEN"],
            Self::GitHubEnterprise => &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
            Self::Gitea => &["GITEA_TOKEN"],
        }
    }
}

impl Login {
    /// Looks in the variables, then asks GitHub's own program, and then git.
    pub(super) async fn find(repository: &Repository, address: &Address) -> Option<Self> {
        let token = |secret: &str, source: &str| Self {
            user: None,
            secret: secret.trim().into(),
            source: source.into(),
        };
        let environment = repository.environment();
        let mut variables = address.kind.variables().iter();
        if let Some(login) = variables.find_map(|name| Some(token(environment.get(name)?, name))) {
            return Some(login);
        }
        if address.kind != Kind::Gitea {
            let mut gh = tokio::process::Command::new("gh");
            gh.args(["auth", "token", "--hostname", address.site.host_str()?]);
            gh.env_clear().envs(environment.all()).stdin(Stdio::null()).kill_on_drop(true);
            if let Ok(Ok(said)) = tokio::time::timeout(PATIENCE, gh.output()).await
                && said.status.success()
            {
                return Some(token(&String::from_utf8_lossy(&said.stdout), "`gh auth`"));
            }
        }
        let question = format!("url={}\n", address.site);
        let fill = repository.git_as_user(
            &["credential", "fill"],
            &question,
            &[("GCM_INTERACTIVE", "never")],
        );
        let answer = tokio::time::timeout(PATIENCE, fill).await.ok()?.ok()?;
        let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
        let user = field("username=").map(str::to_owned);
        Some(Self { user, ..token(field("password=")?, "git's credentials") })
    }
}
