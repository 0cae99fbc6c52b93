use std::path::{Path, PathBuf};

use flyball_contracts::{Authority, Task};
use flyball_engine::{Graph, GraphBuilder, LoopConfig, Nodes, OnEscalation, Report, Status};
use flyball_meter::Meter;

use crate::checkout::{UNSAVED, python};
use crate::files::remove_folder;
use crate::git::{BRIEFLY, Repository, Standing, branch};
use crate::name::Name;
use crate::nodes::{self, Workspace};
use crate::progress::Progress;
use crate::spec::{Assignment, Models, Order, Role, Staff};
use crate::{Error, Result};

/// A repository, a place for checkouts of it, and the nodes that work in them.
#[derive(Debug, Clone)]
pub struct Workbench {
    pub(crate) workspace: Workspace,
}

impl Workbench {
    /// `checkouts` is a folder outside the repository, for this workbench alone. Each run makes a
    /// folder in it. Nothing there is needed to resume a run, but for work that a fault of the machine
    /// kept from being committed.
    pub fn new(repository: Repository, checkouts: impl Into<PathBuf>) -> Self {
        Self { workspace: Workspace::new(repository, checkouts.into()) }
    }

    /// A workbench with a new folder inside `parent`, which goes when it and its nodes are dropped.
    #[doc(hidden)]
    pub fn temporary(repository: Repository, parent: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { workspace: Workspace::temporary(repository, parent.as_ref())? })
    }

    /// Names a folder that holds what other runs have done, such as their journals. No command of a
    /// [case](crate::Case) can see it.
    #[doc(hidden)]
    pub fn with_private_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace.private.push(folder.into());
        self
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

    /// The input of a run of this name, starting from the current commit unless the assignment names a base.
    ///
    /// Fails if the repository has no commit, the run's branch is taken, or the parts have no
    /// worker, share an id or wait for each other. Without a remote the work is done here, so it also
    /// fails if a file to copy or an agent's program is missing.
    pub async fn task(&self, run: &Name, assignment: &Assignment) -> Result<Task> {
        let (base, branch) = self.repository().base(&assignment.base).await?;
        self.check_branch_is_free(run).await?;
        for file in assignment.copies() {
            if self.repository().tracks(&base, file).await? {
                let file = file.display();
                return Err(Error::invalid(format!(
                    "{file} is committed, so there is no need to copy it; do not list it"
                )));
            }
        }
        if let Some(folder) = &assignment.rules.workdir
            && !self.repository().has_folder(&base, folder).await?
        {
            return Err(Error::invalid(format!(
                "no folder {} is committed to work in; give its path from the top of the repository",
                folder.display()
            )));
        }
        let author = self.repository().author().await;
        // The keys of the machines that will do the work cannot be seen from here.
        let Repository { remote, environment, .. } = self.repository();
        let is_set = |name: &str| {
            remote.is_some() || environment.get(name).is_some_and(|it| !Meter::is_login(it))
        };
        let task = assignment.clone().with_metering_decided(is_set).task(
            run,
            (base, branch),
            author,
            environment,
        )?;
        if self.repository().remote.is_none() {
            self.check(&Order::of(&task)?)?;
        }
        Ok(task)
    }

    pub(crate) fn check(&self, order: &Order) -> Result<()> {
        let mut copies =
            order.frame.rules.copy.iter().map(|file| self.repository().root().join(file));
        if let Some(folder) = copies.clone().find(|folder| python::is_environment(folder)) {
            return Err(Error::invalid(format!(
                "{} is a Python environment, and a copy's programs would still use it; {}",
                folder.display(),
                python::CURE
            )));
        }
        if let Some(file) = copies.find(|file| !file.is_file() && !file.is_dir()) {
            return Err(Error::invalid(format!(
                "there is no file or folder {} to copy; give its path from the top of the \
                 repository, with no pattern or `~`",
                file.display()
            )));
        }
        let environment = &self.repository().environment;
        if let Some(agent) = order.agents().find(|it| !environment.finds(it.program())) {
            return Err(Error::invalid(format!(
                "agent `{}` needs the program `{}`, which is not on the PATH; install it",
                agent.name(),
                agent.program()
            )));
        }
        Ok(())
    }

    /// Sends the commit that a run starts from to the [remote](Repository::with_remote).
    pub async fn send(&self, run: &Name, order: &Order) -> Result<()> {
        self.repository().share(run, order.base(), BRIEFLY).await
    }

    /// Prepares this machine for a run that was [sent](Workbench::send). Fails if the run's commit
    /// cannot be fetched, or if a file to copy or an agent's program is missing here.
    pub async fn receive(&self, run: &Name, order: &Order) -> Result<()> {
        self.check(order)?;
        self.repository().obtain(run, [&order.frame.base]).await
    }

    /// Whether the [remote](Repository::with_remote) has commits of a run of this name.
    #[doc(hidden)]
    pub async fn has_sent(&self, run: &Name) -> Result<bool> {
        self.repository().shares_any(run).await
    }

    /// Makes the branch of a run that has completed elsewhere, from the
    /// [remote](Repository::with_remote). Fails if a branch of that name holds other work.
    pub async fn deliver(&self, report: &Report) -> Result<()> {
        let (run, progress) = (report.id().parse()?, Progress::of(report)?);
        let Some(commit) = progress.commit().map(str::to_owned) else { return Ok(()) };
        let has_branch = report.status() == Status::Completed
            && report.input::<Task>()?.authority() >= Authority::Suggest;
        if has_branch && !self.repository().has_published(&run, &commit).await? {
            self.repository().obtain(&run, [&commit]).await?;
            self.repository().publish(&run, &commit).await?;
        }
        Ok(())
    }

    /// The patch between two commits of a run, which are fetched if need be.
    pub async fn diff(&self, run: &Name, from: &str, to: &str) -> Result<Vec<u8>> {
        self.repository().obtain(run, [&to.to_owned()]).await?;
        self.repository().diff(from, to).await
    }

    /// What has become of a run's base and its branch.
    #[doc(hidden)]
    pub async fn standing(&self, run: &Name, progress: &Progress) -> Result<Standing> {
        let base = (progress.order().base(), progress.order().base_branch());
        self.repository().standing(run, base, progress.commit()).await
    }

    /// Prepares for a fork of `origin` to be stored as `run`. Fails if that run's branch is taken.
    pub async fn prepare_fork(&self, origin: &Name, run: &Name) -> Result<()> {
        self.check_branch_is_free(run).await?;
        self.remove_checkouts(run).await?;
        self.repository().pin_as(run, origin).await
    }

    pub(crate) async fn check_branch_is_free(&self, run: &Name) -> Result<()> {
        let branch = branch(run.as_str());
        if self.repository().has_branch(run).await? {
            return Err(Error::invalid(format!(
                "the branch {branch} exists; choose another id, or delete it"
            )));
        }
        if self.repository().resolve("refs/heads/flyball").await?.is_some() {
            return Err(Error::invalid(format!(
                "a branch named flyball leaves no room for {branch}; rename it"
            )));
        }
        Ok(())
    }

    /// The executors for [`Workbench::graph`]. They keep nothing of a run but what it has stored.
    pub fn nodes(&self, models: &Models) -> Nodes<'static> {
        nodes::all(&self.workspace, models)
    }

    /// The repository.
    pub fn repository(&self) -> &Repository {
        &self.workspace.repository
    }

    /// Removes a run's checkouts, and says whether it had any. The run must have no driver.
    pub async fn remove_checkouts(&self, run: &Name) -> Result<bool> {
        self.workspace.remove_checkouts(run).await
    }

    /// Like [`remove_checkouts`](Self::remove_checkouts), but for a run that may go on: it keeps work that could not be committed.
    #[doc(hidden)]
    pub async fn remove_idle_checkouts(&self, run: &Name) -> Result<bool> {
        let entries = self.workspace.checkouts_of(run).read_dir().into_iter().flatten().flatten();
        let (unsaved, mut idle): (Vec<_>, Vec<_>) =
            entries.partition(|it| it.file_name().to_string_lossy().starts_with(UNSAVED));
        if unsaved.is_empty() {
            return self.remove_checkouts(run).await;
        }
        idle.retain(|entry| entry.path().is_dir());
        for entry in &idle {
            remove_folder(&entry.path()).await?;
        }
        Ok(!idle.is_empty())
    }

    /// Lets git collect the attempts of a run that will not be resumed. Its branch stays.
    pub async fn release_commits(&self, run: &Name) -> Result<()> {
        self.repository().unpin_all(run).await
    }
}
