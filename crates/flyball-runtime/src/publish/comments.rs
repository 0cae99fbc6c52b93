//! Turning what reviewers have said into notes for a revision.

use flyball_workbench::{Name, Order, Revision};

use super::Series;
use crate::Result;
use crate::forge::{Forge, ORIGIN};
use crate::runs::Project;
use crate::views::{ChildStatus, RunView};

impl Project {
    /// Adds to a revision the comments on a run's open pull requests that no worker has been given yet, and says what it
    /// did with each. Only those of the repository's own people count. The remote is `origin` by default.
    pub async fn add_review_comments(
        &self,
        id: &Name,
        remote: Option<&str>,
        revision: &mut Revision,
    ) -> Result<Vec<String>> {
        let report = self.backend.report(id).await?;
        let (order, run) = (Order::current(&report)?, RunView::of(&report)?);
        let forge = Forge::of(self.repository(), remote.unwrap_or(ORIGIN)).await?;
        let (series, members) =
            (Series::of(&report, &order, &forge).await?, forge.members().await?);
        let (mut given, mut notes) =
            (order.lineage().map(|it| it.comments.clone()).unwrap_or_default(), Vec::new());
        for later in self.revisions_of(id).await? {
            let order = Order::of(&self.backend.report(&later).await?.input()?)?;
            given.extend(order.lineage().into_iter().flat_map(|it| it.comments.clone()));
            notes = vec![format!("run {id} has been revised already, last as {later}")];
        }
        for child in run.children.iter().map(|it| Some(it.id.as_str())).chain([None]) {
            let Some(request) = series.open_request(&series.branch_of(child)) else {
                continue;
            };
            for (key, comment) in
                forge.comments(request).await?.into_iter().filter(|(id, _)| !given.contains(id))
            {
                let about = format!("the comment of {} on {}", comment.author(), request.html_url);
                notes.push(match child.or_else(|| child_for(&run, comment.path.as_deref())) {
                    _ if !members.contains(comment.author()) => {
                        format!("{about} is left out, as they are no collaborator")
                    }
                    None => format!(
                        "{about} is left out, as it is about no one child; pass it on with --redo"
                    ),
                    Some(child) => {
                        *revision =
                            std::mem::take(revision).with_comment(key, child, comment.note());
                        format!("{about} is a note for {child}")
                    }
                });
            }
        }
        Ok(notes)
    }
}

/// The only child of a whole result that changed this file, or with none named, its only child.
fn child_for<'a>(run: &'a RunView, path: Option<&str>) -> Option<&'a str> {
    let mut children = run.children.iter().filter(|child| {
        child.status == ChildStatus::Done
            && path.is_none_or(|path| child.files.iter().any(|it| it.path == path))
    });
    children.next().filter(|_| children.next().is_none()).map(|child| child.id.as_str())
}
