//! Giving an operation its address, and following it from there to its outcome.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use flyball_contracts::{Payload, Timestamp};

use super::execution::Execution;
use super::operations::{Next, Wanted};
use crate::machine::kernel::{
    Address, Change, Digest, Family, Identity, Kind, Need, Operation, Outcome,
};
use crate::machine::message::Body;
use crate::{Error, ErrorKind, FaultKind, OnChange, Result};

/// The part of an execution that a [`Context`](super::Context) makes operations in.
pub(super) struct Scope {
    pub(super) execution: Arc<Execution>,
    /// `None` is the node's root scope.
    pub(super) address: Option<Address>,
    /// By the address of the first operation of each family, name and request.
    seen: Mutex<HashMap<Address, Seen>>,
}

#[derive(Default)]
struct Seen {
    count: i64,
    /// The name under which a call with a key is recorded, if it has been renamed since.
    recorded_name: Option<Arc<str>>,
}

impl Deref for Scope {
    type Target = Execution;

    fn deref(&self) -> &Execution {
        &self.execution
    }
}

impl Scope {
    pub(super) fn new(execution: Arc<Execution>, address: Option<Address>) -> Arc<Self> {
        Arc::new(Self { execution, address, seen: Mutex::default() })
    }

    fn seen(&self) -> MutexGuard<'_, HashMap<Address, Seen>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next operation of this name that `mark` tells from the others. Call this when its future
    /// is made, and not when that is first polled, so that equal operations keep their order.
    pub(super) fn next(&self, family: Family, name: &str, mark: &str) -> Wanted {
        let mut first = Address::of(self.address, family, name, mark);
        let mut all = self.seen();
        let seen = all.entry(first).or_default();
        seen.count += 1;
        if let Some(name) = &seen.recorded_name {
            first = Address::of(self.address, family, name, mark);
        }
        let name = seen.recorded_name.clone().unwrap_or_else(|| name.into());
        let (key, request, is_unrepeatable) = Default::default();
        let identity =
            Identity { scope: self.address, family, name, key, request, is_unrepeatable };
        Wanted {
            address: first.plus(seen.count - 1),
            identity,
            on_change: OnChange::Stop,
            request: None,
        }
    }

    /// The next call with this key. Its mark begins as no JSON does, so it is no other call's.
    pub(super) fn next_keyed(&self, name: &str, key: &Arc<str>, request: &Payload) -> Wanted {
        let mut wanted = self.next(Family::Call, name, &format!("#{key}"));
        wanted.identity.key = Some(key.clone());
        wanted.identity.request = Some(Digest::of(request.json()));
        wanted
    }

    pub(super) fn open(&self, wanted: Wanted) -> Handle<'_> {
        let Wanted { address, ref identity, .. } = wanted;
        let handle = Handle { scope: self, address, identity: identity.clone(), is_unmade: false };
        let mut shared = self.shared();
        // The node is making the call again itself, so its earlier failure is dealt with.
        shared.failures.retain(|failure| failure.address != Some(address.plus(-1)));
        shared.operations.open(wanted);
        handle
    }
}

/// An operation that the node has come to. Dropping it before it has an outcome abandons it.
pub(super) struct Handle<'a> {
    scope: &'a Scope,
    pub(super) address: Address,
    identity: Identity,
    /// Whether it is a call that may have been reserved, and whose work has not begun.
    pub(super) is_unmade: bool,
}

/// What the future of an operation is to do.
pub(super) enum Step {
    /// Ask the machine. This has the deadline of an earlier attempt, and the call that it replaces.
    Begin(Option<Timestamp>, Option<Address>),
    Go(String),
    Ended(Outcome),
}

impl Handle<'_> {
    pub(super) async fn next(&mut self) -> Result<Step> {
        loop {
            return match std::future::poll_fn(|task| self.poll(task.waker())).await {
                Some(Next::Begin { until, replaces }) => Ok(Step::Begin(until, replaces)),
                Some(Next::Renew) => {
                    self.ask(Change::Needed(Need::Required));
                    continue;
                }
                Some(Next::Reopen) => {
                    self.ask(Change::Reopened);
                    Ok(Step::Begin(None, None))
                }
                Some(Next::Go(key)) => Ok(Step::Go(key)),
                Some(Next::Ended(outcome)) => Ok(Step::Ended(outcome)),
                Some(Next::Use(record, name)) => {
                    self.reassign(record, name);
                    continue;
                }
                Some(Next::Changed(why)) => Err(self.changed(why)),
                None => {
                    let why = format!("step `{}` is no longer running", self.scope.job.step);
                    Err(Error::new(ErrorKind::Node, why))
                }
            };
        }
    }

    fn poll(&self, waker: &std::task::Waker) -> Poll<Option<Next>> {
        let (is_own, mut shared) = (self.scope.is_polling(), self.scope.shared());
        if shared.has_ended {
            return Poll::Ready(None);
        }
        if !is_own {
            self.scope.alarm.ring();
        }
        shared.operations.poll(self.address, waker, is_own).map(Some)
    }

    fn reassign(&mut self, record: Address, name: Arc<str>) {
        if let Some(key) = &self.identity.key {
            // Later calls with this key go by the recorded name too, and so keep its idempotency key.
            let first = Address::of(
                self.scope.address,
                Family::Call,
                &self.identity.name,
                &format!("#{key}"),
            );
            self.scope.seen().entry(first).or_default().recorded_name = Some(name.clone());
        }
        self.scope.shared().operations.reassign(self.address, record);
        (self.address, self.identity.name) = (record, name);
    }

    pub(super) fn begin(&self, kind: Kind, until: Option<Timestamp>) {
        let Identity { scope, name, request, .. } = self.identity.clone();
        self.ask(Change::Begun(Box::new(Operation { scope, name, kind, until, request })));
    }

    /// Sends the machine a change that it will reply to.
    pub(super) fn ask(&self, change: Change) {
        self.scope.shared().operations.asked(self.address);
        self.tell(change);
    }

    pub(super) fn tell(&self, change: Change) {
        self.scope.change(self.address, change);
    }

    /// The error for code that no longer fits its record, which stops the run.
    pub(super) fn changed(&self, why: String) -> Error {
        let mut shared = self.scope.shared();
        shared.fault = Some(FaultKind::ChangedCall);
        shared.operations.note_mismatch(self.address, Some(self.address), why.clone());
        Error::new(ErrorKind::Node, why)
    }

    /// Call this before the node is given an outcome. A check of new code goes no further than the last.
    pub(super) async fn finish(self) {
        if self.scope.shared().operations.is_checked() {
            std::future::pending::<()>().await;
        }
    }
}

impl Execution {
    pub(super) fn change(&self, address: Address, change: Change) {
        let shared = self.shared();
        if !shared.has_ended && !shared.operations.is_dry_run() {
            self.send(Body::Change(address, change));
        }
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        let is_abandoned = self.scope.shared().operations.close(self.address);
        if self.is_unmade && !is_abandoned {
            // It may still be in the queue, and must not be reserved with nobody to settle it.
            self.tell(Change::Withdrawn);
        }
        if self.is_unmade {
            self.tell(Change::Unmade);
        }
        if is_abandoned {
            self.tell(Change::Dropped);
        }
        if !self.scope.is_polling() {
            self.scope.alarm.ring();
        }
    }
}
