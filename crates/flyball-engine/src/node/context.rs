use std::fmt;
use std::sync::Arc;

use flyball_contracts::{
    Finding, Outcome, OutcomeStatus, Payload, Ruling, Task, Timestamp, Verdict,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::handle::Scope;
use crate::machine::record::Exit;
use crate::{Child, Error, ErrorKind, FaultKind, Result};

/// A node's view of its run, and its means to [call](Context::call) and [ask](Context::ask).
#[derive(Clone)]
pub struct Context(pub(super) Arc<Scope>);

impl Context {
    /// The run's id.
    pub fn run_id(&self) -> &str {
        self.0.charter.run_id()
    }

    /// The value of one of the run's [labels](crate::Run::label).
    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.charter.label(key)
    }

    /// The [version](crate::Run::version) that the run was started with, which never changes. With it,
    /// new code takes a branch in new runs only: `if cx.version() >= 2 { … }`.
    pub fn version(&self) -> u32 {
        self.0.charter.version()
    }

    /// The name of the step or gate that is running.
    pub fn step(&self) -> &str {
        &self.0.job.step
    }

    /// The id of the run's task, or the run's own id if its input is no task.
    pub fn root_id(&self) -> &str {
        &self.0.charter.root_id
    }

    /// The child's task, or `None` on the main chain.
    pub fn child(&self) -> Option<&Task> {
        self.0.job.task.as_deref()
    }

    /// The id of the task in hand: the child's, or else [the root's](Context::root_id).
    pub fn task_id(&self) -> &str {
        self.child().map_or(self.root_id(), Task::id)
    }

    /// The siblings that this child comes after, in the order of the children.
    pub fn after(&self) -> &[Child] {
        &self.0.job.after
    }

    /// What the gates of this chain have found so far.
    pub fn findings(&self) -> &[Finding] {
        &self.0.job.findings
    }

    /// How often this chain has come to this step, from 1. A crash does not add to it.
    pub fn attempt(&self) -> u32 {
        self.0.job.attempt
    }

    /// The retries that this chain has used since they were last restored.
    pub fn iteration(&self) -> u32 {
        self.0.job.iteration
    }

    /// The retries that the main chain has used since they were last restored. In the standard loop, this
    /// is the plan iteration.
    pub fn main_iteration(&self) -> u32 {
        self.0.job.main_iteration
    }

    /// The run's input. Fails if it is not a `T`.
    pub fn run_input<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(self.0.charter.input().parse()?)
    }

    /// The graph's [settings](crate::GraphBuilder::config). Fails if they are not a `T`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(self.0.charter.graph().config().parse()?)
    }

    /// What a person has [changed](crate::Engine::set_overrides) since the run began, as it stood when
    /// the node last started. Fails if it is not a `T`.
    ///
    /// It can differ when the node runs again. So use it for how a call is made, such as by which model,
    /// and not for which calls are made.
    pub fn overrides<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(self.0.job.overrides.as_ref().map(Payload::parse).transpose()?)
    }

    /// The latest output of a step or gate of this chain or of the main chain; `None` if that has
    /// not returned. A child does not see the list of all tasks. Fails if the output is not a `T`.
    pub fn output_of<T: DeserializeOwned>(&self, step: &str) -> Result<Option<T>> {
        self.0.job.outputs.parse(step)
    }

    /// The note with which this child was last [reopened](Context::reopen). Fails if it is not a `T`.
    pub fn reopened_with<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(self.0.job.note.as_ref().map(Payload::parse).transpose()?)
    }

    /// A verdict of this gate on the task in hand.
    pub fn verdict(&self, ruling: Ruling) -> Verdict {
        Verdict::new(self.task_id(), self.step(), ruling).expect("ids and steps are never empty")
    }

    /// An outcome of the task in hand.
    pub fn outcome(&self, status: OutcomeStatus) -> Outcome {
        Outcome::new(self.task_id(), status).expect("ids are never empty")
    }

    /// From the step after a fan-out, sends a child that is done back to work, with findings and a
    /// [note](Context::reopened_with). It uses one of the child's retries, or else escalates.
    ///
    /// This does not return. When the child has ended again, this step runs afresh. If there is no
    /// such child, the step has broken its contract.
    pub async fn reopen<T>(
        &self,
        child: &str,
        findings: impl IntoIterator<Item = Finding>,
        note: &(impl Serialize + ?Sized),
    ) -> Result<T> {
        self.refuse_inside_work("reopen")?;
        let (findings, note) = (findings.into_iter().collect(), Payload::new(note)?);
        self.0.shared().exit = Some(Exit::Reopened { child: child.into(), findings, note });
        self.0.execution.wait(self.0.execution.busy()).await
    }

    /// Returns an error for a node to return when its environment has failed, as with a full disk, a bad
    /// key or an outage. The error stops the run without ending a child or using a retry, and a resume
    /// tries this node again.
    pub fn unavailable(&self, why: impl fmt::Display) -> Error {
        self.stop_with(FaultKind::Unavailable, why)
    }

    /// An error to return when the node was told to stop. The run is interrupted once the other
    /// running nodes have finished, and a resume tries this node again.
    pub fn aborted(&self) -> Error {
        self.stop_with(FaultKind::Aborted, "it was told to stop")
    }

    /// The kind is kept here and not in the error, so that it survives any wrapping of the error.
    pub(super) fn stop_with(&self, kind: FaultKind, why: impl fmt::Display) -> Error {
        let (why, mut shared) = (why.to_string(), self.0.shared());
        shared.fault = Some(kind);
        // If it quotes a call's error, a resume is to try that call again.
        let quoted = shared
            .failures
            .iter()
            .rfind(|it| it.error.strong_count() > 0 && why.contains(&it.text));
        Error::new(ErrorKind::Node, why).in_place_of(quoted.map(|failure| &failure.error))
    }

    /// The time on the engine's clock. It is not recorded: a value that must be the same after a
    /// resume belongs in a call.
    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    /// Whether this execution is over. The engine ends a node by dropping its future; this is for
    /// the threads and tasks that the node has started.
    pub fn is_cancelled(&self) -> bool {
        self.0.shared().has_ended
    }

    /// Returns once [`Context::is_cancelled`] is true.
    pub async fn cancelled(&self) {
        // The node's own future is dropped before it could hear of that, so it waits for nothing.
        if self.0.is_polling() {
            return std::future::pending().await;
        }
        let ended = self.0.ended.listen();
        if !self.is_cancelled() {
            ended.await;
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Context");
        out.field("run", &self.run_id()).field("task", &self.task_id()).field("step", &self.step());
        out.finish_non_exhaustive()
    }
}
