use std::path::{Path, PathBuf};
use std::sync::Arc;

use flyball_support::bubblewrap::Bubblewrap;
use tempfile::TempDir;

use super::stack_cache::StackCache;
use crate::Result;
use crate::checkout::Pool;
use crate::error::At;
use crate::files::remove_folder;
use crate::git::Repository;
use crate::name::Name;
use crate::sandbox::Overlaps;
use crate::spec::{Frame, Rules};

/// What all the nodes of one workbench share: the repository, and the folder for checkouts of it.
#[derive(Debug, Clone)]
pub(crate) struct Workspace {
    pub(crate) repository: Repository,
    checkouts: PathBuf,
    /// Folders of the caller's that hold the work of other runs.
    pub(crate) private: Vec<PathBuf>,
    _temporary: Option<Arc<TempDir>>,
    pub(super) stacked: Arc<StackCache>,
    pub(crate) overlaps: Arc<Overlaps>,
}

impl Workspace {
    pub(crate) fn new(repository: Repository, checkouts: PathBuf) -> Self {
        let checkouts = std::path::absolute(&checkouts).unwrap_or(checkouts);
        let (stacked, overlaps) = Default::default();
        Self { repository, checkouts, private: Vec::new(), _temporary: None, stacked, overlaps }
    }

    /// Keeps the checkouts in a new folder inside `parent`, which goes when the last clone is dropped.
    pub(crate) fn temporary(repository: Repository, parent: &Path) -> Result<Self> {
        let made =
            std::fs::create_dir_all(parent).and_then(|()| TempDir::with_prefix_in("", parent));
        let folder = Arc::new(made.at(parent)?);
        Ok(Self {
            _temporary: Some(folder.clone()),
            ..Self::new(repository, folder.path().join("runs"))
        })
    }

    /// The folders in which the answer to a case might be found. For any other task there are none.
    pub(crate) async fn hidden(&self, rules: &Rules) -> Result<Vec<PathBuf>> {
        if rules.case.is_none() {
            return Ok(Vec::new());
        }
        let own = self.private.iter().chain([&self.checkouts]).cloned();
        Ok(self.repository.copies().await?.into_iter().chain(own).collect())
    }

    pub(crate) fn pool<'a>(
        &'a self,
        run: &Name,
        frame: &'a Frame,
        bubblewrap: Option<&'a Bubblewrap>,
        hidden: &'a [PathBuf],
    ) -> Pool<'a> {
        Pool {
            repository: &self.repository,
            base: &frame.base,
            rules: &frame.rules,
            confinement: frame.rules.confinement.as_ref(),
            bubblewrap,
            hidden,
            overlaps: &self.overlaps,
            dir: self.checkouts_of(run),
        }
    }

    /// Removes a run's checkouts, and says whether it had any.
    pub(crate) async fn remove_checkouts(&self, run: &Name) -> Result<bool> {
        let dir = self.checkouts_of(run);
        let existed = dir.exists();
        remove_folder(&dir).await?;
        // This fails while another run has a folder in it, as it should.
        let _ = std::fs::remove_dir(&self.checkouts);
        Ok(existed)
    }

    pub(crate) fn checkouts_of(&self, run: &Name) -> PathBuf {
        self.checkouts.join(run.as_str())
    }
}
