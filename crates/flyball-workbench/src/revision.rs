//! Making a new run's task from the children of an earlier one.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use flyball_contracts::{Finding, Payload, Task, Verdict};
use flyball_engine::{Child, ChildState, Report};

use crate::name::Name;
use crate::nodes::{Attempt, ITEM_TRAILER};
use crate::spec::{Earlier, Lineage, Order, Sequel, Terms, adopt_after, renamed};
use crate::workbench::Workbench;
use crate::{Error, Result};

/// How a new run differs from the one that it revises. Children that passed there and are not named keep
/// their work at no cost. Those that did not pass are left out.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Revision {
    dropped: BTreeSet<String>,
    redone: BTreeMap<String, Vec<String>>,
    base: Option<String>,
    comments: BTreeSet<String>,
}

impl Revision {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves a child's work out.
    pub fn with_dropped(mut self, child: impl Into<String>) -> Self {
        self.dropped.insert(child.into());
        self
    }

    /// Has a child's worker go on from its earlier work, with a note. A child may be given several.
    pub fn with_redone(mut self, child: impl Into<String>, note: impl Into<String>) -> Self {
        self.redone.entry(child.into()).or_default().push(note.into());
        self
    }

    /// Moves the work to a branch, a tag or a commit. Only a child that then conflicts, or breaks a check, is paid for.
    pub fn with_base(self, revision: impl Into<String>) -> Self {
        Self { base: Some(revision.into()), ..self }
    }

    /// Redoes a child for a review comment, and records the comment's id, unless the child is dropped.
    #[doc(hidden)]
    pub fn with_comment(mut self, id: String, child: &str, note: String) -> Self {
        if self.dropped.contains(child) {
            return self;
        }
        self.comments.insert(id);
        self.with_redone(child, note)
    }

    /// Whether it changes nothing.
    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.dropped.is_empty() && self.redone.is_empty() && self.base.is_none()
    }

    /// The children of the new run.
    fn children<'a>(&self, report: &'a Report) -> Result<Vec<&'a Child>> {
        let (run, all) = (report.id(), report.children());
        let ids: BTreeSet<_> = all.iter().map(Child::id).collect();
        let mut named = self.dropped.iter().chain(self.redone.keys());
        if let Some(unknown) = named.find(|id| !ids.contains(id.as_str())) {
            let known = Vec::from_iter(ids.into_iter().take(20)).join(", ");
            return Err(Error::invalid(format!(
                "run `{run}` has no child `{unknown}`; it has: {known}"
            )));
        }
        if let Some(both) = self.dropped.iter().find(|id| self.redone.contains_key(*id)) {
            return Err(Error::invalid(format!(
                "`{both}` is to be both dropped and redone; choose one"
            )));
        }
        let is_open = |it: &&Child| {
            matches!(
                it.state(),
                ChildState::Pending
                    | ChildState::Running
                    | ChildState::OutOfBudget
                    | ChildState::Stalled(_)
            )
        };
        let mut open = all.iter().filter(is_open).filter(|_| !report.status().is_final());
        if let Some(child) = open.find(|child| self.redone.contains_key(child.id())) {
            return Err(Error::invalid(format!(
                "run `{run}` has yet to finish `{}`, and both runs would pay for it; resume that run, or cancel it first",
                child.id()
            )));
        }
        let is_redone = |child: &Child| self.redone.contains_key(child.id());
        let stays =
            |it: &&Child| is_redone(it) || (it.is_done() && !self.dropped.contains(it.id()));
        let children: Vec<_> = all.iter().filter(stays).collect();
        let staying: HashSet<_> = children.iter().map(|child| child.id()).collect();
        for child in children.iter().filter(|child| !is_redone(child)) {
            if let Some(gone) = child.task().after().find(|sibling| !staying.contains(sibling)) {
                return Err(Error::invalid(format!(
                    "`{}` was built on `{gone}`, which is left out; drop it too, or redo it",
                    child.id()
                )));
            }
        }
        if children.is_empty() {
            return Err(Error::invalid(format!(
                "no child of run `{run}` would be left; keep one that has passed, or redo one"
            )));
        }
        Ok(children)
    }
}

