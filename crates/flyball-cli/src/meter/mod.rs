//! `flyball meter`: any program as a run of one call, whose requests go through the meter.
//!
//! The run exists so that each reservation is durable. It is deleted once its spend is in the index.

mod command;
mod summary;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::OnceLock;

use flyball::contracts::Clock;
use flyball::engine::store::SqliteStore;
use flyball::engine::{BoxError, Context, Engine, EventKind, Events, Run, SystemClock};
use flyball::meter::Meter;
use flyball::runtime::{Error, ErrorKind, REPOSITORY_LABEL, price_list};
use flyball::workbench::{Agent, Environment};
use serde_json::json;
use summary::Summary;

use crate::args::Options;
use crate::args::meter::MeterArgs;
use crate::folders::user_state;
use crate::options::environment;
use crate::pool_store::pools;
use crate::report::local_time;
use crate::terminal::{plain, print, tell};

pub(crate) async fn execute(options: &Options, args: MeterArgs) -> Result<ExitCode, Error> {
    let environment = environment();
    let program = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    let agent = Agent::for_program(&program);
    let meter = agent.configure(meter(&args, &environment)?)?;
    let log = args.log.as_deref().map(open_log).transpose()?;
    let folder = options.dir().canonicalize().map_err(|it| at(options.dir(), &it))?;

    let engine = open_engine(options).await?;
    let id = run_id(&program);
    let mut run = engine.run(&id).only_if_new().label(REPOSITORY_LABEL, folder.to_string_lossy());
    run = args.budget.into_iter().fold(args.pool.iter().fold(run, Run::pool), Run::budget);
    // It is kept outside the run, which gives nothing back after an overrun or an outage of the pools.
    let ending = OnceLock::new();
    let work = async |cx: Context| {
        let work = async |gateway| {
            let code =
                command::run(&args.command, &folder, &agent, (&meter, &gateway), &environment)
                    .await;
            drop(ending.set((code, gateway.close().await)));
            Ok::<_, BoxError>(())
        };
        meter.run(&cx, "command", &(), work).await
    };
    let events = log.map(|file| write_log(run.events(), file));
    let logged = async {
        if let Some(events) = events {
            events.await;
        }
    };
    let (report, ()) = tokio::join!(run.function(work), logged);

    let Some((code, statement)) = ending.into_inner() else {
        return Err(Error::new(ErrorKind::System, report?.reason().unwrap_or_default()));
    };
    match report {
        Ok(_) => forget(&engine, &id).await,
        Err(error) => tell(format_args!("note: {}", plain(&error.to_string()))),
    }
    let summary = Summary::new(&statement, args.budget, code?);
    for (name, _) in &args.price {
        let is_it = |model: &str| name == model || name.split_once('/').unzip().1 == Some(model);
        if !statement.models().any(|(model, _)| is_it(model)) {
            tell(plain(&format!("note: --price names `{name}`, which no request used")));
        }
    }
    if options.json {
        // The command may have printed there too, so this takes a line of its own, which is the last.
        print(format!("\n{}\n", json!(summary)))?
    } else {
        tell(summary.to_string().trim_end())
    }
    Ok(ExitCode::from(summary.exit_code))
}

fn meter(args: &MeterArgs, environment: &Environment) -> Result<Meter, Error> {
    let meter = Meter::new(|name| environment.get(name).map(str::to_owned));
    let meter = meter.map_err(|error| Error::new(ErrorKind::InvalidInput, error))?;
    if !meter.has_provider() {
        let hint = format!(
            "set one of {}; a subscription's login is never metered",
            Vec::from_iter(Meter::key_variables()).join(", ")
        );
        return Err(Error::new(ErrorKind::InvalidInput, "no provider's key is set").with_hint(hint));
    }
    let meter = meter.with_price_list(price_list(environment)?);
    let meter =
        args.price.iter().fold(meter, |meter, (model, rates)| meter.with_price(model, *rates));
    Ok(if args.prompts { meter.recording_prompts() } else { meter })
}

/// Also books what the commands of meters that were killed have spent.
async fn open_engine(options: &Options) -> Result<Engine, Error> {
    let homeless =
        || Error::new(ErrorKind::InvalidInput, "there is no home folder").with_hint("pass --state");
    let folder = options.state.clone().or_else(user_state).ok_or_else(homeless)?;
    std::fs::create_dir_all(&folder).map_err(|it| at(&folder, &it))?;
    let engine = Engine::new(SqliteStore::open(folder.join("meter.db"))?).with_pools(pools());
    for (id, _) in engine.list().await? {
        forget(&engine, &id).await;
    }
    Ok(engine)
}

/// A run that is in use, or whose spend cannot be booked just now, is left for the next command.
async fn forget(engine: &Engine, id: &str) {
    drop(engine.delete(id).await);
}

/// Such as `meter-claude-20270131-180405-4711`, which is how `flyball spend --by run` shows it.
fn run_id(program: &str) -> String {
    let name: String = program.chars().filter(|it| !it.is_control()).take(40).collect();
    format!(
        "meter-{name}-{}-{}",
        local_time(SystemClock::new().now(), "%Y%m%d-%H%M%S"),
        std::process::id()
    )
}

fn open_log(path: &Path) -> Result<File, Error> {
    File::options().create(true).append(true).mode(0o600).open(path).map_err(|it| at(path, &it))
}

async fn write_log(mut events: Events, mut file: File) {
    while let Some(event) = events.recv().await {
        if let EventKind::Reserved { call, .. } | EventKind::Settled { call, .. } = event.kind()
            && call == "request"
            && let Err(error) = serde_json::to_string(&event)
                .map_err(Into::into)
                .and_then(|line| file.write_all((line + "\n").as_bytes()))
        {
            return tell(format_args!("note: the log cannot be written, and ends here: {error}"));
        }
    }
}

fn at(path: &Path, error: &std::io::Error) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("{}: {error}", path.display()))
}
