//! Calls and questions: the two things that a node does through the journal.

use std::cell::Cell;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use flyball_contracts::model::ModelError;
use flyball_contracts::{Payload, Spend};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::Context;
use super::execution::{Execution, Family};
use super::patience::{A_NIGHT, is_free};
use super::spans::CallSpan;
use crate::error::describe;
use crate::machine::message::{Body, Reply, Request, Reservation};
use crate::machine::record::{Bound, Slot};
use crate::{BoxError, CallFailure, CallResult, Error, ErrorKind, FaultKind, Result};

/// A call's name and policy. A name converts into one with the defaults.
#[derive(Debug, Clone)]
#[must_use]
pub struct Call {
    pub(super) name: String,
    pub(super) payee: Option<String>,
    pub(super) patience: Duration,
    on_change: OnChange,
    repeatable: bool,
    bound: fn(Spend) -> Bound,
}

/// What to do when a call that has a recorded result is made again with another request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OnChange {
    /// Fail with an error that stops the run.
    #[default]
    Stop,
    /// Return the recorded result all the same.
    Keep,
    /// Make the call again, and pay again.
    PayAgain,
}

impl Call {
    /// A call that may be repeated when in doubt, and that stops the run if its request changes.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            payee: None,
            patience: A_NIGHT,
            on_change: OnChange::Stop,
            repeatable: true,
            bound: Bound::Full,
        }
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

    /// Has a person decide, if a crash leaves it unknown whether the call happened.
    pub fn unrepeatable(self) -> Self {
        Self { repeatable: false, ..self }
    }

    /// Counts the call's tokens without holding them to the bound, for work that cannot be capped.
    /// A limit on tokens can then be passed by the calls in flight.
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

/// Proof that a call's bound is reserved, and the means to say what the call really cost.
#[derive(Debug, Clone)]
pub struct Permit {
    key: String,
    bound: Spend,
    cost: Arc<Mutex<Option<Spend>>>,
}

impl Permit {
    /// An idempotency key for the provider. A call that was cut off is tried again with the same.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The most that the call may cost.
    pub fn bound(&self) -> Spend {
        self.bound
    }

    /// Reports a cost, on top of any reported before. A call that reports none, whether it succeeds
    /// or fails, is charged its bound; report [`Spend::ZERO`] for one that was refused.
    pub fn charge(&self, cost: impl Into<Spend>) {
        let mut total = self.cost.lock().unwrap_or_else(PoisonError::into_inner);
        *total.get_or_insert_default() += cost.into();
    }

