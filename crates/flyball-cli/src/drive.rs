//! The commands that drive a run until it stops: `demo`, `run`, `revise` and `resume`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use flyball::contracts::Spend;
use flyball::runtime::{
    Backlog, Error, ErrorKind, OnEarlierFailure, PickedChores, Preview, Project, RunStatus,
    RunView, TASK_FILE, TaskFile, Watch, create_demo,
};
use flyball::workbench::{Name, Revision};
use jiff::tz::TimeZone;
use serde_json::json;

use crate::args::morning::ReviseArgs;
use crate::args::{Changes, Following, Options, RunArgs};
use crate::live::Live;
use crate::options::environment;
use crate::signals::interrupted;
use crate::summary::remember;
use crate::terminal::{plain, tell};
use crate::{cluster, preview};

type Result<T> = std::result::Result<T, Error>;

pub(crate) async fn demo(mut options: Options, folder: Option<PathBuf>) -> Result<ExitCode> {
    let parent = options.repository.clone().unwrap_or_default();
    let numbered = (1..).map(|n| {
        parent.join(if n == 1 { "flyball-demo".into() } else { format!("flyball-demo-{n}") })
    });
    let folder =
        folder.or_else(|| numbered.take(1000).find(|folder| !folder.exists())).unwrap_or(parent);
    let repository = create_demo(&folder, environment()).await?;
    tell(plain(&format!(
        "Made a sample repository in {}; its task is {TASK_FILE}.",
        folder.display()
    )));
    options.repository = Some(folder);
    let task = TaskFile::read(repository.root().join(TASK_FILE))?;
    options.start(&options.project().await?, &"demo".parse()?, &task, &Following::default()).await
}

impl Options {
    pub(crate) async fn run(&self, args: RunArgs) -> Result<ExitCode> {
        let (limits, project) = (args.limits.checked()?, self.project().await?);
        let path = match &args.task {
            Some(path) => self.file(path),
            None => project.repository().root().join(TASK_FILE),
        };
        let mut task = task_of(&args, &path)?.with_limits(limits);
        if args.command.is_some()
            && task.budget().usd().is_some()
            && args.max_usd.is_none()
            && !args.check.is_empty()
        {
            tell(
                "note: without --max-usd, the command of --run counts as free, and the budget cannot hold it",
            );
        }
        let stem = path.file_stem().filter(|_| !path.ends_with(TASK_FILE)).unwrap_or_default();
        let (mut stem, mut reserved) = (stem.to_string_lossy(), None);
        if let Some(source) = &args.backlog {
            let Some(picked) = self.pick(&project, source, task, &args).await? else {
                return Ok(ExitCode::SUCCESS);
            };
            // A clone with no memory of last night must not choose the name of its branches again.
            (task, stem) = (
                picked,
                jiff::Timestamp::now()
                    .to_zoned_datetime(TimeZone::system())
                    .strftime("backlog-%F")
                    .to_string()
                    .into(),
            );
        }
        let id = match args.id {
            Some(id) => id,
            None if args.dry_run => project.free_name(&stem).await?,
            None => reserved.insert(project.reserve_name(&stem).await?).name().clone(),
        };
        if args.dry_run {
            let run = self.preview(&project, &id, &task).await?;
            return self.say(&run, || preview::render(&run)).map(|()| ExitCode::SUCCESS);
        }
        if args.enqueue {
            self.tell_notes(&project, &id, &task).await?;
            remember(self, &project);
            return self.report(&project.enqueue(&id, &task).await?).map(|()| ExitCode::SUCCESS);
        }
        self.start(&project, &id, &task, &args.following).await
    }

