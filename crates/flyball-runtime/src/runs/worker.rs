//! A project as a worker of a cluster.

use std::path::PathBuf;
use std::sync::Arc;

use flyball_contracts::Task;
use flyball_engine::Nodes;
use flyball_engine::machine::Charter;
use flyball_support::lock::FileLock;
use flyball_temporal::{Cluster, Worker};
use flyball_workbench::{Order, Repository, Workbench};

use super::project::Project;
use crate::config::Endpoints;
use crate::{Error, Result};

struct Bench {
    repository: Repository,
    folder: PathBuf,
    log: Box<dyn Fn(&str) + Send + Sync>,
    _lock: FileLock,
}

impl Project {
    /// A worker for the runs of task files. It fetches their commits from `remote` into this
    /// repository, and takes keys, agents and files to copy from this machine. `log` gets a line for
    /// each run that it takes up or refuses.
    ///
    /// Fails if git cannot read the remote, or if the repository has a worker already.
    pub async fn worker(
        &self,
        cluster: &Cluster,
        remote: &str,
        log: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Worker> {
        let repository = self.repository().clone().with_remote(remote).await?;
        let lock = self.try_lock("worker")?.ok_or_else(|| {
            Error::input("this repository has a worker already")
                .with_hint("give each worker a clone of its own, or give that one more slots")
        })?;
        let folder = self.own_checkouts.with_extension("worker");
        // What is there was left by a worker that was killed.
        let _ = std::fs::remove_dir_all(&folder);
        let bench = Arc::new(Bench { repository, folder, log: Box::new(log), _lock: lock });
        Ok(Worker::per_run(cluster, move |charter| bench.clone().equip(charter)))
    }
}

impl Bench {
    async fn equip(self: Arc<Self>, charter: Charter) -> Result<Nodes<'static>> {
        let (run, nodes) = (charter.run_id(), self.nodes(&charter).await);
        (self.log)(&match &nodes {
            Ok(_) => format!("Working on run {run}."),
            Err(why) => format!("Refused run {run}: {why}"),
        });
        nodes
    }

    async fn nodes(&self, charter: &Charter) -> Result<Nodes<'static>> {
        let order = charter.input().parse::<Task>().ok().and_then(|task| Order::of(&task).ok());
        let order = order.ok_or_else(|| {
            Error::input("it is not a run of a task file; give other runs a queue of their own")
        })?;
        let (run, environment) = (charter.run_id().parse()?, self.repository.environment());
        let workbench = Workbench::temporary(self.repository.clone(), &self.folder)?;
        workbench.receive(&run, &order).await?;
        for name in order.passed_variables().iter().filter(|name| environment.get(name).is_none()) {
            (self.log)(&format!("note: run {run} passes on {name}, which is not set here"));
        }
        Endpoints::of(&order, environment)?.nodes(&workbench)
    }
}
