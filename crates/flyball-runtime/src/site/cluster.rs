//! Runs on a Temporal cluster, whose workers pass commits through a git remote.

use std::fs::{File, TryLockError};
use std::sync::Arc;

use async_trait::async_trait;
use flyball_contracts::{Budget, Task};
use flyball_engine::machine::Charter;
use flyball_engine::{Decision, Event, Graph, Recording, Report, Status};
use flyball_temporal::{Cluster, Run, Worker};
use flyball_workbench::{Name, Order, Workbench};

use super::Site;
use crate::roster::Roster;
use crate::{Error, Project, Result, Watch};

#[derive(Debug)]
struct Remote {
    cluster: Cluster,
    /// `None` without a git remote.
    workbench: Option<Workbench>,
}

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
            workbench = Some(Workbench::new(repository, self.own_checkouts()));
        }
        self.site = Arc::new(Remote { cluster, workbench });
        Ok(self)
    }

    /// A worker for the runs of task files. It fetches their commits from `remote` into this
    /// repository, and takes keys, agents and files to copy from this machine.
    ///
    /// Fails if git cannot read the remote, or if the repository has a worker already.
    pub async fn worker(&self, cluster: &Cluster, remote: &str) -> Result<Worker> {
        let repository = self.repository().clone().with_remote(remote).await?;
        let (lock, folder) =
            (self.lock_as_worker()?, self.own_checkouts().with_extension("worker"));
        // What is there was left by a worker that was killed.
        let _ = std::fs::remove_dir_all(&folder);
        let nodes = move |charter: Charter| {
            let _held_while_it_serves = &lock;
            let order = charter.input().parse::<Task>().ok().and_then(|task| Order::of(&task).ok());
            let order = order.ok_or_else(|| {
                Error::input("it is not a run of a task file; give other runs a queue of their own")
            })?;
            let workbench = Workbench::temporary(repository.clone(), &folder)?;
            workbench.check(&order)?;
            Roster::of(&order)?.nodes(&workbench)
        };
        Ok(Worker::per_run(cluster, move |charter| std::future::ready(nodes(charter))))
    }

    fn lock_as_worker(&self) -> Result<File> {
        let path = self.state.join("worker.lock");
        let lock = File::create(&path).map_err(|error| Error::io(&path, error))?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::Error(error)) => Err(Error::io(&path, error)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::input("this repository has a worker already")
                    .with_hint("give each worker a clone of its own, or give that one more slots"))
            }
        }
    }
}

impl Remote {
    fn run<'a>(&'a self, id: &Name, watch: Watch<'a>) -> Run<'a> {
        let Watch { on_event, interrupt, is_detached } = watch;
        let run = self.cluster.run(id.as_str()).on_event(on_event).interrupt_on(interrupt);
        if is_detached { run.detached() } else { run }
    }
}

#[async_trait]
impl Site for Remote {
    fn workbench(&self) -> Result<&Workbench> {
        self.workbench.as_ref().ok_or_else(|| {
            Error::input("commits reach the workers through a git remote, and none is named")
                .with_hint("pass the one that the workers use with --remote, or set FLYBALL_REMOTE")
        })
    }

    async fn has_run(&self, id: &Name) -> Result<bool> {
        Ok(self.cluster.has_run(id.as_str()).await?)
    }

    async fn report(&self, id: &Name) -> Result<Report> {
        self.cluster.report(id.as_str()).await.map_err(explain)
    }

    async fn history(&self, id: &Name) -> Result<Vec<Event>> {
        self.cluster.history(id.as_str()).await.map_err(explain)
    }

    async fn export(&self, id: &Name) -> Result<Recording> {
        self.cluster.export(id.as_str()).await.map_err(explain)
    }

    async fn answer(&self, id: &Name, question: &str, decision: &Decision) -> Result<()> {
        self.cluster.answer(id.as_str(), question, decision).await.map_err(explain)
    }

    async fn cancel(&self, id: &Name) -> Result<()> {
        self.cluster.cancel(id.as_str()).await.map_err(explain)
    }

    async fn start(
        &self,
        id: &Name,
        graph: &Graph,
        task: &Task,
        watch: Watch<'_>,
    ) -> Result<Report> {
        self.workbench()?.send(id, &Order::of(task)?).await?;
        self.run(id, watch).only_if_new().graph(graph, task).await.map_err(explain)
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
        let run = budget.into_iter().fold(self.run(id, watch), Run::budget);
        run.resume().await.map_err(explain)
    }

    async fn wind_up(&self, _: &Name, report: &Report) -> Result<()> {
        if report.status() == Status::Completed {
            self.workbench()?.deliver(report).await?;
        }
        Ok(())
    }

    /// Temporal does, when the namespace's retention is over.
    async fn forget(&self, _: &Name) -> Result<()> {
        Ok(())
    }
}

/// The hints for the embedded engine do not fit these.
fn explain(error: flyball_engine::Error) -> Error {
    match error.kind() {
        flyball_engine::ErrorKind::UnknownRun | flyball_engine::ErrorKind::UnwiredNode => {
            Error::input(error)
        }
        _ => error.into(),
    }
}
