//! What each command does.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use etcetera::BaseStrategy;
use flyball::engine::Recording;
use flyball::runtime::{
    Error, ErrorKind, ForkChanges, Project, RunStatus, RunView, TASK_FILE, TaskFile, Watch,
    create_demo, write_task_file,
};
use flyball::workbench::{Environment, Name, Repository};
use serde::Serialize;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::{Command, ForkArgs, Options, RunArgs};
use crate::cluster::Following;
use crate::live::Live;
use crate::markdown::Markdown;
use crate::next::Next;
use crate::report::Report;
use crate::spending::Spending;
use crate::terminal::{plain, print, print_json, tell};
use crate::{cluster, coworker, help, log, mcp, preview, proposals, report, serve};

type Result<T = ()> = std::result::Result<T, Error>;

pub(crate) async fn execute(mut options: Options, command: Command) -> Result<ExitCode> {
    options.place = command.place();
    if let ([flag, ..], None) = (&options.place.flags()[..], &options.place.temporal) {
        return Err(Error::new(ErrorKind::Input, format!("{flag} is for a run on Temporal"))
            .with_hint("name the server with --temporal, or leave the flag out"));
    }
    match command {
        Command::Demo { folder } => return demo(options, folder).await,
        Command::Run(args) => return options.run(*args).await,
        Command::Resume { run, limits, following, .. } => {
            let (limits, project) = (limits.checked()?, options.project().await?);
            let live = Live::resuming(&project.view(&run).await?);
            return options
                .conclude(&project.resume(&run, limits, watch(live, &following)?).await?);
        }
        Command::Proposals(command) => return proposals::execute(&options, command).await,
        Command::Coworker(command) => return coworker::execute(&options, command).await,
        Command::Mcp(args) => mcp::serve(options, args).await?,
        Command::Serve { port } => serve::serve(&options, port).await?,
        Command::Completions { shell } => print(help::completions(shell))?,
        Command::Worker(args) => cluster::work(&options.project().await?, &args).await?,
        Command::Init => {
            let path = write_task_file(&Repository::open(options.dir(), environment()).await?)?;
            let next = Next::new(&options).flyball("run");
            options.say(&json!({"path": path}), || {
                plain(&format!("Wrote {}. Edit it, then: {next}\n", path.display()))
            })?;
        }
        Command::Runs => {
            let runs = options.project().await?.list().await?;
            options.say(&runs, || report::runs(&runs))?;
        }
        Command::Show { run, markdown: true, .. } => {
            let project = options.project().await?;
            let (view, events) = (project.view(&run).await?, project.history(&run).await?);
            let text = Markdown { run: &view, spending: &Spending::of(&events) }.to_string();
            options.say(&json!({"id": run, "markdown": text}), || text.clone())?;
        }
        Command::Show { run, .. } => options.show(&run).await?,
        Command::Log { run, .. } => {
            let events = options.project().await?.history(&run).await?;
            options.say(&events, || log::render(&events))?;
        }
        Command::Diff { run, child, .. } => {
            let patch = options.project().await?.diff(&run, child.as_deref()).await?;
            let text = String::from_utf8_lossy(&patch);
            match options.json || std::io::stdout().is_terminal() {
                true => options
                    .say(&json!({"id": run, "child": child, "diff": text}), || plain(&text))?,
                // Byte for byte, for `git apply`.
                false => print(&patch)?,
            }
        }
        Command::Answer { run, question, answer, .. } => {
            let project = options.project().await?;
            let question = project.answer(&run, question.as_deref(), &answer.into()).await?;
            let next = Next::new(&options).commands(&project.view(&run).await?);
            let text =
                || plain(&format!("Answered {question}.\nNext     {}\n", next.join("\n         ")));
            options.say(&json!({"id": run, "answered": question, "next": next}), text)?;
        }
        Command::Cancel { run, .. } => {
            options.report(&options.project().await?.cancel(&run).await?)?
        }
        Command::Fork(args) => options.fork(args).await?,
        Command::Export { run, .. } => {
            let recording = options.project().await?.export(&run).await?.to_string();
            options.say(&json!({"id": run, "recording": recording}), || recording.clone())?;
        }
        Command::Replay { file, log } => options.replay(&file, log)?,
        Command::Clean { runs, finished, .. } => options.clean(runs, finished).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn demo(mut options: Options, folder: Option<PathBuf>) -> Result<ExitCode> {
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
    fn dir(&self) -> &Path {
        self.repository.as_deref().unwrap_or(Path::new("."))
    }

    pub(crate) async fn project(&self) -> Result<Project> {
        self.project_with(None).await
    }

    async fn project_with(&self, heartbeat: Option<u32>) -> Result<Project> {
        let cache = || Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("flyball"));
        let homeless = || {
            Error::new(ErrorKind::Input, "there is no home folder to work in")
                .with_hint("pass --checkouts")
        };
        let checkouts = self.checkouts.clone().or_else(cache).ok_or_else(homeless)?;
        let project = Project::open(self.dir(), self.state.as_deref(), checkouts, environment());
        match self.place.temporal {
            Some(_) => cluster::attach(project.await?, &self.place, heartbeat).await,
            None => project.await,
        }
    }

    async fn show(&self, id: &Name) -> Result {
        let project = self.project().await?;
        let (run, next) = (project.view(id).await?, Next::new(self));
        let is_undelivered = self.place.temporal.is_some()
            && run.status == RunStatus::Done
            && !project.repository().has_branch(id).await?;
        if !is_undelivered {
            return self.report(&run);
        }
        tell("note: the branch is not in this repository yet; `resume` fetches it");
        self.report_with(&run, &[next.fetching(format_args!("resume {id}"))])
    }

    async fn run(&self, args: RunArgs) -> Result<ExitCode> {
        let (limits, project) = (args.limits.checked()?, self.project_with(args.heartbeat).await?);
        let path = match &args.task {
            Some(path) if path.exists() || self.repository.is_none() => path.clone(),
            Some(path) => self.dir().join(path),
            None => project.repository().root().join(TASK_FILE),
        };
        let task = task_of(&args, &path)?.with_limits(limits);
        let stem = path.file_stem().filter(|_| !path.ends_with(TASK_FILE)).unwrap_or_default();
        let id = match args.id {
            Some(id) => id,
            None => project.free_name(&stem.to_string_lossy()).await?,
        };
        if args.dry_run {
            let run = project.preview(&id, &task).await?;
            return self.say(&run, || preview::render(&run)).map(|()| ExitCode::SUCCESS);
        }
        self.start(&project, &id, &task, &args.following).await
    }

    async fn start(
        &self,
        project: &Project,
        id: &Name,
        task: &TaskFile,
        following: &Following,
    ) -> Result<ExitCode> {
        let watch = watch(Live::new(id.as_str(), task.budget()), following)?;
        for note in project.preview(id, task).await?.notes {
            tell(format_args!("note: {}", plain(&note)));
        }
        if project.repository().has_uncommitted_changes().await? {
            tell(
                "note: a run starts from the last commit; it does not see uncommitted changes, and leaves them alone",
            );
        }
        self.conclude(&project.start(id, task, watch).await?)
    }

    async fn fork(&self, args: ForkArgs) -> Result {
        let changes = ForkChanges::new().with_limits(args.limits.checked()?);
        let changes =
            args.set.iter().try_fold(changes, |changes, setting| changes.with_setting(setting))?;
        let changes = if args.no_ask { changes.without_asking() } else { changes };
        let project = self.project().await?;
        let id = match args.id {
            Some(id) => id,
            None => project.free_name(&format!("{}-fork", args.run)).await?,
        };
        self.report(&project.fork(&args.run, args.at.trim_start_matches('#'), &id, &changes).await?)
    }

    fn replay(&self, file: &Path, as_log: bool) -> Result {
        let unreadable = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Input, format!("{}: {why}", file.display()))
        };
        let text = std::fs::read_to_string(file).map_err(|error| unreadable(&error))?;
        let recording: Recording = text.parse().map_err(|error| unreadable(&error))?;
        if as_log {
            return self.say(&recording.events(), || log::render(recording.events()));
        }
        let run = &RunView::of(recording.report())
            .map_err(|_| unreadable(&"it is not a run of a task file; try --log"))?;
        self.say(run, || Report { run, next: &[] }.to_string())
    }

    async fn clean(&self, mut runs: Vec<Name>, finished: bool) -> Result {
        let project = self.project().await?;
        if finished {
            let is_over = |status| {
                matches!(status, RunStatus::Done | RunStatus::Failed | RunStatus::Cancelled)
            };
            let listed = project.list().await?.into_iter().filter(|run| is_over(run.status));
            runs.extend(listed.filter_map(|run| run.id.parse().ok()));
        }
        for run in &runs {
            project.delete(run).await?;
        }
        let cleaned = project.remove_checkouts().await?;
        self.say(&json!({"deleted": runs, "cleaned": cleaned}), || {
            let done =
                if self.place.temporal.is_some() { "Removed the refs of" } else { "Deleted" };
            let deleted =
                runs.iter().map(|run| format!("{done} run {run}; any branch of it stays.\n"));
            let text: String = deleted
                .chain(cleaned.iter().map(|run| format!("Removed the checkouts of {run}.\n")))
                .collect();
            if text.is_empty() { "There was nothing to remove.\n".into() } else { text }
        })
    }

    /// Reports a run that this process drove, and gives the exit code for its status.
    fn conclude(&self, run: &RunView) -> Result<ExitCode> {
        self.report(run).map(|()| exit_code(run.status))
    }

    fn report(&self, run: &RunView) -> Result {
        self.report_with(run, &Next::new(self).commands(run))
    }

    fn report_with(&self, run: &RunView, next: &[String]) -> Result {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            run: &'a RunView,
            next: &'a [String],
        }

        self.say(&Json { run, next }, || Report { run, next }.to_string())
    }

    pub(crate) fn say(&self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result {
        if self.json { print_json(json) } else { print(text()) }
    }
}

