//! Which files an attempt starts from: those of the children before it, and its own earlier work.

use crate::Result;
use crate::git::{Merge, Oid};
use crate::model::clip;
use crate::nodes::integrate::Reopening;
use crate::nodes::quality::MAX_PATHS_NAMED;
use crate::nodes::{Attempt, Job};
use crate::spec::{Terms, Worker};

const MAX_PATCH_BYTES: usize = 32_000;

/// Where an attempt starts, and what it takes over from the one before.
#[derive(Default)]
pub(super) struct Start {
    pub(super) commit: Oid,
    /// What the worker must know, if its earlier work was made on another base.
    pub(super) note: String,
    pub(super) conflicts: Vec<String>,
    pub(super) original: Option<(Oid, Oid)>,
}

impl Job {
    /// The commit that this child's work goes on top of, or `None` if those that it comes after conflict.
    pub(super) async fn base(&self) -> Result<Option<Oid>> {
        if let Some(Reopening { base, merged }) = self.cx.reopened_with()? {
            self.repository().obtain(&self.run, merged.iter().chain([&base])).await?;
            return Ok(Some(base));
        }
        self.obtain_work_of(self.cx.after()).await?;
        let mut base = None::<Oid>;
        for sibling in self.cx.after() {
            let Some(Attempt { commit, made, .. }) = Attempt::of_child(sibling)? else {
                return Ok(None);
            };
            base = Some(match base {
                None => commit,
                Some(base) => match self.repository().merge(&base, &commit).await? {
                    Merge::Clean(tree) => {
                        self.repository().commit(&tree, &[&base, &commit], "Merge", made).await?
                    }
                    Merge::Conflict(..) => return Ok(None),
                },
            });
        }
        Ok(Some(base.unwrap_or_else(|| self.frame.base.clone())))
    }

    /// An attempt goes on from the last one, of this run or an earlier, unless that changed a protected path.
    pub(super) async fn start(
        &self,
        base: &str,
        last: Option<&Attempt>,
        terms: &Terms,
    ) -> Result<Start> {
        let (repository, earlier) = (self.repository(), Attempt::earlier_in(terms)?);
        let mut start = Start { commit: base.to_owned(), ..Start::default() };
        let Some(work) = last.or(earlier.as_ref()) else { return Ok(start) };
        (start.conflicts, start.original) =
            (work.conflicts.clone(), last.and_then(|it| it.original.clone()));
        let protected = self.frame.rules.protected(&self.task_checks())?;
        let changes = repository.changes(&work.base, &work.commit).await?;
        let is_tainted = changes.iter().any(|change| protected.is_match(&change.path));
        // A merged base is made anew for each attempt, so compare its files and not its id.
        let is_moved = !repository.has_same_files(&work.base, base).await?;
        let reopening = self.cx.reopened_with::<Reopening>()?;
        if is_moved && reopening.is_some() {
            start.original.get_or_insert((work.base.clone(), work.commit.clone()));
        }
        match reopening.as_ref().and_then(|reopening| reopening.merged.clone()) {
            _ if !is_tainted && !is_moved => Ok(Start { commit: work.commit.clone(), ..start }),
            Some(merged) => Ok(Start { commit: merged, ..start }),
            None if is_tainted => Ok(start),
            None => self.carry_over(work, start, terms, reopening.is_some()).await,
        }
    }

    /// Brings work from another base to that of `start`.
    async fn carry_over(
        &self,
        work: &Attempt,
        mut start: Start,
        terms: &Terms,
        is_reopened: bool,
    ) -> Result<Start> {
        let (repository, base) = (self.repository(), start.commit.clone());
        let (tree, mut paths) =
            match repository.cherry_pick(&work.base, &work.commit, &base).await? {
                Merge::Clean(tree) => (tree, Vec::new()),
                Merge::Conflict(tree, paths) => (tree, paths),
            };
        paths.truncate(MAX_PATHS_NAMED);
        let mut hunks = String::new();
        if !paths.is_empty() {
            hunks =
                clip(&repository.readable_diff_of(&base, &tree, &paths).await?, MAX_PATCH_BYTES);
            start.conflicts.clone_from(&paths);
        }
        // A command may be a formatter, or a script that would add its lines a second time.
        if matches!(terms.worker, Worker::Command(_)) && (is_reopened || !paths.is_empty()) {
            let patch =
                clip(&repository.readable_diff(&work.base, &work.commit).await?, MAX_PATCH_BYTES);
            start.note = format!("The files are newer, and lack it. This was its patch:\n{patch}");
            if !hunks.is_empty() {
                start.note += &format!("\n\nThis is where it conflicts with them:\n{hunks}");
            }
            return Ok(start);
        }
        if !hunks.is_empty() {
            start.note = format!(
                "It is merged with newer files. Resolve these conflicts, so that both changes stay \
                 and no marker does:\n{hunks}"
            );
        }
        Ok(Start { commit: repository.commit(&tree, &[&base], "Moved", work.made).await?, ..start })
    }
}
