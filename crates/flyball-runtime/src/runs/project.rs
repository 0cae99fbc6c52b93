use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flyball_contracts::{Authority, Budget, Playbook, Spend, Task, Usd};
use flyball_engine::pools::Pools;
use flyball_engine::store::SqliteStore;
use flyball_engine::{
    CallResult, Child, Decision, Engine, Event, EventKind, Recording, Report, Status,
};
use flyball_workbench::{Environment, Models, Name, Order, Progress, Repository, Workbench};

use super::checkouts_key::checkouts_key;
use super::voters::with_track_records;
use crate::backend::{Backend, Local, NewRun, Watch};
use crate::clock::AwakeClock;
use crate::config::{
    Endpoints, ForkChanges, NewLimits, PLAYBOOK_FILE, PlaybookFile, Prepared, ResumeChanges,
    TASK_FILE, TaskFile,
};
use crate::views::{ListedRun, Preview, RunStatus, RunView, is_new_fork, outage_in};
use crate::{Error, ErrorKind, Result};

/// The folder of the trials' runs, inside the state.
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
        Self::with_state(self.repository().clone(), self.state.join(folder), &checkouts, None)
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
        let local =
            Local { engine: engine.clone(), pools: pools.clone(), workbench: workbench.clone() };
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
        let report = self.backend.start(&self.new_run(id, task).await?, watch).await?;
        self.wind_up(id, &report).await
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
        let (task, _) = self.input(id, &prepared).await?;
        Ok(NewRun { id: id.clone(), graph: prepared.graph, task, pools: prepared.pools })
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

    /// The same, with more that may change. Work that is recorded stays as it is, and an attempt that is
    /// under way goes on with the new model.
    pub async fn resume_with(
        &self,
        id: &Name,
        changes: &ResumeChanges,
        watch: Watch<'_>,
    ) -> Result<RunView> {
        let mut report = self.backend.report(id).await?;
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
        self.wind_up(id, &report).await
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
        let original = self.engine.report(origin.as_str()).await?;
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
        self.backend.export(id).await
    }

    async fn check_id_is_free(&self, id: &Name) -> Result<()> {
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

    pub(super) async fn wind_up(&self, id: &Name, report: &Report) -> Result<RunView> {
        if report.status().is_final() {
            self.backend.wind_up(id, report).await?;
        }
        self.view_of(id, report).await
    }

    async fn view_of(&self, id: &Name, report: &Report) -> Result<RunView> {
        let mut view = RunView::of(report)?;
        // A run on a cluster has no branch until one is fetched.
        view.branch_is_deleted = view.branch_commit().is_some()
            && report.input::<Task>()?.authority() >= Authority::Suggest
            && !self.repository().has_branch(id).await?
            && self.engine.is_driven(id.as_str()).await.is_ok();
        if matches!(view.status, RunStatus::Running | RunStatus::Interrupted) {
            let order = Order::of(&report.input()?)?;
            if order.staff().all_models().next().is_some() {
                view.outage = outage_in(&self.backend.history(id).await?);
            }
        }
        Ok(view)
    }

    /// A run as it stands.
    pub async fn view(&self, id: &Name) -> Result<RunView> {
        self.view_of(id, &self.backend.report(id).await?).await
    }

    /// Every run, oldest first.
    pub async fn list(&self) -> Result<Vec<ListedRun>> {
        let mut runs = Vec::new();
        for (id, summary) in self.engine.list().await? {
            let mut run = ListedRun::new(id, summary);
            // A summary does not say whether a run is a new fork, so the journal is read for the
            // few that may be.
            if run.status == RunStatus::Interrupted && run.spend.is_some_and(Spend::is_zero) {
                let report = self.engine.report(&run.id).await;
                run.is_new_fork = report.is_ok_and(|report| is_new_fork(&report));
            }
            runs.push(run);
        }
        Ok(runs)
    }

    /// All that has happened in a run.
    pub async fn history(&self, id: &Name) -> Result<Vec<Event>> {
        self.backend.history(id).await
    }

    /// The patch of one child's latest attempt, or of the whole run. Before the children are merged,
    /// the run's patch is each child's in turn.
    pub async fn diff(&self, id: &Name, child: Option<&str>) -> Result<Vec<u8>> {
        let report = self.backend.report(id).await?;
        let progress = Progress::of(&report)?;
        if let (None, Some(commit)) = (child, progress.commit()) {
            return Ok(self.backend.workbench()?.diff(id, progress.order().base(), commit).await?);
        }
        let wanted: Vec<_> =
            report.children().iter().filter(|it| child.is_none_or(|id| it.id() == id)).collect();
        if let Some(child) = child.filter(|_| wanted.is_empty()) {
            let hint = format!("`flyball show {id}` lists its children");
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("run `{id}` has no child `{child}`"),
            )
            .with_hint(hint));
        }
        // An attempt that has stopped half way, as for want of money, is only in the history.
        let is_half_way = |child: &Child| child.step() == Some("implement");
        let mut sessions = HashMap::new();
        if wanted.iter().copied().any(is_half_way) {
            for event in self.backend.history(id).await? {
                if let EventKind::Settled { result: CallResult::Returned(result), .. } =
                    event.kind()
                {
                    sessions
                        .extend(event.child().map(str::to_owned).zip(Progress::commits_in(result)));
                }
            }
        }
        let mut patch = Vec::new();
        for child in wanted {
            let session = sessions.remove(child.id()).filter(|_| is_half_way(child));
            if let Some((base, commit)) = session.or(Progress::attempt_of(child)?) {
                patch.extend(self.backend.workbench()?.diff(id, &base, &commit).await?);
            }
        }
        Ok(patch)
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
