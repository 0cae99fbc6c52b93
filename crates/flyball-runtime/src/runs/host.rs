//! A project as a host of its own runs.

use std::sync::Arc;

use flyball_engine::{BoxError, Host, Report, Run};
use flyball_workbench::Order;

use super::project::Project;
use crate::backend::{RunLock, forward};
use crate::config::{Endpoints, NewLimits};
use crate::views::RunView;
use crate::{Error, Result};

/// What has become of a run that a [host](Project::host) has taken.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum HostEvent<'a> {
    /// It is under way.
    Started,
    /// It has stopped.
    Stopped(&'a RunView),
    /// It could not be driven.
    Failed(&'a Error),
}

impl Project {
    /// A host for the runs that are kept here. `tell` gets a run's id with each piece of news about
    /// it, and must not block.
    pub fn host<'a>(&'a self, tell: impl Fn(&str, HostEvent<'_>) + Send + Sync + 'a) -> Host<'a> {
        let tell = Arc::new(tell);
        Host::per_run(&self.engine, move |run| {
            let (tell, id) = (tell.clone(), run.id().to_owned());
            async move {
                let driven = self.drive_hosted(run, || tell(&id, HostEvent::Started)).await;
                match &driven {
                    Ok((_, view)) => tell(&id, HostEvent::Stopped(view)),
                    Err(error) => tell(&id, HostEvent::Failed(error)),
                }
                driven.map(|(report, _)| report).map_err(BoxError::from)
            }
        })
    }

    async fn drive_hosted(
        &self,
        mut run: Run<'_>,
        on_start: impl FnOnce() + Send,
    ) -> Result<(Report, RunView)> {
        let (id, mut on_start) = (run.id().parse()?, Some(on_start));
        let stopped = self.backend.report(&id).await?;
        let order = Order::current(&stopped)?;
        self.budget_under(NewLimits::new(), &order, &stopped)?;
        let nodes = Endpoints::of(&order, self.environment())?.nodes(&self.workbench)?;
        let lock = RunLock::shared(self.repository(), &id).await?;
        let on_event = Box::new(|_: &_| on_start.take().into_iter().for_each(|tell| tell()));
        let report = forward(run.events(), on_event, run.resume(&nodes)).await?;
        drop(lock);
        let view = self.deliver(&id, &report, std::future::pending()).await?;
        Ok((report, view))
    }
}
