//! Finding a forge's API from the address of a remote.

use flyball_workbench::Repository;
use reqwest::Url;

use crate::{Error, Result};

/// The setting of git that names the API, where the remote's address does not lead to it.
pub(super) const API_SETTING: &str = "flyball.api";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    GitHub,
    GitHubEnterprise,
    Gitea,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) kind: Kind,
    /// The repository in the API, such as `https://api.github.com/repos/OWNER/NAME`.
    pub(super) api: Url,
    /// What git knows its login by. It may hold that login, so it is never shown.
    pub(super) site: Url,
}

impl Address {
    pub(super) async fn of(repository: &Repository, remote: &str) -> Result<Self> {
        let git = async |args: &[&str]| repository.git_as_user(args, "", &[]).await;
        let Ok(url) = git(&["remote", "get-url", "--", remote]).await else {
            let hint = match git(&["remote"]).await?.replace('\n', ", ").as_str() {
                "" => format!("add it with `git remote add {remote} URL`"),
                others => format!("name one of {others} with --remote"),
            };
            return Err(
                Error::input(format!("the repository has no remote `{remote}`")).with_hint(hint)
            );
        };
        Self::parse(&url, git(&["config", API_SETTING]).await.ok().as_deref()).ok_or_else(|| {
            Error::input(format!("the address of remote `{remote}` names no repository on a forge"))
                .with_hint(format!("name another with --remote, or the forge's API with `git config {API_SETTING} URL`"))
        })
    }

    fn parse(remote: &str, api: Option<&str>) -> Option<Self> {
        let url = match remote.split_once(':') {
            _ if remote.starts_with('/') => Url::from_file_path(remote).ok()?,
            Some((host, path)) if !path.starts_with("//") => {
                format!("ssh://{host}/{path}").parse().ok()?
            }
            _ => remote.parse().ok()?,
        };
        let segments: Vec<_> = url.path_segments()?.filter(|it| !it.is_empty()).collect();
        let [prefix @ .., owner, name] = &segments[..] else { return None };
        let api = api.map(Url::parse).transpose().ok()?;
        let site: Url = match (url.scheme(), &api) {
            ("http" | "https", _) => url.clone(),
            (_, Some(api)) if api.host_str() != Some("api.github.com") => api.join("/").ok()?,
            (_, Some(_)) => "https://github.com".parse().ok()?,
            (_, None) => {
                format!("https://{}", url.host_str()?.trim_start_matches("ssh.")).parse().ok()?
            }
        };
        let root = match api {
            Some(api) => api.as_str().trim_end_matches('/').to_owned(),
            None if site.host_str() == Some("github.com") => "https://api.github.com".to_owned(),
            None => {
                let prefix: String = prefix.iter().map(|part| format!("/{part}")).collect();
                format!("{}{prefix}/api/v1", site.origin().ascii_serialization())
            }
        };
        let kind = match &root[..] {
            "https://api.github.com" => Kind::GitHub,
            root if root.ends_with("/api/v1") => Kind::Gitea,
            _ => Kind::GitHubEnterprise,
        };
        let api = format!("{root}/repos/{owner}/{}", name.strip_suffix(".git").unwrap_or(name));
        Some(Self { kind, api: api.parse().ok()?, site })
    }
}

#[cfg(test)]
#[test]
fn every_way_to_write_a_remote_leads_to_its_api() {
    let github = "GitHub https://api.github.com/repos/o/r";
    for (remote, api, expected) in [
        ("https://github.com/o/r", None, github),
        ("https://me:secret@github.com/o/r.git/", None, github),
        ("git@github.com:o/r.git", None, github),
        ("ssh://git@ssh.github.com:443/o/r.git", None, github),
        ("work-alias:o/r", Some("https://api.github.com/"), github),
        (
            "http://me:secret@localhost:3000/git/o/r.git",
            None,
            "Gitea http://localhost:3000/git/api/v1/repos/o/r",
        ),
        ("ssh://git@forge.test:2222/o/r.git", None, "Gitea https://forge.test/api/v1/repos/o/r"),
        (
            "git@forge.test:o/r",
            Some("https://forge.test/api/v3"),
            "GitHubEnterprise https://forge.test/api/v3/repos/o/r",
        ),
        ("/srv/git/r.git", None, ""),
        ("../r", None, ""),
        ("https://github.com/r", None, ""),
    ] {
        let found = Address::parse(remote, api).map(|it| format!("{:?} {}", it.kind, it.api));
        assert_eq!(found.unwrap_or_default(), expected, "{remote}");
    }
}