    /// The task for what is left of a backlog. If nothing is, that has been reported.
    async fn pick(
        &self,
        project: &Project,
        source: &str,
        task: TaskFile,
        args: &RunArgs,
    ) -> Result<Option<TaskFile>> {
        let backlog = match source.strip_prefix("label:") {
            Some(label) => project.issues(label.trim(), args.place.remote().as_deref()).await?,
            None => Backlog::read(self.file(Path::new(source)))?,
        };
        let failures = if args.again { OnEarlierFailure::Retry } else { OnEarlierFailure::Skip };
        let PickedChores { task, left_out, notes, .. } =
            project.pick(&backlog, task, failures).await?;
        let reasons = left_out.iter().map(|it| format!("{} is left out: {}", it.id, it.reason));
        reasons.chain(notes).for_each(|note| tell(plain(&format!("note: {note}"))));
        if task.is_none() {
            let json = json!({"id": null, "status": "done", "spend": Spend::ZERO, "children": [], "questions": [], "left_out": left_out});
            self.say(&json, || "Nothing is left to do, so no run was started.\n".to_owned())?;
        }
        Ok(task)
    }

    /// A file that the user names is looked for where they are, and then in the folder of `-C`.
    fn file(&self, path: &Path) -> PathBuf {
        if path.exists() || self.repository.is_none() {
            path.to_owned()
        } else {
            self.dir().join(path)
        }
    }

    pub(crate) async fn revise(&self, args: ReviseArgs) -> Result<ExitCode> {
        let (limits, project) = (args.limits.checked()?, self.project().await?);
        let earlier = project.view(&args.run).await?;
        let mut revision = args.drop.into_iter().fold(Revision::new(), Revision::with_dropped);
        for redo in &args.redo {
            let (child, note) = redo
                .split_once('=')
                .filter(|(_, note)| !note.trim().is_empty())
                .ok_or_else(|| {
                    Error::new(ErrorKind::InvalidInput, format!("--redo {redo} has no note"))
                        .with_hint("say what is to change, as in --redo docs='Keep it short'")
                })?;
            revision = revision.with_redone(child.trim(), note);
        }
        revision = args.onto.into_iter().fold(revision, Revision::with_base);
        if args.comments {
            let notes = project
                .add_review_comments(&args.run, args.remote.as_deref(), &mut revision)
                .await?;
            notes.iter().for_each(|note| tell(plain(&format!("note: {note}"))));
            if revision.is_empty() {
                tell("note: there is no new comment to work on, so no run was started");
                return self.report(&earlier).map(|()| ExitCode::SUCCESS);
            }
        }
        let mut reserved = None;
        let id = match args.id {
            Some(id) => id,
            None => reserved
                .insert(project.reserve_name(&revision_stem(&earlier)).await?)
                .name()
                .clone(),
        };
        let watch =
            watch(Live::new(id.as_str(), limits.apply(earlier.budget)), &Following::default())?;
        self.conclude(&project.revise(&args.run, &id, &revision, limits, watch).await?)
    }

    async fn preview(&self, project: &Project, id: &Name, task: &TaskFile) -> Result<Preview> {
        let (mut run, here) =
            (project.preview(id, task).await?, self.subfolder(project.repository()));
        if run.workdir.is_none() && !here.as_os_str().is_empty() {
            let here = here.to_string_lossy();
            run.notes.push(format!(
                "commands start at the top of the repository, not in {here}; to have them start \
                 there, pass --workdir {}, or set `workdir = {here:?}` in the task file",
                shlex::try_quote(&here).unwrap_or_default()
            ));
        }
        Ok(run)
    }

    pub(crate) async fn resume(
        &self,
        run: &Name,
        changes: &Changes,
        following: &Following,
    ) -> Result<ExitCode> {
        let (changes, project) = (changes.checked()?, self.project().await?);
        let live = Live::resuming(&project.view(run).await?);
        self.conclude(&project.resume_with(run, &changes, watch(live, following)?).await?)
    }

    async fn start(
        &self,
        project: &Project,
        id: &Name,
        task: &TaskFile,
        following: &Following,
    ) -> Result<ExitCode> {
        let watch = watch(Live::new(id.as_str(), task.budget()), following)?;
        self.tell_notes(project, id, task).await?;
        remember(self, project);
        self.conclude(&project.start(id, task, watch).await?)
    }