impl Workbench {
    /// The input of a run of this name that revises another. Nobody plans or votes in it.
    ///
    /// Fails if a child is unknown, if one that stays was built on one that does not, or if none would be left.
    pub async fn revise(&self, earlier: &Report, run: &Name, revision: &Revision) -> Result<Task> {
        let (children, mut order) = (revision.children(earlier)?, Order::current(earlier)?);
        self.check_branch_is_free(run).await?;
        let (root, origin) = (renamed(&earlier.input()?, run)?, earlier.id().parse::<Name>()?);
        let staying: HashSet<_> = children.iter().map(|child| child.id()).collect();
        order.children.clear();
        for child in children {
            let sequel = match revision.redone.get(child.id()) {
                Some(notes) => Sequel::Redo(notes.join("\n").trim().to_owned()),
                None => Sequel::Keep(notes_of(child)?),
            };
            let terms = order.frame.terms_of(child.task())?;
            let terms = Terms { earlier: Some(Earlier::of(&origin, child, sequel)?), ..terms };
            order
                .children
                .push(adopt_after(&root, child.task(), &terms, |it| staying.contains(it))?);
        }

        let frame = &mut order.frame;
        if let Some(base) = &revision.base {
            let (commit, branch) = self.repository().base(base).await?;
            (frame.base, frame.base_branch) = (commit, branch.or(frame.base_branch.take()));
        }
        frame.author = self.repository().author().await;
        frame.staff = frame.staff.clone().without_planning();
        let lineage = frame.lineage.get_or_insert_with(|| Lineage {
            runs: Vec::new(),
            began: earlier.created(),
            dropped: BTreeSet::new(),
            comments: BTreeSet::new(),
        });
        lineage.runs.push(origin);
        lineage.dropped.extend(revision.dropped.iter().cloned());
        lineage.comments.extend(revision.comments.iter().cloned());
        self.check(&order)?;
        Ok(root.with_payload(&order)?)
    }

    /// A child's unfinished work, for another run to go on from. `session` is the result of its worker's latest
    /// call, which is newer than any attempt if the money ran out half way. It is `None` if the commit is gone.
    #[doc(hidden)]
    pub async fn unfinished(
        &self,
        run: &Name,
        child: &Child,
        session: Option<&Payload>,
    ) -> Result<Option<Earlier>> {
        let mut earlier = Earlier::of(run, child, Sequel::Redo(String::new()))?;
        earlier.attempt = session.cloned().or(earlier.attempt);
        let Some(attempt) = &earlier.attempt else { return Ok(None) };
        let commit = attempt.parse::<Attempt>()?.commit;
        Ok(self.repository().resolve(&commit).await?.map(|_| earlier))
    }

    /// The keys of the items of a backlog that are merged in a revision's history.
    #[doc(hidden)]
    pub async fn merged_items(&self, revision: &str) -> Result<Vec<String>> {
        let (commit, _) = self.repository().base(revision).await?;
        self.repository().trailers(&commit, ITEM_TRAILER).await
    }
}

impl Earlier {
    fn of(run: &Name, child: &Child, sequel: Sequel) -> Result<Self> {
        let terms: Option<Terms> = child.task().payload()?;
        let before = terms.and_then(|terms| terms.earlier);
        let attempt = Attempt::of_child(child)?.as_ref().map(Payload::new).transpose()?;
        Ok(Self {
            run: run.clone(),
            spend: before.iter().map(|it| it.spend).chain([child.inherited(), child.spend()]).sum(),
            attempt: attempt.or(before.and_then(|it| it.attempt)),
            sequel,
        })
    }
}

/// What the gates noted as a child passed.
fn notes_of(child: &Child) -> Result<Vec<Finding>> {
    let mut notes = Vec::new();
    for gate in ["quality", "review", "parsimony"] {
        notes.extend(child.output_of::<Verdict>(gate)?.iter().flat_map(Verdict::findings).cloned());
    }
    Ok(notes)
}
