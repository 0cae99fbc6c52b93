//! What each command does.

use std::fs::File;
use std::io::{Read, read_to_string};
use std::path::Path;
use std::process::ExitCode;

use flyball::engine::Recording;
use flyball::runtime::{AtRisk, Error, ErrorKind, ForkChanges, RunView, write_task_file_for};
use flyball::workbench::{Name, Repository};
use serde_json::json;

use crate::args::{Command, ForkArgs, Options};
use crate::drive::demo;
use crate::next::Next;
use crate::options::environment;
use crate::report::Report;
use crate::terminal::{plain, print};
use crate::{
    cases, cluster, compare, coworker, help, host, log, mcp, meter, pools, prices, proposals,
    publish, serve, summary,
};

const MAX_RECORDING_BYTES: u64 = 512 << 20;

type Result<T = ()> = std::result::Result<T, Error>;

pub(crate) async fn execute(mut options: Options, command: Command) -> Result<ExitCode> {
    options.place = command.place();
    if let ([flag, ..], None) = (&options.place.flags()[..], &options.place.temporal) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("{flag} is for a run on Temporal"),
        )
        .with_hint("name the server with --temporal, or leave the flag out"));
    }
    if let Some(state) = options.state.as_ref().filter(|state| !state.exists())
        && command.needs_state()
        && options.place.temporal.is_none()
    {
        let why = format!("there is no state folder {}", state.display());
        return Err(Error::new(ErrorKind::NotFound, why)
            .with_hint("check --state or FLYBALL_STATE; `flyball run` makes a new one"));
    }
    match command {
        Command::Demo { folder } => return demo(options, folder).await,
        Command::Run(args) => return options.run(*args).await,
        Command::Resume { run, changes, following, .. } => {
            return options.resume(&run, &changes, &following).await;
        }
        Command::Revise(args) => return options.revise(args).await,
        Command::Publish(args) => return publish::execute(&options, args).await,
        Command::Meter(args) => return meter::execute(&options, args).await,
        Command::Cases(command) => return cases::execute(&options, command).await,
        Command::Compare(args) => return compare::execute(&options, args).await,
        Command::Proposals(command) => return proposals::execute(&options, command).await,
        Command::Coworker(command) => return coworker::execute(&options, command).await,
        Command::Pool(command) => pools::execute(&options, command).await?,
        Command::Spend(args) => pools::spend(&options, args).await?,
        Command::Host(args) => host::serve(&options.project().await?, &args).await?,
        Command::Prices(command) => prices::execute(&options, command).await?,
        Command::Mcp(args) => mcp::serve(options, args).await?,
        Command::Serve { port } => serve::serve(&options, port).await?,
        Command::Completions { shell } => print(help::completions(shell))?,
        Command::Man { folder: None } => {
            print(help::man_page().map_err(|it| Error::new(ErrorKind::System, it))?)?
        }
        Command::Man { folder: Some(folder) } => {
            help::write_man_pages(&folder).map_err(|error| {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("cannot write in {}: {error}", folder.display()),
                )
                .with_hint("name a folder of your own, such as ~/.local/share/man/man1")
            })?
        }
        Command::Worker(args) => cluster::work(&options.project().await?, &args).await?,
        Command::Init => {
            let repository = Repository::open(options.dir(), environment()).await?;
            let path = write_task_file_for(&repository, options.subfolder(&repository))?;
            let next = Next::new(&options).flyball("run");
            options.say(&json!({"path": path}), || {
                plain(&format!("Wrote {}. Edit it, then: {next}\n", path.display()))
            })?;
        }
        Command::Runs => options.runs().await?,
        Command::Summary(args) => summary::execute(&options, args).await?,
        Command::Show { run, markdown: true, .. } => options.markdown(run).await?,
        Command::Show { run, child, .. } => options.show(run, child.as_deref()).await?,
        Command::Log { run, child, .. } => options.log(&run, child.as_deref()).await?,
        Command::Diff { run, child, stat: true, .. } => {
            options.stat(&run, child.as_deref()).await?
        }
        Command::Diff { run, child, .. } => options.diff(&run, child.as_deref()).await?,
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
        Command::Clean { runs, finished, force, .. } => {
            let at_risk = if force { AtRisk::Delete } else { AtRisk::Keep };
            options.clean(runs, finished, at_risk).await?
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Options {
    async fn fork(&self, args: ForkArgs) -> Result {
        let changes = ForkChanges::new().with_limits(args.limits.checked()?);
        let changes =
            args.set.into_iter().fold(changes, |it, (key, value)| it.with_setting(key, value));
        let changes = if args.no_ask { changes.without_asking() } else { changes };
        let project = self.project().await?;
        let reserved;
        let id = match &args.id {
            Some(id) => id,
            None => {
                reserved = project.reserve_name(&format!("{}-fork", args.run)).await?;
                reserved.name()
            }
        };
        self.report(&project.fork(&args.run, args.at.trim_start_matches('#'), id, &changes).await?)
    }

    fn replay(&self, file: &Path, as_log: bool) -> Result {
        let unreadable = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::InvalidInput, format!("{}: {why}", file.display()))
        };
        let read = File::open(file).and_then(|it| read_to_string(it.take(MAX_RECORDING_BYTES + 1)));
        let text = read.map_err(|error| unreadable(&error))?;
        if text.len() as u64 > MAX_RECORDING_BYTES {
            return Err(unreadable(
                &"it is over the limit of 512 MiB; name a file from `flyball export`",
            ));
        }
        let recording: Recording = text.parse().map_err(|error| unreadable(&error))?;
        if as_log {
            return self.say(&recording.events(), || log::render(recording.events()));
        }
        let run = &RunView::of(recording.report())
            .map_err(|_| unreadable(&"it is not a run of a task file; try --log"))?;
        self.say(run, || Report { run, next: &[] }.to_string())
    }

    async fn clean(&self, mut runs: Vec<Name>, finished: bool, at_risk: AtRisk) -> Result {
        let project = self.project().await?;
        if finished {
            let listed = project.list().await?.into_iter().filter(|run| run.status.is_final());
            runs.extend(listed.filter_map(|run| run.id.parse().ok()));
        }
        for run in &runs {
            project.delete(run, at_risk).await?;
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
}
