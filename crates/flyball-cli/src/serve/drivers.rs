//! The runs that were resumed from the page, which this process drives.

use flyball::runtime::{Error, NewLimits, Project, Watch};
use flyball::workbench::Name;
use tokio::sync::{oneshot, watch};

use crate::report::spaced;
use crate::terminal::{self, tell};

/// Each driver holds a receiver, and stops when the value is true.
#[derive(Default)]
pub(super) struct Drivers(watch::Sender<bool>);

impl Drivers {
    /// Returns once the run is under way, or with the reason why it cannot be.
    pub(super) async fn resume(
        &self,
        project: &Project,
        run: Name,
        limits: NewLimits,
    ) -> Result<(), Error> {
        let (project, mut stop) = (project.clone(), self.0.subscribe());
        let (report, begun) = oneshot::channel();
        tokio::spawn(async move {
            let mut report = Some(report);
            let watch = Watch::new()
                .on_event(|_| drop(report.take().map(|report| report.send(Ok(())))))
                .interrupt_on(async { drop(stop.wait_for(|stop| *stop).await) });
            match (project.resume(&run, limits, watch).await, report) {
                (ended, Some(report)) => drop(report.send(ended.map(drop))),
                (Err(error), None) => terminal::error(&error),
                (Ok(run), None) => tell(format_args!("Run {}: {}", run.id, spaced(run.status))),
            }
        });
        begun.await.unwrap_or(Ok(()))
    }

    /// Returns once every run has recorded that it was interrupted.
    pub(super) async fn interrupt_all(&self) {
        self.0.send_replace(true);
        self.0.closed().await;
    }
}
