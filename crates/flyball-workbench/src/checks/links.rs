//! Links, such as those that `npm link` and workspaces put in `node_modules`.

use std::path::PathBuf;

use crate::Result;
use crate::checkout::Checkout;
use crate::files::{entries, name_of};

pub(super) const CURE: &str = "let each checkout install its own packages, with a line such as \
                               `setup = [\"npm ci\"]`, or use `copy` in place of the link";

impl Checkout<'_> {
    /// The links among the checkout's files, and among the packages that Node would find from there.
    pub(super) async fn links(&self) -> Result<Vec<PathBuf>> {
        let list = self.git(&["ls-files", "-z", "--cached", "--others", "--directory"])?;
        let mut paths: Vec<_> = list.paths().await?.iter().map(|it| self.tree().join(it)).collect();

        let environment = &self.pool.repository.environment;
        let is_passed = self.pool.rules.pass_env.iter().any(|name| name == "NODE_PATH");
        let named =
            environment.paths("NODE_PATH").filter(|it| is_passed && self.twin_of(it).is_none());
        let above = self.dir.ancestors().map(|folder| folder.join("node_modules"));
        let own = paths.iter().filter(|path| name_of(path) == "node_modules").cloned();
        let packages = own.chain(above).chain(named).flat_map(|folder| entries(&folder));
        let packages: Vec<_> = packages.collect();
        let scoped = packages.iter().filter(|path| name_of(path).starts_with('@'));
        paths.extend(scoped.flat_map(|scope| entries(scope)));
        paths.extend(packages);
        paths.retain(|path| path.is_symlink());
        Ok(paths)
    }
}
