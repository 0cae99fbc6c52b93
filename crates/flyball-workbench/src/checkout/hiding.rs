//! Keeping the answer to a case from every command, even an unconfined one.

use std::path::PathBuf;

use flyball_support::bubblewrap::View;
use flyball_support::confine::{Allowance, all_but};

use super::python;
use super::tree::Checkout;

/// Compilers keep what they have built of the user's later commits here.
const BUILD_CACHES: &[&str] = &[
    "~/.cache/bazel",
    "~/.cache/ccache",
    "~/.cache/go-build",
    "~/.cache/sccache",
    "~/.cache/zig",
    "~/.ccache",
    "~/.gradle/caches/build-cache-1",
    "$CARGO_TARGET_DIR/",
    "$CCACHE_DIR/",
    "$GOCACHE/",
    "$PYTHONPYCACHEPREFIX/",
    "$SCCACHE_DIR/",
    "$XDG_CACHE_HOME/ccache",
    "$XDG_CACHE_HOME/go-build",
    "$XDG_CACHE_HOME/sccache",
];

impl Checkout<'_> {
    /// Takes the pool's hidden folders and the build caches out of what a command could otherwise see
    /// and write. `None` stands for all that the user can.
    pub(super) fn hiding(&self, rights: Option<(Allowance, View)>) -> (Allowance, View) {
        let (mut allowance, mut view) = rights.unwrap_or_else(|| {
            let writable = vec!["/".into(), self.dir.clone()];
            (Allowance { writable, has_network: true, readable: None }, View::default())
        });
        let environment = &self.pool.repository.environment;
        let caches = BUILD_CACHES.iter().filter_map(|path| environment.expand(path));
        let caches: Vec<_> = caches.filter(|path| path.is_dir()).collect();
        let hidden = [self.pool.hidden, &caches].concat();
        let hidden: Vec<_> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let is_hidden = |path: &PathBuf| {
            path.canonicalize().is_ok_and(|real| hidden.iter().any(|it| real.starts_with(it)))
        };

        let kept: Vec<_> = self.installed_tools().filter(is_hidden).collect();
        view.readable.retain(|path| !is_hidden(path));
        view.readable.extend(kept.iter().cloned());
        view.hidden.extend_from_slice(self.pool.hidden);
        view.scratch.extend(caches);
        allowance.writable.retain(|path| !is_hidden(path) || path.starts_with(&self.pool.dir));
        if self.pool.bubblewrap.is_none() {
            let own = allowance.writable.iter().filter(|path| path.starts_with(&self.pool.dir));
            allowance.readable = Some(own.cloned().chain(all_but(&hidden)).chain(kept).collect());
        }
        (allowance, view)
    }

    /// The checks may need tools that the user has installed inside their clone.
    fn installed_tools(&self) -> impl Iterator<Item = PathBuf> {
        let repository = self.pool.repository;
        let at_top =
            repository.root().read_dir().into_iter().flatten().flatten().map(|it| it.path());
        let on_path = repository.environment.paths("PATH").filter_map(|programs| {
            let folder = programs.parent()?;
            (folder.ends_with("node_modules") || python::is_environment(folder))
                .then(|| folder.into())
        });
        let tools = at_top.filter(|folder| python::is_environment(folder)).chain(on_path);
        tools.filter(|folder| !python::holds_copied_source(folder))
    }
}
