//! Removing what runs leave behind.

use flyball_workbench::Name;

use super::project::{Project, TRIALS};
use crate::backend::RunLock;
use crate::views::RunStatus;
use crate::{Error, ErrorKind, Result};

/// What to do with commits that may still be needed: their run is damaged, is kept in another state
/// folder or on another queue, or has a result that cannot be made its branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AtRisk {
    /// Keep them, and fail.
    Keep,
    /// Delete them all the same.
    Delete,
}

impl Project {
    /// Removes the checkouts of every run that has no driver, a trial's too, and returns the runs
    /// that had any. A run that is resumed makes its checkouts again. Work that could not be
    /// committed stays until its run is over.
    pub async fn remove_checkouts(&self) -> Result<Vec<String>> {
        let trials = self.state.join(TRIALS).exists().then(|| self.apart(TRIALS)).transpose()?;
        let mut cleaned = Vec::new();
        for project in [self].into_iter().chain(&trials) {
            for run in project.list().await? {
                let Ok(name) = run.id.parse() else { continue };
                let Some(_lock) = RunLock::exclusive(self.repository(), &name)? else { continue };
                let (workbench, is_over) = (&project.workbench, run.status.is_final());
                if !project.engine.is_driven(&run.id).await?
                    && match is_over {
                        true => workbench.remove_checkouts(&name).await?,
                        false => workbench.remove_idle_checkouts(&name).await?,
                    }
                {
                    cleaned.push(run.id);
                }
            }
        }
        Ok(cleaned)
    }

    /// Deletes a run that is over, with its checkouts and attempts. Its branch stays. On a cluster
    /// it makes the branch if need be, and removes only the refs.
    pub async fn delete(&self, id: &Name, at_risk: AtRisk) -> Result<()> {
        let risk = match self.backend.report(id).await {
            Ok(report) if !report.status().is_final() => {
                let status = RunStatus::of(report.status(), None);
                let hint = format!("finish it, or end it with `flyball cancel {id}`");
                let why = format!("run `{id}` is not over: its status is {status}");
                return Err(Error::input(why).with_hint(hint));
            }
            Ok(report) => self.backend.wind_up(id, &report).await.err(),
            Err(error) => match error.kind() {
                ErrorKind::Corrupt | ErrorKind::NotFound if self.has_remains(id).await? => {
                    Some(error)
                }
                _ => return Err(error),
            },
        };
        match risk.filter(|_| at_risk == AtRisk::Keep) {
            Some(risk) => Err(risk.with_hint(
                "its commits are kept, as they may still be needed; to delete them too, pass --force",
            )),
            None => self.backend.forget(id).await,
        }
    }
}
