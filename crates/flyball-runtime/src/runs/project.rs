use std::path::{Path, PathBuf};
use std::sync::Arc;

use flyball_contracts::{Budget, Playbook, Task, Usd};
use flyball_engine::pools::Pools;
use flyball_engine::store::SqliteStore;
use flyball_engine::{Decision, Engine, Recording, Report, Status};
use flyball_workbench::{Environment, Models, Name, Order, Repository, Workbench};

use super::checkouts_key::checkouts_key;
use super::voters::with_track_records;
use crate::backend::{Backend, Local, NewRun, Watch};
use crate::clock::AwakeClock;
use crate::config::{
    Endpoints, ForkChanges, NewLimits, PLAYBOOK_FILE, PlaybookFile, Prepared, ResumeChanges,
    TASK_FILE, TaskFile,
};
use crate::views::{BACKLOG_LABEL, Preview, RunStatus, RunView};
use crate::{Error, Result};

/// The folder of the runs of trials, comparisons and searches, inside the state.
pub(crate) const TRIALS: &str = "trials";

/// A repository and its runs.
#[derive(Debug, Clone)]
pub struct Project {
    pub(crate) engine: Engine,
    pub(crate) pools: Pools,
    pub(crate) workbench: Workbench,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) state: PathBuf,
    /// This project's part of the folder that several share.
    pub(crate) own_checkouts: PathBuf,
}

impl Project {
    /// Opens the same repository with a separate set of runs, kept in a folder inside this
    /// project's state. They have pools of their own.
    pub(crate) fn apart(&self, folder: &str) -> Result<Self> {
        let checkouts = self.own_checkouts.with_file_name("");
        let apart =
            Self::with_state(self.repository().clone(), self.state.join(folder), &checkouts, None)?;
        let workbench =
            apart.workbench.with_private_folder(&self.state).with_private_folder(checkouts);
        Ok(Self { workbench, ..apart })
    }

    pub(crate) fn with_state(
        repository: Repository,
        state: PathBuf,
        checkouts: &Path,
        pools: Option<Pools>,
    ) -> Result<Self> {
        let made = std::fs::create_dir_all(&state).and_then(|()| state.canonicalize());
        let made = made.and_then(|state| Ok((checkouts.join(checkouts_key(&state)?), state)));
        let (own_checkouts, state) = made.map_err(|error| {
            Error::io(&state, error).with_hint("choose a writable folder with --state")
        })?;
        let store = SqliteStore::open(state.join("runs.db"))?;
        let pools = pools.unwrap_or_else(|| Pools::new(store.clone()));
        let engine = Engine::with_clock(store, AwakeClock::new()).with_pools(pools.clone());
        let workbench = Workbench::new(repository, &own_checkouts);
        let is_shared = !state.starts_with(workbench.repository().git_dir());
        let local = Local {
            engine: engine.clone(),
            pools: pools.clone(),
            workbench: workbench.clone(),
            is_shared,
        };
        Ok(Self { engine, pools, workbench, backend: Arc::new(local), state, own_checkouts })
    }

    /// The pools that its runs may name, and the index of what they have spent.
    pub fn pools(&self) -> &Pools {
        &self.pools
    }

    /// The repository.
    pub fn repository(&self) -> &Repository {
        self.workbench.repository()
    }

    /// What [`Project::start`] would do. It fails where that would, except for a key that is not
    /// set, and it stores, runs and sends nothing.
    pub async fn preview(&self, id: &Name, task: &TaskFile) -> Result<Preview> {
        let prepared = task.prepare(self.environment(), self.playbook()?)?;
        let (input, pool_limit) = self.input(id, &prepared).await?;
        let mut preview = Preview::of(&input, &prepared, self.environment())?;
        preview.note_what_exceeds(pool_limit, "the pool's limit");
        preview.notes.extend(self.repository().doubts_about(&Order::of(&input)?).await?);
        Ok(preview)
    }

    /// Starts a run from the current commit, and drives it until it stops.
    pub async fn start(&self, id: &Name, task: &TaskFile, watch: Watch<'_>) -> Result<RunView> {
        self.launch(&self.new_run(id, task).await?, watch).await
    }

    pub(super) async fn launch(&self, new: &NewRun, watch: Watch<'_>) -> Result<RunView> {
        let (watch, interrupt) = watch.sharing_interrupt();
        self.deliver(&new.id, &self.backend.start(new, watch).await?, interrupt).await
    }

    /// Stores a run of the current commit, for a [host](Project::host) or a resume to drive.
    pub async fn enqueue(&self, id: &Name, task: &TaskFile) -> Result<RunView> {
        RunView::of(&self.backend.enqueue(&self.new_run(id, task).await?).await?)
    }

