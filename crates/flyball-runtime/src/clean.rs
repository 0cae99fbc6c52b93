//! Removing what runs leave behind.

use flyball_workbench::Name;

use crate::{Error, Project, Result, RunStatus};

/// What to do with what is left of a run whose journal is damaged, or is not on the cluster's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unread {
    /// Keep it, and fail. The run may be going on, or have a result that nobody has fetched.
    Keep,
    /// Delete it all the same.
    Delete,
}

impl Project {
    /// Removes the checkouts of every run that has no driver, and returns the runs that had any.
    /// A run that is resumed makes its checkouts again.
    pub async fn remove_checkouts(&self) -> Result<Vec<String>> {
        let mut cleaned = Vec::new();
        for run in self.list().await? {
            let Ok(name) = run.id.parse() else { continue };
            if !self.engine.is_driven(&run.id).await?
                && self.workbench.remove_checkouts(&name).await?
            {
                cleaned.push(run.id);
            }
        }
        Ok(cleaned)
    }

    /// Deletes a run that is over, with its checkouts and attempts. Its branch stays. On a cluster
    /// it makes the branch if need be, and removes only the refs.
    pub async fn delete(&self, id: &Name, unread: Unread) -> Result<()> {
        match self.site.report(id).await {
            Ok(report) if !report.status().is_final() => {
                let status = RunStatus::of(report.status(), None);
                let hint = format!("finish it, or end it with `flyball cancel {id}`");
                let why = format!("run `{id}` is not over: its status is {status}");
                return Err(Error::input(why).with_hint(hint));
            }
            Ok(report) => self.site.wind_up(id, &report).await?,
            Err(error) if !(error.finds_no_journal() && self.site.has_run(id).await?) => {
                return Err(error);
            }
            Err(error) if unread == Unread::Keep => {
                return Err(error.with_hint(
                    "its commits are kept, as they may still be needed; to delete them too, pass --force",
                ));
            }
            Err(_) => {}
        }
        self.site.forget(id).await
    }
}
