use std::time::{Duration, Instant};

use flyball::engine::ErrorKind::Unreachable;
use flyball::runtime::{Error, ErrorKind, Project, Watch};
use flyball::temporal::{Cluster, Settings};

use crate::args::{Following, Place, WorkerArgs};
use crate::pool_store;
use crate::signals::interrupted;
use crate::terminal::{plain, tell};

pub(crate) async fn attach(project: Project, place: &Place) -> Result<Project, Error> {
    project.on_cluster(Cluster::connect(settings(place)?).await?, place.remote().as_deref()).await
}

pub(crate) fn follow<'a>(watch: Watch<'a>, following: &Following) -> Watch<'a> {
    if following.detach { watch.detached() } else { watch }
}

pub(crate) async fn work(project: &Project, args: &WorkerArgs) -> Result<(), Error> {
    let remote = args.place.remote().ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidInput,
            "a worker needs the git remote that commits come through",
        )
        .with_hint("pass --remote, or set FLYBALL_REMOTE")
    })?;
    let cluster = await_server(&args.place).await?;
    let mut worker = project.worker(&cluster, &remote, |line| tell(plain(line))).await?;
    // Each machine has its own default store, and a pool holds only if all the workers have the same.
    if pool_store::chosen().is_some() {
        worker = worker.pools(project.pools().clone());
    }
    let (first, grace) = (interrupted()?, args.grace);
    tell(plain(&format!("Serving {cluster}, with {} slots.", args.slots)));
    let stop = async {
        first.await;
        tell(format_args!("Stopping: running nodes have {grace} seconds to finish."));
    };
    Ok(worker.slots(args.slots.into()).grace(seconds(grace)).serve(stop).await?)
}

/// A worker may be started beside its server, and be up first.
async fn await_server(place: &Place) -> Result<Cluster, Error> {
    let (settings, began) = (settings(place)?, Instant::now());

    loop {
        match Cluster::connect(settings.clone()).await {
            Err(error) if error.kind() == Unreachable && began.elapsed() < settings.patience() => {
                tell(plain(&format!("Waiting: {error}")));
            }
            connected => return Ok(connected?),
        }
        tokio::time::sleep(seconds(3)).await;
    }
}

fn settings(place: &Place) -> Result<Settings, Error> {
    let variables = std::env::vars_os();
    let variables =
        variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut settings = Settings::from_variables(variables)?;
    if let Some(address) = &place.temporal {
        settings = settings.with_address(address);
    }
    if let Some(namespace) = &place.namespace {
        settings = settings.with_namespace(namespace);
    }
    if let Some(queue) = place.queue() {
        settings = settings.with_queue(queue);
    }
    if let Some(patience) = place.patience {
        settings = settings.with_patience(seconds(patience));
    }
    if let Some(heartbeat) = place.heartbeat {
        settings = settings.with_heartbeat(seconds(heartbeat));
    }
    Ok(if place.tls { settings.with_tls() } else { settings })
}

fn seconds(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}
