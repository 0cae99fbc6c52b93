//! Runs in this process, on the embedded engine.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::{Budget, Usd};
use flyball_engine::pools::Pools;
use flyball_engine::{Decision, Engine, ErrorKind, Event, Nodes, Recording, Report, Run};
use flyball_workbench::{Name, Order, Overrides, Repository, Workbench};

use super::run_lock::RunLock;
use super::watch::Watch;
use super::{Backend, NewRun, REPOSITORY_LABEL};
use crate::config::Endpoints;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Local {
    pub(crate) engine: Engine,
    pub(crate) pools: Pools,
    pub(crate) workbench: Workbench,
    /// Whether the runs are kept outside the git directory, where other repositories may keep theirs too.
    pub(crate) is_shared: bool,
}

impl Local {
    fn new_run(&self, new: &NewRun) -> Run<'_> {
        let root = self.workbench.repository().root().to_string_lossy();
        let run = self.engine.run(new.id.as_str()).only_if_new().label(REPOSITORY_LABEL, root);
        let run = new.labels.iter().fold(run, |run, (key, value)| run.label(*key, value));
        new.pools.iter().fold(run, Run::pool)
    }

    async fn refuse_if_driven(&self, id: &Name) -> Result<()> {
        let busy =
            || flyball_engine::Error::new(ErrorKind::Busy, format!("run `{id}` has a driver"));
        if self.engine.is_driven(id.as_str()).await? { Err(busy().into()) } else { Ok(()) }
    }

    fn nodes(&self, order: &Order) -> Result<Nodes<'static>> {
        Endpoints::of(order, self.workbench.repository().environment())?.nodes(&self.workbench)
    }
}

/// Whether the repository that a run was started in is still there, and is not this one. Several may
/// share a state folder, and one may have been moved.
pub(crate) async fn is_another(repository: &Repository, home: &str) -> bool {
    if home.is_empty() || repository.root() == Path::new(home) {
        return false;
    }
    let other = Repository::open(home, repository.environment().clone()).await;
    other.is_ok_and(|other| other.git_dir() != repository.git_dir())
}

#[async_trait]
impl Backend for Local {
    fn workbench(&self) -> Result<&Workbench> {
        Ok(&self.workbench)
    }

    async fn has_run(&self, id: &Name) -> Result<bool> {
        match self.engine.is_driven(id.as_str()).await {
            Err(error) if error.kind() == ErrorKind::UnknownRun => Ok(false),
            known => Ok(known.map(|_| true)?),
        }
    }

    async fn report(&self, id: &Name) -> Result<Report> {
        let report = self.engine.report(id.as_str()).await?;
        let home = report.label(REPOSITORY_LABEL).unwrap_or_default();
        if self.is_shared && is_another(self.workbench.repository(), home).await {
            return Err(Error::input(format!("run `{id}` belongs to the repository {home}"))
                .with_hint("go there, or name it with -C"));
        }
        Ok(report)
    }

    async fn history(&self, id: &Name) -> Result<Vec<Event>> {
        Ok(self.engine.history(id.as_str()).await?)
    }

    async fn export(&self, id: &Name) -> Result<Recording> {
        Ok(self.engine.export(id.as_str()).await?)
    }

    async fn answer(&self, id: &Name, question: &str, decision: &Decision) -> Result<()> {
        Ok(self.engine.answer(id.as_str(), question, decision).await?)
    }

    async fn set_budget(&self, id: &Name, budget: Budget) -> Result<()> {
        Ok(self.engine.set_budget(id.as_str(), budget).await?)
    }

    async fn change(
        &self,
        id: &Name,
        order: &Order,
        parallel: Option<NonZeroUsize>,
        overrides: Option<&Overrides>,
    ) -> Result<()> {
        // Nothing is recorded if the resume is going to be refused.
        self.refuse_if_driven(id).await?;
        self.nodes(order).map(drop)?;
        if let Some(overrides) = overrides {
            self.engine.set_overrides(id.as_str(), overrides).await?;
        }
        if let Some(parallel) = parallel {
            self.engine.set_parallel(id.as_str(), parallel).await?;
        }
        Ok(())
    }

    /// Gives a live driver a few seconds to stop its workers.
    async fn cancel(&self, id: &Name) -> Result<()> {
        self.engine.cancel(id.as_str()).await?;
        for _ in 0..200 {
            if !self.engine.is_driven(id.as_str()).await? {
                break;
            }
            RunLock::wake_holders(self.workbench.repository(), id);
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    }

    async fn conclude(&self, id: &Name) -> Result<()> {
        Ok(self.engine.conclude(id.as_str()).await?)
    }

    async fn pool_limit(&self, pools: &[String]) -> Result<Option<Usd>> {
        let mut limits = Vec::new();
        for name in pools {
            limits.push(self.pools.get(name).await?.pool().limit());
        }
        Ok(limits.into_iter().min())
    }

    async fn start(&self, new: &NewRun, watch: Watch<'_>) -> Result<Report> {
        let _lock = RunLock::shared(self.workbench.repository(), &new.id).await?;
        let nodes = self.nodes(&Order::of(&new.task)?)?;
        Ok(watch.follow(self.new_run(new), |run| run.graph(&new.graph, &new.task, &nodes)).await?)
    }

    async fn enqueue(&self, new: &NewRun) -> Result<Report> {
        Ok(self.new_run(new).enqueue(&new.graph, &new.task).await?)
    }

    async fn resume(
        &self,
        id: &Name,
        order: &Order,
        budget: Option<Budget>,
        watch: Watch<'_>,
    ) -> Result<Report> {
        let _lock = RunLock::shared(self.workbench.repository(), id).await?;
        let mut run = self.engine.run(id.as_str());
        if let Some(budget) = budget {
            run = run.budget(budget);
        }
        let nodes = self.nodes(order)?;
        Ok(watch.follow(run, |run| run.resume(&nodes)).await?)
    }

    async fn deliver_passed(&self, report: &Report) -> Result<()> {
        let _lock = RunLock::shared(self.workbench.repository(), &report.id().parse()?).await?;
        Ok(self.workbench.deliver_passed(report).await?)
    }

    async fn wind_up(&self, id: &Name, _: &Report) -> Result<()> {
        if !self.engine.is_driven(id.as_str()).await?
            && let Err(error) = self.workbench.remove_checkouts(id).await
        {
            tracing::warn!(%error, "checkouts are left until they are cleaned");
        }
        Ok(())
    }

    /// The journal goes last, so that a crash leaves something to clean again.
    async fn forget(&self, id: &Name) -> Result<()> {
        let has_journal = self.has_run(id).await?;
        if has_journal {
            self.refuse_if_driven(id).await?;
        }
        self.workbench.remove_checkouts(id).await?;
        self.workbench.release_commits(id).await?;
        if has_journal {
            self.engine.delete(id.as_str()).await?;
        }
        RunLock::remove(self.workbench.repository(), id);
        Ok(())
    }
}
