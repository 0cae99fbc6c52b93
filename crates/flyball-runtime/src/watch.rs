use std::fmt;
use std::pin::Pin;

use flyball_engine::{Event, Events, Report, Run};

type OnEvent<'a> = Box<dyn FnMut(&Event) + Send + 'a>;

/// How a caller follows a run that it drives, and how it stops it.
#[must_use]
pub struct Watch<'a> {
    pub(crate) on_event: OnEvent<'a>,
    pub(crate) interrupt: Pin<Box<dyn Future<Output = ()> + Send + 'a>>,
    #[cfg(feature = "temporal")]
    pub(crate) is_detached: bool,
}

impl<'a> Watch<'a> {
    /// Follows nothing, and never interrupts.
    pub fn new() -> Self {
        Self {
            on_event: Box::new(|_| ()),
            interrupt: Box::pin(std::future::pending()),
            #[cfg(feature = "temporal")]
            is_detached: false,
        }
    }

    /// Calls this for each event, once it is durable.
    pub fn on_event(self, on_event: impl FnMut(&Event) + Send + 'a) -> Self {
        Self { on_event: Box::new(on_event), ..self }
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

    pub(crate) async fn follow<'r, Fut>(
        self,
        run: Run<'r>,
        drive: impl FnOnce(Run<'r>) -> Fut,
    ) -> Fut::Output
    where
        'a: 'r,
        Fut: Future<Output = flyball_engine::Result<Report>>,
    {
        let mut run = run.interrupt_on(self.interrupt);
        forward(run.events(), self.on_event, drive(run)).await
    }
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