    async fn tell_notes(&self, project: &Project, id: &Name, task: &TaskFile) -> Result<()> {
        for note in self.preview(project, id, task).await?.notes {
            tell(format_args!("note: {}", plain(&note)));
        }
        if self.place.temporal.is_none() && self.place.patience.is_some() {
            tell("note: --patience is only for --temporal; for a model, pass --patience-minutes");
        }
        if project.repository().has_uncommitted_changes().await? {
            tell(
                "note: a run starts from the last commit; it does not see uncommitted changes, and leaves them alone",
            );
        }
        Ok(())
    }

    /// Reports a run that this process drove, and gives the exit code for its status.
    fn conclude(&self, run: &RunView) -> Result<ExitCode> {
        self.report(run).map(|()| exit_code(run.status))
    }
}

/// The task in a file or in the flags, with the flags' changes.
fn task_of(args: &RunArgs, path: &Path) -> Result<TaskFile> {
    // A backlog gives the goal. Without --check, all else comes from the task file.
    let goal = args.goal.as_ref().or(args.backlog.as_ref().filter(|_| !args.check.is_empty()));
    let mut task = match goal {
        None if args.backlog.is_some() && args.task.is_none() && !path.exists() => {
            return Err(Error::new(ErrorKind::InvalidInput, "the backlog has no checks")
                .with_hint(format!("pass --check CMD, or write {TASK_FILE} with `flyball init`")));
        }
        None => TaskFile::read(path).map_err(|error| match path.extension() {
            Some(end) if end == "md" => error.with_hint("give a list of chores as --backlog FILE"),
            _ => error,
        })?,
        Some(goal) => task_with(goal, &args.check, path)?,
    };
    if let Some(base) = &args.base {
        task = task.with_base(base);
    }
    if let Some(command) = &args.command {
        task = task.with_command(command)?;
    }
    if let Some(minutes) = args.patience_minutes {
        task = task.with_patience_minutes(minutes)?;
    }
    if let Some(name) = &args.model {
        task = task.with_model(name)?;
    }
    if let Some(name) = &args.agent {
        task = task.with_agent(name)?;
    }
    if !args.escalate.is_empty() {
        task = task.with_escalation(&args.escalate)?;
    }
    if !args.pool.is_empty() {
        task = task.with_pools(&args.pool);
    }
    if let Some(max) = args.max_usd {
        task = task.with_max_usd(max)?;
    }
    task = args.checkout.applied_to(task)?;
    Ok(if args.no_ask { task.without_asking() } else { task })
}

/// A task from the flags, with the settings of the task file that hold for any task.
pub(crate) fn task_with(goal: &str, checks: &[String], path: &Path) -> Result<TaskFile> {
    let task = TaskFile::new(goal, checks)?;
    if !path.exists() {
        return Ok(task);
    }
    tell(format_args!(
        "note: of {TASK_FILE}, only `protect`, `pool`, `shell`, [confine], [models] and [agents] apply"
    ));
    task.with_shared_settings(path)
}

/// What the id of a run's revision starts with. It does not grow with each one.
pub(crate) fn revision_stem(run: &RunView) -> String {
    let first = run.id.rsplit_once("-rev").filter(|_| run.revises.is_some());
    format!("{:.44}-rev", first.map_or(&*run.id, |(first, _)| first))
}

pub(crate) fn exit_code(status: RunStatus) -> ExitCode {
    ExitCode::from(match status {
        RunStatus::Done | RunStatus::Running => 0,
        RunStatus::Waiting => 3,
        RunStatus::OutOfBudget => 4,
        RunStatus::Interrupted | RunStatus::Cancelled => 130,
        _ => 1,
    })
}

fn watch(live: Live, following: &Following) -> Result<Watch<'static>> {
    let shared = Arc::new(Mutex::new(live));
    let live = shared.clone();
    let watch = Watch::new()
        .on_event(move |event| live.lock().unwrap_or_else(PoisonError::into_inner).show(event))
        .on_activity(move |it| {
            shared.lock().unwrap_or_else(PoisonError::into_inner).show_activity(it)
        });
    Ok(cluster::follow(watch.interrupt_on(interrupted()?), following))
}
