use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use flyball_contracts::Task;
use flyball_engine::{Graph, GraphBuilder, LoopConfig, Nodes, OnEscalation};

use crate::git::Oid;
use crate::pool::remove_folder;
use crate::{
    Assignment, Error, Models, Name, Order, Repository, Result, Role, Staff, nodes, repository,
};

/// A repository, a place for checkouts of it, and the nodes that work in them.
#[derive(Debug)]
pub struct Workbench {
    pub(crate) repository: Repository,
    checkouts: PathBuf,
    /// The result of putting a child's commit on top of another, so that reopening one child does
    /// not mean merging all those before it again.
    pub(crate) stacked: Mutex<HashMap<(Oid, Oid), Oid>>,
}

impl Workbench {
    /// `checkouts` is a folder outside the repository, for this workbench alone. Each run makes a
    /// folder in it. Nothing there is needed to resume a run.
    pub fn new(repository: Repository, checkouts: impl Into<PathBuf>) -> Self {
        let checkouts = checkouts.into();
        let checkouts = std::path::absolute(&checkouts).unwrap_or(checkouts);
        Self { repository, checkouts, stacked: Mutex::default() }
    }

    /// The standard loop as the workbench runs it: escalations become questions, and `vote` and
    /// `review` are skipped unless the staff has a model for them.
    pub fn graph(config: &LoopConfig, staff: &Staff) -> Result<GraphBuilder> {
        if let Some(name) = config.specialists().next().filter(|_| !staff.can_implement()) {
            return Err(Error::invalid(format!(
                "specialist `{name}` needs a model or an agent; name one, or list it as a child"
            )));
        }
        let mut graph = Graph::standard_loop(config)?.on_escalation(OnEscalation::Ask);
        for role in [Role::Vote, Role::Review].into_iter().filter(|role| !staff.has(*role)) {
            graph = graph.skip(&role.to_string())?;
        }
        Ok(graph)
    }

    /// The input of a run of this name, starting from the current commit.
    ///
    /// Fails if the repository has no commit, the run's branch is taken, a file to copy is missing,
    /// an agent's program is not installed, or the parts have no worker, share an id or wait for
    /// each other.
    pub async fn task(&self, run: &Name, assignment: &Assignment) -> Result<Task> {
        let root = self.repository.root();
        let Some(base) = self.repository.resolve("HEAD").await? else {
            let root = root.display();
            return Err(Error::invalid(format!(
                "{root} has no commit to start from; commit its files first"
            )));
        };
        self.check_branch_is_free(run).await?;
        for file in assignment.copies() {
            if self.repository.tracks(&base, file).await? {
                let file = file.display();
                return Err(Error::invalid(format!(
                    "{file} is committed, so there is no need to copy it; do not list it"
                )));
            }
            if !root.join(file).is_file() {
                let file = root.join(file);
                return Err(Error::invalid(format!(
                    "there is no file {} to copy; create it, or do not list it",
                    file.display()
                )));
            }
        }
        let task = assignment.task(run, base)?;
        let environment = &self.repository.environment;
        if let Some(agent) = Order::of(&task)?.agents().find(|it| !environment.finds(it.program()))
        {
            return Err(Error::invalid(format!(
                "agent `{}` needs the program `{}`, which is not on the PATH; install it",
                agent.name(),
                agent.program()
            )));
        }
        Ok(task)
    }

    /// Prepares for a fork of `origin` to be stored as `run`. Fails if that run's branch is taken.
    pub async fn prepare_fork(&self, origin: &Name, run: &Name) -> Result<()> {
        self.check_branch_is_free(run).await?;
        self.remove_checkouts(run).await?;
        self.repository.pin_as(run, origin).await
    }

    async fn check_branch_is_free(&self, run: &Name) -> Result<()> {
        let branch = repository::branch(run.as_str());
        if self.repository.has_branch(run).await? {
            return Err(Error::invalid(format!(
                "the branch {branch} exists; choose another id, or delete it"
            )));
        }
        if self.repository.resolve("refs/heads/flyball").await?.is_some() {
            return Err(Error::invalid(format!(
                "a branch named flyball leaves no room for {branch}; rename it"
            )));
        }
        Ok(())
    }

    /// The executors for [`Workbench::graph`]. They keep nothing of a run but what it has stored.
    pub fn nodes<'a>(&'a self, models: &'a Models) -> Nodes<'a> {
        nodes::all(self, models)
    }

    /// The repository.
    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// Removes a run's checkouts, and says whether it had any. The run must have no driver.
    pub async fn remove_checkouts(&self, run: &Name) -> Result<bool> {
        let dir = self.checkouts_of(run);
        let existed = dir.exists();
        remove_folder(&dir).await?;
        // This fails while another run has a folder in it, as it should.
        let _ = std::fs::remove_dir(&self.checkouts);
        Ok(existed)
    }

    /// Lets git collect the attempts of a run that will not be resumed. Its branch stays.
    pub async fn release_commits(&self, run: &Name) -> Result<()> {
        self.repository.unpin_all(run).await
    }

    pub(crate) fn checkouts_of(&self, run: &Name) -> PathBuf {
        self.checkouts.join(run.as_str())
    }
}
