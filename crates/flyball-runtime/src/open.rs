//! Opening a project, which involves both its runs and its proposals.

use std::path::Path;

use flyball_workbench::{Environment, Repository};

use crate::Result;
use crate::runs::Project;

impl Project {
    /// Opens the repository that holds `dir`.
    ///
    /// Runs are kept in `state`, by default the folder `flyball` in the git directory. `checkouts`
    /// is a folder outside the repository, which several projects may share.
    pub async fn open(
        dir: impl AsRef<Path>,
        state: Option<&Path>,
        checkouts: impl AsRef<Path>,
        environment: Environment,
    ) -> Result<Self> {
        let repository = Repository::open(dir, environment).await?;
        let state = state.map_or_else(|| repository.git_dir().join("flyball"), Path::to_owned);
        let project = Self::with_state(repository, state, checkouts.as_ref())?;
        project.settle_playbook();
        Ok(project)
    }
}
