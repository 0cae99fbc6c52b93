//! Sending a project's runs to a Temporal cluster.

use std::sync::Arc;

use flyball_temporal::Cluster;
use flyball_workbench::Workbench;

use super::project::Project;
use crate::Result;
use crate::backend::Remote;

impl Project {
    /// Has the actions on one run, such as [`Project::start`] and [`Project::answer`], go to a
    /// cluster. Listings, forks, proposals and the co-worker still concern the runs kept here.
    ///
    /// `remote` is the git remote that the workers use. Without one, a run can be read, answered
    /// and cancelled, but no commit can be sent or fetched.
    pub async fn on_cluster(mut self, cluster: Cluster, remote: Option<&str>) -> Result<Self> {
        let mut workbench = None;
        if let Some(remote) = remote {
            let repository = self.repository().clone().with_remote(remote).await?;
            workbench = Some(Workbench::new(repository, &self.own_checkouts));
        }
        self.backend = Arc::new(Remote { cluster, local: self.backend.clone(), workbench });
        Ok(self)
    }
}
