//! Asking this process's host to go on with a run, and hearing whether it could.

use std::time::Duration;

use flyball::engine::{Host, HostHandle};
use flyball::runtime::{Error, ErrorKind, HostEvent, NewLimits, Project, RunStatus};
use flyball::workbench::Name;
use tokio::sync::broadcast;

use crate::host::log;

/// A host that has no room yet takes the run later, and the page does not wait for that.
const PATIENCE: Duration = Duration::from_secs(10);

/// The id of a run that the host has taken, and why it could not be driven, if it could not.
type News = (String, Option<(ErrorKind, String)>);

pub(super) struct Drivers {
    host: HostHandle,
    news: broadcast::Sender<News>,
}

impl Drivers {
    /// The host drives only what the page asks for. When it stops, it interrupts its runs at once.
    pub(super) fn new(project: &Project) -> (Self, Host<'_>) {
        let news = broadcast::Sender::new(256);
        let sender = news.clone();
        let host = project.host(move |id, hosted| {
            log(id, hosted);
            let failure = match hosted {
                HostEvent::Failed(error) => Some((error.kind(), error.to_string())),
                _ => None,
            };
            let _ = sender.send((id.to_owned(), failure));
        });
        (Self { host: host.handle(), news }, host.only_on_request().grace(Duration::ZERO))
    }

    /// Returns once the run is under way, or with the reason why it cannot be.
    pub(super) async fn resume(
        &self,
        project: &Project,
        run: Name,
        limits: NewLimits,
    ) -> Result<(), Error> {
        if project.view(&run).await?.status == RunStatus::Running {
            return Err(Error::new(ErrorKind::Busy, format!("run `{run}` has another driver")));
        }
        if limits != NewLimits::new() {
            project.set_limits(&run, limits).await?;
        }
        let mut news = self.news.subscribe();
        self.host.resume(run.as_str());
        let failure = async {
            loop {
                match news.recv().await.ok()? {
                    (id, failure) if id == run.as_str() => return failure,
                    _ => {}
                }
            }
        };
        let failure = tokio::time::timeout(PATIENCE, failure).await.unwrap_or_default();
        failure.map_or(Ok(()), |(kind, why)| Err(Error::new(kind, why)))
    }
}