    async fn new_run(&self, id: &Name, task: &TaskFile) -> Result<NewRun> {
        let mut prepared = task.prepare(self.environment(), self.playbook()?)?;
        if prepared.config.vote().precision_weighted() {
            prepared.staff = with_track_records(prepared.staff, &self.engine).await?;
        }
        let (taken_over, (task, _)) = (task.backlog.as_ref(), self.input(id, &prepared).await?);
        // If an earlier run went on with the items that this one takes over, they would be paid for twice.
        for run in taken_over.into_iter().flatten() {
            prepared.endpoints.connect(self.environment())?;
            if let Err(error) = self.backend.deliver_passed(&self.backend.report(run).await?).await
            {
                tracing::warn!(%error, "what has passed in an earlier run is left to a revision");
            }
            self.cancel(run).await?;
        }
        let labels = Vec::from_iter(taken_over.map(|_| (BACKLOG_LABEL, String::new())));
        Ok(NewRun { id: id.clone(), graph: prepared.graph, task, pools: prepared.pools, labels })
    }

    /// The input of a new run, and the lowest limit among its pools.
    async fn input(&self, id: &Name, prepared: &Prepared) -> Result<(Task, Option<Usd>)> {
        let Prepared { assignment, staff, endpoints, config, pools, .. } = prepared;
        self.check_id_is_free(id).await?;
        let pool_limit = self.backend.pool_limit(pools).await?;
        let assignment = assignment.clone().with_staff(staff.clone()).with_pool_limit(pool_limit);
        let task = self.backend.workbench()?.task(id, &assignment).await?;
        endpoints.check_budget(&Order::of(&task)?, config, task.budget(), pools)?;
        Ok((task, pool_limit))
    }

    pub(crate) fn environment(&self) -> &Environment {
        self.repository().environment()
    }

    /// Goes on with a run, and drives it until it stops. One that is over is only reported.
    pub async fn resume(&self, id: &Name, limits: NewLimits, watch: Watch<'_>) -> Result<RunView> {
        self.resume_with(id, &ResumeChanges::new().with_limits(limits), watch).await
    }

    /// Like [`resume`](Self::resume), but with more that may change. Work that is recorded stays as it is, and an attempt that is
    /// under way goes on with the new model.
    pub async fn resume_with(
        &self,
        id: &Name,
        changes: &ResumeChanges,
        watch: Watch<'_>,
    ) -> Result<RunView> {
        let (mut report, (watch, interrupt)) =
            (self.backend.report(id).await?, watch.sharing_interrupt());
        if report.status().is_final() {
            self.backend.conclude(id).await?;
        } else {
            let task_file = self.repository().root().join(TASK_FILE);
            let overrides = changes.overrides(&report, &task_file, self.environment())?;
            let order = match &overrides {
                Some(overrides) => Order::of(&report.input()?)?.with_overrides(overrides),
                None => Order::current(&report)?,
            };
            let budget = self.budget_under(changes.limits, &order, &report)?;
            let parallel = changes.parallel.filter(|it| it.get() != report.graph().parallel());
            if parallel.is_some() || overrides.is_some() {
                self.backend.change(id, &order, parallel, overrides.as_ref()).await?;
            }
            let budget = (changes.limits != NewLimits::new()).then_some(budget);
            report = self.backend.resume(id, &order, budget, watch).await?;
        }
        self.deliver(id, &report, interrupt).await
    }

    /// Changes a run's limits. A live driver takes them at once; otherwise the next one does.
    pub async fn set_limits(&self, id: &Name, limits: NewLimits) -> Result<()> {
        let report = self.backend.report(id).await?;
        let budget = self.budget_under(limits, &Order::current(&report)?, &report)?;
        self.backend.set_budget(id, budget).await
    }

    /// Stores a new run that shares another's history up to a step, and leaves the original alone.
    /// [`Engine::fork`] says how to name the step. Resume the fork to go on.
    pub async fn fork(
        &self,
        origin: &Name,
        at: &str,
        id: &Name,
        changes: &ForkChanges,
    ) -> Result<RunView> {
        self.check_id_is_free(id).await?;
        let original = self.backend.report(origin).await?;
        let graph = changes.graph(original.graph(), Order::of(&original.input()?)?.staff())?;
        self.workbench.nodes(&Models::new()).check(&graph)?;
        self.workbench.prepare_fork(origin, id).await?;
        let fork = self
            .engine
            .fork(origin.as_str(), at)
            .graph(&graph)
            .budget(changes.limits.apply(original.budget()));
        match fork.create(id.as_str()).await {
            Ok(report) => RunView::of(&report),
            Err(error) if error.kind() == flyball_engine::ErrorKind::RunExists => Err(error.into()),
            Err(error) => {
                self.workbench.release_commits(id).await.map_err(Error::from).and(Err(error.into()))
            }
        }
    }

