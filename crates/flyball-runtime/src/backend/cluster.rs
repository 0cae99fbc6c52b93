//! Runs on a Temporal cluster, whose workers pass commits through a git remote.

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use flyball_contracts::{Budget, Usd};
use flyball_engine::{Decision, ErrorKind, Event, Recording, Report, Status};
use flyball_temporal::{Cluster, Run};
use flyball_workbench::{Name, Order, Overrides, Workbench};

use super::watch::{Watch, forward};
use super::{Backend, NewRun};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Remote {
    pub(crate) cluster: Cluster,
    /// The local backend, whose runs have their refs and branches in the same repository.
    pub(crate) local: Arc<dyn Backend>,
    /// `None` without a git remote.
    pub(crate) workbench: Option<Workbench>,
}

impl Remote {
    async fn follow<'a, Fut: Future<Output = flyball_engine::Result<Report>>>(
        &'a self,
        id: &Name,
        watch: Watch<'a>,
        drive: impl FnOnce(Run<'a>) -> Fut,
    ) -> Fut::Output {
        let run = self.cluster.run(id.as_str()).interrupt_on(watch.interrupt);
        let mut run = if watch.is_detached { run.detached() } else { run };
        forward(run.events(), watch.on_event, drive(run)).await
    }
}

#[async_trait]
impl Backend for Remote {
    fn workbench(&self) -> Result<&Workbench> {
        self.workbench.as_ref().ok_or_else(|| {
            Error::input("commits reach the workers through a git remote, and none is named")
                .with_hint("pass the one that the workers use with --remote, or set FLYBALL_REMOTE")
        })
    }

    async fn has_run(&self, id: &Name) -> Result<bool> {
        if self.local.has_run(id).await? || self.cluster.has_run(id.as_str()).await? {
            return Ok(true);
        }
        // Another queue, or a run that Temporal has let go, may have the name on the remote.
        let Some(workbench) = &self.workbench else { return Ok(false) };
        Ok(workbench.has_sent(id).await?)
    }

    async fn report(&self, id: &Name) -> Result<Report> {
        self.cluster.report(id.as_str()).await.map_err(Error::on_cluster)
    }

    async fn history(&self, id: &Name) -> Result<Vec<Event>> {
        self.cluster.history(id.as_str()).await.map_err(Error::on_cluster)
    }

    async fn export(&self, id: &Name) -> Result<Recording> {
        self.cluster.export(id.as_str()).await.map_err(Error::on_cluster)
    }

    async fn answer(&self, id: &Name, question: &str, decision: &Decision) -> Result<()> {
        self.cluster.answer(id.as_str(), question, decision).await.map_err(Error::on_cluster)
    }

    async fn set_budget(&self, id: &Name, budget: Budget) -> Result<()> {
        self.cluster.set_budget(id.as_str(), budget).await.map_err(Error::on_cluster)
    }

    async fn change(
        &self,
        id: &Name,
        _: &Order,
        parallel: Option<NonZeroUsize>,
        overrides: Option<&Overrides>,
    ) -> Result<()> {
        let id = id.as_str();
        if let Some(overrides) = overrides {
            self.cluster.set_overrides(id, overrides).await.map_err(Error::on_cluster)?;
        }
        if let Some(parallel) = parallel {
            self.cluster.set_parallel(id, parallel).await.map_err(Error::on_cluster)?;
        }
        Ok(())
    }

    async fn cancel(&self, id: &Name) -> Result<()> {
        self.cluster.cancel(id.as_str()).await.map_err(Error::on_cluster)
    }

    /// The workers have the pools, and refuse a run that names one that they lack.
    async fn pool_limit(&self, _: &[String]) -> Result<Option<Usd>> {
        Ok(None)
    }

    async fn enqueue(&self, new: &NewRun) -> Result<Report> {
        self.start(new, Watch::new().detached()).await
    }

    async fn start(&self, new: &NewRun, watch: Watch<'_>) -> Result<Report> {
        let NewRun { id, graph, task, pools, .. } = new;
        let (workbench, order, mut watch) = (self.workbench()?, Order::of(task)?, watch);
        tokio::select! {
            sent = workbench.send(id, &order) => sent?,
            () = &mut watch.interrupt => return Err(Error::input("stopped before the run began")),
        }
        let start = |run| pools.iter().fold(run, Run::pool).only_if_new().graph(graph, task);
        let run = self.follow(id, watch, start).await;
        let is_refused = run.as_ref().is_err_and(|error| error.kind() != ErrorKind::RunExists);
        if is_refused && matches!(self.cluster.has_run(id.as_str()).await, Ok(false)) {
            workbench.release_commits(id).await?;
        }
        run.map_err(Error::on_cluster)
    }

    async fn resume(
        &self,
        id: &Name,
        _: &Order,
        budget: Option<Budget>,
        watch: Watch<'_>,
    ) -> Result<Report> {
        if !watch.is_detached {
            self.workbench()?;
        }
        let resume = |run| match budget {
            Some(budget) => Run::budget(run, budget).resume(),
            None => Run::resume(run),
        };
        self.follow(id, watch, resume).await.map_err(Error::on_cluster)
    }

    async fn wind_up(&self, _: &Name, report: &Report) -> Result<()> {
        if report.status() == Status::Completed {
            self.workbench()?.deliver(report).await?;
        }
        Ok(())
    }

    /// Temporal removes the journal, when the namespace's retention is over.
    async fn forget(&self, id: &Name) -> Result<()> {
        if self.local.has_run(id).await? {
            return Err(Error::input(format!("a run on this machine has the id `{id}` too"))
                .with_hint("clean that one first"));
        }
        Ok(self.workbench()?.release_commits(id).await?)
    }
}