    fn cost(&self) -> Option<Spend> {
        *self.cost.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

thread_local! {
    /// The execution in whose call's work this thread is, if any. It is compared, never followed.
    static WORKING_FOR: Cell<*const Execution> = const { Cell::new(std::ptr::null()) };
}

impl Context {
    /// Does something that costs money or has an effect, once.
    ///
    /// `bound` is reserved durably, `work` runs, and its result is recorded with its
    /// [cost](Permit::charge). When the node runs again, a call with the same name and request returns
    /// its record without running `work`. `request` is what the result depends on; it is stored, so keep
    /// secrets out of it.
    ///
    /// If the bound does not fit, this does not return: the node is set aside until it does.
    ///
    /// # Errors
    ///
    /// If `work` fails; if `request` differs from the recorded one (see [`OnChange`]); if a value
    /// has no JSON form or is too large; and inside the work of another call.
    pub fn call<T, E, Fut>(
        &self,
        call: impl Into<Call>,
        request: &(impl Serialize + ?Sized),
        bound: impl Into<Spend>,
        work: impl FnOnce(Permit) -> Fut,
    ) -> impl Future<Output = Result<T>>
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>,
        Fut: Future<Output = Result<T, E>>,
    {
        let Call { name, payee, on_change, repeatable, bound: make_bound, .. } = call.into();
        // Numbered now and not when first polled, so that equal calls keep their order.
        let (slotted, bound) = (self.slot(Family::Call, &name, request), make_bound(bound.into()));
        async move {
            let (slot, request) = slotted?;
            let reservation = Reservation {
                slot,
                request,
                bound,
                payee,
                on_change,
                repeatable,
                has_waited: false,
            };
            let work = |permit| async { Ok(Payload::new(&work(permit).await.map_err(E::into)?)?) };
            self.make_call(reservation, work).await?.parse().map_err(|error| {
                self.stop_with(FaultKind::ChangedCall, format!("the result of `{name}`: {error}"))
            })
        }
    }

    async fn make_call<Fut: Future<Output = Result<Payload, BoxError>>>(
        &self,
        reservation: Reservation,
        work: impl FnOnce(Permit) -> Fut,
    ) -> Result<Payload> {
        let (slot, bound) = (reservation.slot.clone(), reservation.bound.spend());
        let name = &slot.0;
        self.refuse_inside_work(name)?;
        let busy = self.0.busy();
        let mut unsettled = Unsettled { execution: &self.0, slot: Some(slot.clone()) };
        let mut reply = self.reserve(reservation).await?;
        let mut cause = None;
        if let Reply::Go(key) = reply {
            let permit = Permit { key, bound, cost: Arc::default() };
            let traced = CallSpan::new(name, bound);
            let result =
                match self.as_work(work(permit.clone())).instrument(traced.span.clone()).await {
                    Ok(value) => CallResult::Returned(value),
                    Err(error) => {
                        let error = &**cause.insert(error);
                        let may_pass =
                            error.downcast_ref().and_then(ModelError::retry_after).is_some();
                        let is_free = may_pass && is_free(permit.cost());
                        let message = describe(error);
                        CallResult::Failed(CallFailure { message, may_pass, is_free })
                    }
                };
            let cost = permit.cost();
            traced.close(cost);
            let settle = Request::Settle { slot: slot.clone(), cost, result };
            reply = self.request(settle).await?;
        }
        unsettled.slot = None;
        match reply {
            Reply::Value(value) => Ok(value),
            Reply::Failed(failure) => Err(Error::call_failed(name, &failure, cause)),
            Reply::Changed => Err(self.stop_with(
                FaultKind::ChangedCall,
                format!(
                    "the request of call `{name}` differs from the one whose result is recorded; \
                     restore it, or choose with `Call::on_change` to keep the result or pay again"
                ),
            )),
            Reply::Wait | Reply::Go(_) | Reply::Later(_) => self.0.wait(busy).await,
        }
    }

    /// Asks until the calls beside this one have stopped claiming records, if need be.
    async fn reserve(&self, mut reservation: Reservation) -> Result<Reply> {
        const QUIET_ROUNDS: u32 = 3;
        let (mut unclaimed, mut quiet) = (0, 0);
        loop {
            match self.request(Request::Reserve(reservation.clone())).await? {
                Reply::Later(left) if left == unclaimed => quiet += 1,
                Reply::Later(left) => (unclaimed, quiet) = (left, 0),
                reply => return Ok(reply),
            }
            reservation.has_waited = quiet >= QUIET_ROUNDS;
        }
    }

    /// Asks a person, and returns the [answer](crate::Engine::answer).
    ///
    /// Until there is one the node is set aside, at no cost, and then it runs again from the top.
    /// An answer that is not a `T` opens the question again. A `prompt` that has changed is a
    /// new question, since any answer was to something else.
    ///
    /// # Errors
    ///
    /// If `prompt` has no JSON form or is too large, and inside the work of a call.
    pub fn ask<T: DeserializeOwned>(
        &self,
        name: &str,
        prompt: &(impl Serialize + ?Sized),
    ) -> impl Future<Output = Result<T>> {
        let slotted = self.slot(Family::Ask, name, prompt);
        async move {
            self.refuse_inside_work(name)?;
            let (slot, prompt) = slotted?;
            loop {
                let (busy, answered) = (self.0.busy(), self.0.answered.listen());
                let ask = Request::Ask { slot: slot.clone(), prompt: prompt.clone() };
                if let Reply::Value(answer) = self.request(ask).await? {
                    let reason = match answer.parse() {
                        Ok(answer) => return Ok(answer),
                        Err(error) => error.to_string(),
                    };
                    self.request(Request::Refuse { slot: slot.clone(), reason }).await?;
                }
                self.0.wait_for(busy, answered).await;
            }
        }
    }

    fn slot(
        &self,
        family: Family,
        name: &str,
        request: &(impl Serialize + ?Sized),
    ) -> Result<(Slot, Payload)> {
        let request = Payload::canonical(request);
        let request =
            request.map_err(|error| Error::invalid(format!("the request of `{name}`: {error}")))?;
        Ok((self.0.next_slot(family, name, &request), request))
    }

    async fn request(&self, request: Request) -> Result<Reply> {
        let over =
            || Error::new(ErrorKind::Node, format!("step `{}` is no longer running", self.step()));
        self.0.request(request).await.ok_or_else(over)
    }

    /// Work holds a reservation, so it must not wait for another, or for a person.
    pub(super) fn refuse_inside_work(&self, name: &str) -> Result<()> {
        if WORKING_FOR.get() != Arc::as_ptr(&self.0) {
            return Ok(());
        }
        let message = format!("`{name}` is inside the work of a call; move it before or after");
        Err(Error::new(ErrorKind::Node, message))
    }

    async fn as_work<T>(&self, work: impl Future<Output = T>) -> T {
        struct Restore(*const Execution);
        impl Drop for Restore {
            fn drop(&mut self) {
                WORKING_FOR.set(self.0);
            }
        }
        let mut work = pin!(work);
        std::future::poll_fn(|task| {
            let _restore = Restore(WORKING_FOR.replace(Arc::as_ptr(&self.0)));
            work.as_mut().poll(task)
        })
        .await
    }
}

/// Tells the machine of a call whose future was dropped, by a time-out or a panic for example.
struct Unsettled<'a> {
    execution: &'a Execution,
    slot: Option<Slot>,
}

impl Drop for Unsettled<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            self.execution.send(Body::Abandon(slot));
        }
    }
}
