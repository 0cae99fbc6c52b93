//! Calls: what a node does that costs money or has an effect.

use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::{Payload, Spend, future_of};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::execution::Failure;
use super::handle::Step;
use super::operations::Wanted;
use super::patience::A_NIGHT;
use super::{Context, Permit};
use crate::machine::kernel::{Address, Bound, Change, Family, Kind, Outcome, Terms};
use crate::machine::record::Slot;
use crate::{BoxError, CallFailure, CallResult, Error, ErrorKind, OnChange, Result};

/// A call's name and policy. A name converts into one with the defaults.
#[derive(Debug, Clone)]
#[must_use]
pub struct Call {
    pub(super) name: String,
    pub(super) payee: Option<String>,
    pub(super) patience: Duration,
    key: Option<Arc<str>>,
    pub(super) on_change: OnChange,
    pub(super) repeatable: bool,
    pub(super) is_refusable: bool,
    pub(super) spare: u32,
    pub(super) bound: fn(Spend) -> Bound,
}

impl Call {
    /// A call that may be repeated when in doubt, and that stops the run if its request changes.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            payee: None,
            patience: A_NIGHT,
            key: None,
            on_change: OnChange::Stop,
            repeatable: true,
            is_refusable: false,
            spare: 0,
            bound: Bound::Full,
        }
    }

    /// Sets a key that identifies the call's effect, such as the id of the order that it refunds.
    ///
    /// Within a run, every call with this name and key gets the same [idempotency key](Permit::key),
    /// whether it is repeated after an error, after a crash or by your own retry loop. The call's record is
    /// looked up by the key. So you may rename the call as long as its request is unchanged, and it is
    /// never confused with a concurrent call.
    ///
    /// If it is also [unrepeatable](Call::unrepeatable), it happens once in the run: after one such
    /// call has returned, every other gives that result.
    pub fn key(self, key: impl std::fmt::Display) -> Self {
        Self { key: Some(key.to_string().into()), ..self }
    }

    /// Names the model or the service that is paid, so that spend can be shown by it.
    /// [`Context::complete`] names its model.
    pub fn payee(self, payee: impl Into<String>) -> Self {
        Self { payee: Some(payee.into()), ..self }
    }

    /// Says how long [`Context::complete`] may wait in all for an outage or a rate limit to end.
    /// The default is eight hours. With zero it makes one attempt.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Says what to do if the request differs from the recorded one.
    pub fn on_change(self, on_change: OnChange) -> Self {
        Self { on_change, ..self }
    }

    /// Has a person decide before the call is made a second time: after a crash, a timeout or
    /// [`InDoubt`](crate::InDoubt), and when a run that the call's error stopped is resumed.
    pub fn unrepeatable(self) -> Self {
        Self { repeatable: false, ..self }
    }

    /// Has [`Context::try_call`] and [`Context::try_complete`] return `None` unless the budget also has
    /// room for this many more calls of the same bound. Only the one bound is reserved. A loop learns
    /// from this that its money is nearly gone.
    ///
    /// A run that was started by Flyball 1.0 records no refusals, so there the call is simply made.
    #[doc(hidden)]
    pub fn with_room_for(self, more_calls: u32) -> Self {
        Self { spare: more_calls, ..self }
    }

    /// Lets the call use more tokens than its bound, for work whose tokens cannot be capped. The tokens are
    /// still counted, but the calls in flight can then exceed a limit on tokens.
    pub fn metered_tokens(self) -> Self {
        Self { bound: Bound::MeteredTokens, ..self }
    }
}

impl From<&str> for Call {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Call {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

/// Where a call's record is, or will be.
pub(super) enum Place {
    Operation(Box<Wanted>),
    V1(Slot),
}

impl Context {
    /// Does something that costs money or has an effect, once.
    ///
    /// `bound` is reserved durably, `work` runs, and its result is recorded with its
    /// [cost](Permit::charge). When the node runs again, a call with the same name and request returns
    /// its record without running `work`. `request` is what the result depends on; it is stored, so keep
    /// secrets out of it.
    ///
    /// If the bound does not fit the run's budget, this does not return: the node is suspended until the
    /// bound fits. Dropping the future abandons the call, which is charged its bound if its work has begun.
    ///
    /// # Errors
    ///
    /// If `work` fails; if the bound does not fit a [scope](Context::scope); if `request` differs from
    /// the recorded one (see [`OnChange`]); if a value has no JSON form or is too large; and inside
    /// the work of another call.
    pub fn call<T, E, Fut>(
        &self,
        call: impl Into<Call>,
        request: &(impl Serialize + ?Sized),
        bound: impl Into<Spend>,
        work: impl FnOnce(Permit) -> Fut,
    ) -> future_of!(Result<T>)
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<T, E>>,
    {
        let (cx, call, bound) = (self.innermost(), call.into(), bound.into());
        let placed = canonical(&call.name, request).map(|it| (cx.place(&call, &it), it));
        async move {
            let (place, request) = placed?;
            let work = |permit| async { Ok(Payload::new(&work(permit).await.map_err(E::into)?)?) };
            cx.perform(&call, place, || Ok((request, bound)), work, |_| ()).await
        }
    }

