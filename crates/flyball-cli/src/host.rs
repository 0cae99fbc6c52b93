//! `flyball host`.

use std::time::Duration;

use flyball::runtime::{Error, ErrorKind, HostEvent, Project};

use crate::args::pools::HostArgs;
use crate::report::status_of;
use crate::signals::interrupted;
use crate::terminal::{headline, plain, tell};

pub(crate) async fn serve(project: &Project, args: &HostArgs) -> Result<(), Error> {
    let (first, grace) = (interrupted()?, args.grace);
    let root = project.repository().root().display();
    tell(plain(&format!("Hosting the runs of {root}, {} at a time.", args.concurrency)));
    let stop = async {
        first.await;
        tell(format_args!("Stopping: the calls in flight have {grace} s to finish."));
    };
    let host = project.host(log).concurrency(args.concurrency.into());
    host.grace(Duration::from_secs(grace.into())).serve(stop).await;
    Ok(())
}

/// Writes a line for each thing that happens to a run.
pub(crate) fn log(id: &str, news: HostEvent<'_>) {
    let line = match news {
        HostEvent::Started => "started".to_owned(),
        HostEvent::Stopped(run) => {
            let reason = run.reason.as_deref().map(|why| format!(": {}", headline(why)));
            format!("{}, at {}{}", status_of(run), run.spend, reason.unwrap_or_default())
        }
        // A run that has another driver is in good hands.
        HostEvent::Failed(error) if error.kind() != ErrorKind::Busy => {
            format!("cannot go on: {error}")
        }
        _ => return,
    };
    tell(plain(&format!("Run {id}: {line}")));
}
