use std::fmt;
use std::pin::Pin;

use flyball_engine::{Activity, Event, Events, Report, Run};
use futures_util::FutureExt;

type OnEvent<'a> = Box<dyn FnMut(&Event) + Send + 'a>;
type OnActivity = Box<dyn Fn(&Activity<'_>) + Send + Sync>;

/// How a caller follows a run that it drives, and how it stops it.
#[must_use]
pub struct Watch<'a> {
    pub(crate) on_event: OnEvent<'a>,
    on_activity: OnActivity,
    pub(crate) interrupt: Pin<Box<dyn Future<Output = ()> + Send + 'a>>,
    #[cfg(feature = "temporal")]
    pub(crate) is_detached: bool,
}

impl<'a> Watch<'a> {
    /// Follows nothing, and never interrupts.
    pub fn new() -> Self {
        Self {
            on_event: Box::new(|_| ()),
            on_activity: Box::new(|_| ()),
            interrupt: Box::pin(std::future::pending()),
            #[cfg(feature = "temporal")]
            is_detached: false,
        }
    }

    /// Calls this for each event, once it is durable.
    pub fn on_event(self, on_event: impl FnMut(&Event) + Send + 'a) -> Self {
        Self { on_event: Box::new(on_event), ..self }
    }

    /// Calls this as [`Run::on_activity`] says. A run on a cluster has its models elsewhere, and tells of none.
    pub fn on_activity(self, on_activity: impl Fn(&Activity<'_>) + Send + Sync + 'static) -> Self {
        Self { on_activity: Box::new(on_activity), ..self }
    }

    /// Interrupts the run when this future is ready.
    pub fn interrupt_on(self, interrupt: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { interrupt: Box::pin(interrupt), ..self }
    }

    /// Leaves a run on a [cluster](crate::Project::on_cluster) to the workers, once it is under way.
    #[cfg(feature = "temporal")]
    pub fn detached(self) -> Self {
        Self { is_detached: true, ..self }
    }

    /// The same watch, and a future that is ready once it is interrupted, for work that follows the run's.
    pub(crate) fn sharing_interrupt(self) -> (Self, impl Future<Output = ()> + Send + 'a) {
        let interrupt = self.interrupt.shared();
        (Self { interrupt: Box::pin(interrupt.clone()), ..self }, interrupt)
    }

    pub(crate) async fn follow<'r, Fut>(
        self,
        run: Run<'r>,
        drive: impl FnOnce(Run<'r>) -> Fut,
    ) -> Fut::Output
    where
        'a: 'r,
        Fut: Future<Output = flyball_engine::Result<Report>>,
    {
        let mut run = run.interrupt_on(self.interrupt).on_activity(self.on_activity);
        forward(run.events(), self.on_event, drive(run)).await
    }
}

/// Suspends this process together with the commands of its runs, and returns when it is continued.
///
/// Call it on `SIGTSTP`. The commands are in process groups of their own, which Ctrl-Z does not reach.
pub fn suspend() {
    flyball_support::process::suspend();
}

/// Passes each event on while a run is driven.
pub(crate) async fn forward<T>(
    mut events: Events,
    mut on_event: OnEvent<'_>,
    drive: impl Future<Output = T>,
) -> T {
    let forward = async {
        while let Some(event) = events.recv().await {
            on_event(&event);
        }
    };
    tokio::join!(drive, forward).0
}

impl Default for Watch<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Watch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