    /// A run's journal, to keep in a file and replay.
    pub async fn export(&self, id: &Name) -> Result<Recording> {
        self.backend.report(id).await?;
        self.backend.export(id).await
    }

    pub(super) async fn check_id_is_free(&self, id: &Name) -> Result<()> {
        if self.backend.has_run(id).await? {
            let hint = format!("go on with `flyball resume {id}`, or choose another id");
            return Err(Error::input(format!("there is a run `{id}` already")).with_hint(hint));
        }
        if self.repository().has_pins(id).await? {
            let why =
                format!("the repository has commits of a run `{id}` from another state folder");
            return Err(Error::input(why).with_hint("choose another id"));
        }
        Ok(())
    }

    /// Whether a run of this id has a journal here, or commits pinned from any state folder of the
    /// repository.
    pub(crate) async fn has_remains(&self, id: &Name) -> Result<bool> {
        Ok(self.backend.has_run(id).await? || self.repository().has_pins(id).await?)
    }

    /// Winds a run up once its driver has stopped. If it can go on, what has passed goes on its branch.
    pub(super) async fn deliver(
        &self,
        id: &Name,
        report: &Report,
        interrupt: impl Future<Output = ()>,
    ) -> Result<RunView> {
        let status = RunStatus::of(report.status(), None);
        let is_held_up =
            matches!(status, RunStatus::Waiting | RunStatus::OutOfBudget | RunStatus::Error);
        let failure = tokio::select! {
            delivered = self.backend.deliver_passed(report), if is_held_up => delivered.err().map(|it| it.to_string()),
            () = interrupt, if is_held_up => Some("it was interrupted".to_owned()),
            else => None,
        };
        let mut view = self.wind_up(id, report).await?;
        view.notes.extend(failure.map(|why| {
            format!("what has passed is not on the branch, and a resume tries again: {why}")
        }));
        Ok(view)
    }

    async fn wind_up(&self, id: &Name, report: &Report) -> Result<RunView> {
        if report.status().is_final() {
            self.backend.wind_up(id, report).await?;
        }
        self.view_of(id, report).await
    }

    /// Answers a question, which may be named by its id, by its child, or not at all if it is the
    /// only one. Returns its id.
    pub async fn answer(
        &self,
        id: &Name,
        question: Option<&str>,
        decision: &Decision,
    ) -> Result<String> {
        let report = self.backend.report(id).await?;
        let open = report.questions();
        let named = open
            .iter()
            .filter(|it| question.is_none_or(|name| it.id() == name || it.child() == Some(name)));
        let question = match (named.collect::<Vec<_>>().as_slice(), question) {
            ([only], _) => only.id(),
            ([], Some(unknown)) => unknown,
            ([], None) => return Err(Error::input(format!("run `{id}` has no open question"))),
            (several, _) => {
                let ids: Vec<_> = several.iter().map(|it| it.id()).collect();
                let hint = format!("name one of {}", ids.join(", "));
                return Err(Error::input(format!("run `{id}` has {} open questions", ids.len()))
                    .with_hint(hint));
            }
        };
        self.backend.answer(id, question, decision).await?;
        Ok(question.to_owned())
    }

    /// Ends a run for good, and gives a live driver a few seconds to stop its workers.
    pub async fn cancel(&self, id: &Name) -> Result<RunView> {
        if self.backend.report(id).await?.status() != Status::Cancelled {
            self.backend.cancel(id).await?;
        }
        self.wind_up(id, &self.backend.report(id).await?).await
    }

    pub(crate) fn playbook_path(&self) -> PathBuf {
        self.repository().root().join(PLAYBOOK_FILE)
    }

    pub(crate) fn playbook(&self) -> Result<Playbook> {
        Ok(PlaybookFile::read(&self.playbook_path())?.playbook)
    }

    /// Fails if the run could then spend without a ceiling.
    pub(super) fn budget_under(
        &self,
        limits: NewLimits,
        order: &Order,
        report: &Report,
    ) -> Result<Budget> {
        let budget = limits.apply(report.budget());
        // A graph with settings of another kind is not the standard loop, and has no specialists.
        let config = report.graph().config().parse().unwrap_or_default();
        let pools: Vec<_> = report.pools().map(str::to_owned).collect();
        Endpoints::of(order, self.environment())?
            .check_budget(order, &config, budget, &pools)
            .map(|()| budget)
    }
}
