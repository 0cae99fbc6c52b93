//! Making sure that commands use the checkout's code, and not the user's own copy of it.
//!
//! A developer's tools often point at their clone. A check that follows such a pointer passes or
//! fails whatever a worker does. Search paths are turned to the checkout, and what cannot be turned
//! stops the run before it spends.

use std::path::Path;

use super::links;
use crate::checkout::{Checkout, Rights, python};
use crate::{Error, Result};

/// Each tool is asked where its packages are, since its settings can be in many files. The command
/// prints those paths that may be the user's, one on each line.
const TOOLS: &[(&str, &str, &str)] = &[
    (
        "Cargo.toml",
        r#"cargo tree --offline --workspace --prefix=none --color=never | sed -n 's/ (\*)$//; s/^[^/]*(\(\/.*\))$/\1/p'"#,
        "make that path relative to the repository, in `[patch]` or `paths` of Cargo's config or in the manifest",
    ),
    (
        "go.mod",
        r#"export GOPROXY=off; go list -m -f '{{.Dir}}'; go list -e -deps -test -f '{{with .Module}}{{.Dir}}{{end}}' ./..."#,
        "make that path relative in `go.work` or in the `replace` of `go.mod`, or start the checks with `GOWORK=off`",
    ),
];

impl Checkout<'_> {
    /// Fails, with the cure, if checks in this checkout of `commit` could run the user's own code.
    pub(crate) async fn require_own_code(&self, commit: &str, checks: &[&str]) -> Result<()> {
        let refuse = |cause: String, cure: &str| {
            Err(Error::system(format!(
                "the checks would test your own files and not the work, so no work was started: \
                 {cause}; {cure}, and start a new run"
            )))
        };
        if let Some(file) = self.fixed_python_install(checks) {
            return refuse(format!("{} points Python at them", file.display()), python::CURE);
        }
        for link in self.links().await? {
            if self.is_users_code(commit, &link).await? {
                let link = link.strip_prefix(self.tree()).unwrap_or(&link).display();
                return refuse(format!("the link {link} leads to them"), links::CURE);
            }
        }
        for (manifest, list, cure) in TOOLS {
            if ![self.tree(), self.workdir()].iter().any(|folder| folder.join(manifest).exists()) {
                continue;
            }
            // A check that sets this variable itself is not affected by a workspace.
            let own = if checks.iter().any(|it| it.contains("GOWORK=off")) {
                "export GOWORK=off;"
            } else {
                ""
            };
            let script =
                format!(r#"{{ {own} {list}; }} 2>/dev/null | grep -F "$FLYBALL_ROOT" | sort -u"#);
            let root = [("FLYBALL_ROOT", self.pool.repository.root().into())];
            for path in self.run_with(&script, Rights::Check, "", &root).await?.output.lines() {
                if self.is_users_code(commit, Path::new(path)).await? {
                    return refuse(format!("the build uses {path}"), cure);
                }
            }
        }
        Ok(())
    }

    /// Whether a path leads to committed files in the user's clone.
    async fn is_users_code(&self, commit: &str, path: &Path) -> Result<bool> {
        match self.pool.repository.inside(path) {
            Some(inside) if inside.as_os_str().is_empty() => Ok(true),
            Some(inside) => self.pool.repository.tracks(commit, &inside).await,
            None => Ok(false),
        }
    }
}
