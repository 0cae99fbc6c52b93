//! Opening a project, which involves both its runs and its proposals.

use std::path::Path;

use flyball_engine::pools::Pools;
use flyball_workbench::{Environment, Repository};

use crate::Result;
use crate::runs::Project;

impl Project {
    /// Opens the repository that holds `dir`.
    ///
    /// Runs are kept in `state`, by default the folder `flyball` in the git directory. `checkouts`
    /// is a folder outside the repository, which several projects may share. Its pools are kept with
    /// its runs.
    pub async fn open(
        dir: impl AsRef<Path>,
        state: Option<&Path>,
        checkouts: impl AsRef<Path>,
        environment: Environment,
    ) -> Result<Self> {
        let repository = Repository::open(dir, environment).await?;
        Self::of(repository, state, checkouts.as_ref(), None)
    }

    /// Like [`open`](Self::open), but with pools that other projects may share.
    pub async fn open_with_pools(
        dir: impl AsRef<Path>,
        state: Option<&Path>,
        checkouts: impl AsRef<Path>,
        environment: Environment,
        pools: Pools,
    ) -> Result<Self> {
        let repository = Repository::open(dir, environment).await?;
        Self::of(repository, state, checkouts.as_ref(), Some(pools))
    }

    fn of(
        repository: Repository,
        state: Option<&Path>,
        checkouts: &Path,
        pools: Option<Pools>,
    ) -> Result<Self> {
        let state = state.map_or_else(|| repository.git_dir().join("flyball"), Path::to_owned);
        let project = Self::with_state(repository, state, checkouts, pools)?;
        project.settle_playbook();
        Ok(project)
    }
}