    /// Like [`Context::call`], but returns `None` at once if the bound can never fit the budget of the run,
    /// the child or a scope.
    ///
    /// The refusal is recorded. So the node takes the same path when it runs again, even if the budget
    /// has been raised since.
    pub fn try_call<T, E, Fut>(
        &self,
        call: impl Into<Call>,
        request: &(impl Serialize + ?Sized),
        bound: impl Into<Spend>,
        work: impl FnOnce(Permit) -> Fut,
    ) -> future_of!(Result<Option<T>>)
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<T, E>>,
    {
        let call = self.call(Call { is_refusable: true, ..call.into() }, request, bound, work);
        async move { unless_refused(call.await) }
    }

    pub(super) fn place(&self, call: &Call, request: &Payload) -> Place {
        let mut wanted = match &call.key {
            _ if self.0.is_v1() => {
                return Place::V1(self.v1_slot(Family::Call, &call.name, request));
            }
            Some(key) => self.0.next_keyed(&call.name, key, request),
            None => self.0.next(Family::Call, &call.name, request.json()),
        };
        wanted.identity.is_unrepeatable = !call.repeatable;
        Place::Operation(Box::new(Wanted {
            on_change: call.on_change,
            request: Some(request.clone()),
            ..wanted
        }))
    }

    /// `terms` gives the request to record and the bound, and is not called for a call that is
    /// replayed. `amend` may change a failure before it is recorded.
    pub(super) async fn perform<
        T: DeserializeOwned,
        Fut: Future<Output = Result<Payload, BoxError>>,
    >(
        &self,
        call: &Call,
        place: Place,
        terms: impl FnOnce() -> Result<(Payload, Spend)>,
        work: impl FnOnce(Permit) -> Fut,
        amend: impl FnOnce(&mut CallFailure),
    ) -> Result<T> {
        let name = &*call.name;
        self.refuse_inside_work(name)?;
        let mut handle = match place {
            Place::Operation(wanted) => self.0.open(*wanted),
            // Boxed, so that it adds nothing to the size of every other call's future.
            Place::V1(slot) => {
                return Box::pin(self.v1_call(call, slot, terms()?, work, amend)).await;
            }
        };
        let (mut step, mut cause) = (handle.next().await?, None);
        if let Step::Begin(_, replaces) = step {
            let (request, bound) = terms()?;
            let (payee, key, is_refusable) =
                (call.payee.clone(), call.key.clone(), call.is_refusable);
            let (is_unrepeatable, limit) = (!call.repeatable, (call.bound)(bound));
            let terms = Terms {
                request,
                bound: limit,
                payee,
                key,
                is_unrepeatable,
                is_refusable,
                spare: if is_refusable { call.spare } else { 0 },
                is_transient: false,
                replaces,
                hold: None,
            };
            handle.begin(Kind::Call(terms), None);
            handle.is_unmade = true;
            step = handle.next().await?;
            handle.is_unmade = false;
            if let Step::Go(key) = step {
                let on_excess = |cost| handle.tell(Change::Charged(cost));
                let mut worked = self.0.work((name, key, bound), work, on_excess).await;
                if let CallResult::Failed(failure) = &mut worked.result {
                    amend(failure);
                }
                let ignored_key = worked.ignored_key && call.repeatable;
                handle.ask(Change::Settled {
                    cost: worked.cost,
                    result: worked.result,
                    ignored_key,
                });
                cause = worked.cause;
                step = handle.next().await?;
            }
        }
        // If a person supplied a value of the wrong type, they are asked again.
        while let Step::Ended(Outcome::Returned(value)) = &step
            && !self.0.shared().operations.is_dry_run()
        {
            match value.parse() {
                Ok(value) => return Ok(value),
                Err(error) => handle.ask(Change::Rejected(error.to_string())),
            }
            match handle.next().await? {
                // The machine would not take it back, so it is the call's own result.
                Step::Ended(Outcome::Failed(failure)) if failure == CallFailure::orphaned() => {
                    break;
                }
                next => step = next,
            }
        }
        let result = match step {
            Step::Ended(Outcome::Returned(value)) => value
                .parse()
                .map_err(|error| handle.changed(format!("the result of `{name}`: {error}"))),
            Step::Ended(Outcome::Failed(failure)) => {
                Err(self
                    .note_failure(Some(handle.address), Error::call_failed(name, &failure, cause)))
            }
            Step::Ended(Outcome::Refused(why)) => {
                let error =
                    Error::new(ErrorKind::OverBudget, format!("call `{name}` does not fit: {why}"));
                Err(self.note_failure(Some(handle.address), error.about(name)))
            }
            _ => Err(handle.changed(format!("the record of `{name}` is not that of a call"))),
        };
        handle.finish().await;
        result
    }

    /// Remembers an error, to know it again if the node returns it.
    pub(super) fn note_failure(&self, address: Option<Address>, mut error: Error) -> Error {
        let is_outage = error.failure().is_some_and(|failure| failure.retry_after.is_some());
        let failure = Failure { address, text: error.to_string(), error: error.watch(), is_outage };
        self.0.shared().failures.push(failure);
        error
    }

    /// Work holds a reservation, so it must not wait for another, or for a person.
    pub(super) fn refuse_inside_work(&self, name: &str) -> Result<()> {
        if !self.0.is_working() {
            return Ok(());
        }
        let message = format!("`{name}` is inside the work of a call; move it before or after");
        Err(Error::new(ErrorKind::Node, message))
    }
}

pub(super) fn canonical(name: &str, request: &(impl Serialize + ?Sized)) -> Result<Payload> {
    Payload::canonical(request)
        .map_err(|error| Error::invalid(format!("the request of `{name}`: {error}")))
}

pub(super) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::OverBudget => Ok(None),
        result => result.map(Some),
    }
}
