//! Making sure that commands use the checkout's code, and not the user's own copy of it.
//!
//! A developer's tools often point at their clone. A check that follows such a pointer passes or
//! fails whatever a worker does. Search paths are turned to the checkout, and what cannot be turned
//! stops the run before it spends.

mod links;
pub(crate) mod python;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::checkout::Checkout;
use crate::shell::Rights;
use crate::{Error, Result};

/// The variables in which languages look for code.
const SEARCH_PATHS: &[&str] =
    &["CLASSPATH", "GOWORK", "MYPYPATH", "NODE_PATH", "PERL5LIB", "PYTHONPATH", "RUBYLIB"];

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
    /// The search paths for a command, with the checkout in place of the user's files.
    pub(crate) fn search_paths(
        &self,
        script: &str,
        rights: Rights<'_>,
    ) -> Vec<(&'static str, OsString)> {
        let environment = &self.pool.repository.environment;
        // The user's folder stays behind its twin, since it may also hold tools that are ignored.
        let programs =
            environment.paths("PATH").flat_map(|it| self.twin_of(&it).into_iter().chain([it]));
        let mut lists = vec![("PATH", programs.collect::<Vec<_>>())];
        for &name in SEARCH_PATHS {
            let is_passed = self.pool.rules.pass_env.iter().any(|passed| passed == name);
            let kept = environment.paths(name).filter_map(|path| {
                let is_relative = path.is_relative() && !path.as_os_str().is_empty();
                self.twin_of(&path).or((is_passed || is_relative).then_some(path))
            });
            let mut paths: Vec<_> = kept.collect();
            // An installer that found the project on this path would take it for installed.
            if name == "PYTHONPATH" && !matches!(rights, Rights::Setup) {
                paths.extend(self.python_sources(script));
            }
            lists.push((name, paths));
        }
        let lists = lists.into_iter().filter(|(_, paths)| !paths.is_empty());
        lists.filter_map(|(name, paths)| Some((name, std::env::join_paths(paths).ok()?))).collect()
    }

    /// The place in the checkout that matches one among the user's files, if it has one.
    fn twin_of(&self, path: &Path) -> Option<PathBuf> {
        let inside = self.pool.repository.inside(path)?;
        Some(self.tree().join(inside).components().collect::<PathBuf>())
            .filter(|twin| twin.exists())
    }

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

/// What a folder holds, or nothing if it cannot be read.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