/// The task in a file or in the flags, with the flags' changes.
fn task_of(args: &RunArgs, path: &Path) -> Result<TaskFile> {
    let mut task = match &args.goal {
        None => TaskFile::read(path)?,
        Some(goal) if path.exists() && (args.model.is_some() || args.agent.is_some()) => {
            tell(format_args!(
                "note: of {TASK_FILE}, only `protect`, [confine], [models] and [agents] apply"
            ));
            TaskFile::new(goal, &args.check)?.with_shared_settings(path)?
        }
        Some(goal) => TaskFile::new(goal, &args.check)?,
    };
    task = args.command.iter().try_fold(task, |task, command| task.with_command(command))?;
    task = args.model.iter().try_fold(task, |task, name| task.with_model(name))?;
    task = args.agent.iter().try_fold(task, |task, name| task.with_agent(name))?;
    task = args.max_usd.into_iter().try_fold(task, TaskFile::with_max_usd)?;
    task = args.protect.iter().try_fold(task, |task, pattern| task.with_protect(pattern))?;
    task = args.setup.iter().try_fold(task, |task, command| task.with_setup(command))?;
    Ok(if args.no_ask { task.without_asking() } else { task })
}

fn environment() -> Environment {
    Environment::new(std::env::vars_os())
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

fn watch(mut live: Live, following: &Following) -> Result<Watch<'static>> {
    let watch = Watch::new().on_event(move |event| live.show(event)).interrupt_on(interrupted()?);
    Ok(cluster::follow(watch, following))
}

/// Ready at Ctrl-C or SIGTERM, which from now on no longer end the process.
pub(crate) fn interrupted() -> Result<impl Future<Output = ()> + Send> {
    let listen = |kind| signal(kind).map_err(|error| Error::new(ErrorKind::System, error));
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
