//! Making a new run from the children of an earlier one.

use flyball_engine::Status;
use flyball_workbench::{Name, Order, Revision};
use serde_json::json;

use super::project::Project;
use crate::backend::{NewRun, Watch};
use crate::config::{Endpoints, ForkChanges, NewLimits};
use crate::views::{BACKLOG_LABEL, REVISES_LABEL, RunView};
use crate::{Error, ErrorKind, Result};

impl Project {
    /// Starts a run that revises one that has stopped, and drives it until it stops. The earlier run is not
    /// changed. The new one has the same workers, pools and limits, with nothing spent yet.
    pub async fn revise(
        &self,
        earlier: &Name,
        id: &Name,
        revision: &Revision,
        limits: NewLimits,
        watch: Watch<'_>,
    ) -> Result<RunView> {
        self.launch(&self.revised(earlier, id, revision, limits).await?, watch).await
    }

    /// Stores such a run, for a [host](Project::host) or a resume to drive.
    pub async fn enqueue_revision(
        &self,
        earlier: &Name,
        id: &Name,
        revision: &Revision,
        limits: NewLimits,
    ) -> Result<RunView> {
        RunView::of(
            &self.backend.enqueue(&self.revised(earlier, id, revision, limits).await?).await?,
        )
    }

    async fn revised(
        &self,
        earlier: &Name,
        id: &Name,
        revision: &Revision,
        limits: NewLimits,
    ) -> Result<NewRun> {
        let report = self.backend.report(earlier).await?;
        if report.status() == Status::Running {
            return Err(Error::new(ErrorKind::Busy, format!("run `{earlier}` is still running"))
                .with_hint("wait until it stops, or interrupt it"));
        }
        self.check_id_is_free(id).await?;
        let task = self.backend.workbench()?.revise(&report, id, revision).await?;
        let (order, budget) = (Order::of(&task)?, limits.apply(report.budget()));
        // The specialists that have passed are among the children already.
        let changes =
            ForkChanges::new().with_setting("node_overrides.fanout.specialists", json!([]));
        let graph = changes.graph(report.graph(), order.staff())?;
        let (config, pools) = (
            graph.config().parse().map_err(Error::input)?,
            Vec::from_iter(report.pools().map(str::to_owned)),
        );
        Endpoints::of(&order, self.environment())?.check_budget(&order, &config, budget, &pools)?;
        let mut labels = vec![(REVISES_LABEL, earlier.to_string())];
        labels.extend(report.label(BACKLOG_LABEL).map(|it| (BACKLOG_LABEL, it.to_owned())));
        Ok(NewRun { id: id.clone(), graph, task: task.with_budget(budget), pools, labels })
    }
}
