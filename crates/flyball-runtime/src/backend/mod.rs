//! Where runs are kept and driven: in this process, or on a Temporal cluster.
//!
//! This folder must not know `Project`, nor how a run is shown.

#[cfg(feature = "temporal")]
mod cluster;
mod local;
mod run_lock;
mod watch;

use async_trait::async_trait;
#[cfg(feature = "temporal")]
pub(crate) use cluster::Remote;
use flyball_contracts::{Budget, Task};
use flyball_engine::{Decision, Event, Graph, Recording, Report};
use flyball_workbench::{Name, Order, Workbench};
pub(crate) use local::Local;
pub(crate) use run_lock::RunLock;
pub use watch::{Watch, suspend};

use crate::Result;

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

    async fn cancel(&self, id: &Name) -> Result<()>;

    async fn start(
        &self,
        id: &Name,
        graph: &Graph,
        task: &Task,
        watch: Watch<'_>,
    ) -> Result<Report>;

    async fn resume(
        &self,
        id: &Name,
        order: &Order,
        budget: Option<Budget>,
        watch: Watch<'_>,
    ) -> Result<Report>;

    /// Does what is left to do here for a run that is over.
    async fn wind_up(&self, id: &Name, report: &Report) -> Result<()>;

    /// Removes all of a run that is for Flyball to remove, but for its branch.
    async fn forget(&self, id: &Name) -> Result<()>;
}
