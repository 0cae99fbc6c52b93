//! Where runs are kept and driven: in this process, or on a Temporal cluster.
//!
//! This folder must not know `Project`, nor how a run is shown.

#[cfg(feature = "temporal")]
mod cluster;
mod local;
mod run_lock;
mod watch;

use std::num::NonZeroUsize;

use async_trait::async_trait;
#[cfg(feature = "temporal")]
pub(crate) use cluster::Remote;
use flyball_contracts::{Budget, Task, Usd};
use flyball_engine::{Decision, Event, Graph, Recording, Report};
use flyball_workbench::{Name, Order, Overrides, Workbench};
pub(crate) use local::{Local, is_another};
pub(crate) use run_lock::RunLock;
pub(crate) use watch::forward;
pub use watch::{Watch, suspend};

use crate::Result;

/// The label that holds the path of a run's repository, by which spend can be summed.
pub const REPOSITORY_LABEL: &str = "repository";

/// All that a run is started with.
pub(crate) struct NewRun {
    pub(crate) id: Name,
    pub(crate) graph: Graph,
    pub(crate) task: Task,
    pub(crate) pools: Vec<String>,
    pub(crate) labels: Vec<(&'static str, String)>,
}

#[async_trait]
pub(crate) trait Backend: std::fmt::Debug + Send + Sync {
    /// The workbench that can reach the runs' commits.
    fn workbench(&self) -> Result<&Workbench>;

    /// Whether anything of a run is left under this id.
    async fn has_run(&self, id: &Name) -> Result<bool>;

    async fn report(&self, id: &Name) -> Result<Report>;

    async fn history(&self, id: &Name) -> Result<Vec<Event>>;

    async fn export(&self, id: &Name) -> Result<Recording>;

    async fn answer(&self, id: &Name, question: &str, decision: &Decision) -> Result<()>;

    async fn set_budget(&self, id: &Name, budget: Budget) -> Result<()>;

    /// Records a change that is to come before a resume. `order` is as it stands with the change.
    async fn change(
        &self,
        id: &Name,
        order: &Order,
        parallel: Option<NonZeroUsize>,
        overrides: Option<&Overrides>,
    ) -> Result<()>;

    async fn cancel(&self, id: &Name) -> Result<()>;

    /// Books the spend of a run that is over, in case its last driver could not.
    async fn conclude(&self, _id: &Name) -> Result<()> {
        Ok(())
    }

    /// The smallest limit among these pools, if that can be known here. Fails if one does not exist.
    async fn pool_limit(&self, pools: &[String]) -> Result<Option<Usd>>;

    async fn start(&self, new: &NewRun, watch: Watch<'_>) -> Result<Report>;

    /// Leaves a new run for a host or for the workers.
    async fn enqueue(&self, new: &NewRun) -> Result<Report>;

    async fn resume(
        &self,
        id: &Name,
        order: &Order,
        budget: Option<Budget>,
        watch: Watch<'_>,
    ) -> Result<Report>;

    /// Puts what has passed on the branch of a run that has stopped, if its checks can run here.
    async fn deliver_passed(&self, _report: &Report) -> Result<()> {
        Ok(())
    }

    /// Does what is left to do here for a run that is over.
    async fn wind_up(&self, id: &Name, report: &Report) -> Result<()>;

    /// Removes all of a run that is for Flyball to remove, but for its branch.
    async fn forget(&self, id: &Name) -> Result<()>;
}
