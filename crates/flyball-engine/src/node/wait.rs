//! Waiting at no cost: for an answer, an event or a time.

use std::pin::pin;
use std::time::Duration;

use flyball_contracts::{Payload, Timestamp, future_of};
use futures_util::future::{Either, select};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Context;
use super::call::{Place, canonical};
use super::handle::{Handle, Step};
use super::operations::{Mode, Wanted};
use crate::machine::kernel::{Change, Digest, Family, Kind, Outcome};
use crate::{Error, Result};

impl Context {
    /// Asks a person, and returns the [answer](crate::Engine::answer).
    ///
    /// Until there is an answer, the node is suspended at no cost. Then it runs again from the top. An
    /// answer that is not a `T` opens the question again. If `prompt` has changed, it counts as a new
    /// question, because any earlier answer was to the old prompt. Dropping the future withdraws the
    /// question.
    ///
    /// # Errors
    ///
    /// If `prompt` has no JSON form or is too large, and inside the work of a call.
    pub fn ask<T: DeserializeOwned>(
        &self,
        name: &str,
        prompt: &(impl Serialize + ?Sized),
    ) -> future_of!(Result<T>) {
        let asked = self.question(name, prompt, None);
        async move { asked.await?.ok_or_else(|| Error::invalid(LOST_DEADLINE)) }
    }

    /// Like [`Context::ask`], but returns `None` if no answer comes within this time. A later answer is refused.
    ///
    /// The time runs from when the question is first asked, whether or not the run has a driver.
    pub fn ask_within<T: DeserializeOwned>(
        &self,
        name: &str,
        prompt: &(impl Serialize + ?Sized),
        time: Duration,
    ) -> future_of!(Result<Option<T>>) {
        self.question(name, prompt, Some(time))
    }

    fn question<T: DeserializeOwned>(
        &self,
        name: &str,
        prompt: &(impl Serialize + ?Sized),
        time: Option<Duration>,
    ) -> future_of!(Result<Option<T>>) {
        let (cx, name) = (self.innermost(), name.to_owned());
        let placed = canonical(&name, prompt).map(|prompt| match self.0.is_v1() {
            true => (Place::V1(cx.v1_slot(Family::Question, &name, &prompt)), prompt),
            false => {
                let wanted = cx.0.next(Family::Question, &name, prompt.json());
                (
                    Place::Operation(Box::new(Wanted { request: Some(prompt.clone()), ..wanted })),
                    prompt,
                )
            }
        });
        async move {
            cx.refuse_inside_work(&name)?;
            let (mut handle, prompt) = match placed? {
                (Place::Operation(wanted), prompt) => (cx.0.open(*wanted), prompt),
                (Place::V1(_), _) if time.is_some() => return Err(cx.too_old("ask_within")),
                (Place::V1(slot), prompt) => {
                    return Box::pin(cx.v1_ask(slot, prompt)).await.map(Some);
                }
            };
            let until = || time.map(|time| cx.now() + time);
            let answer = loop {
                let Some(answer) =
                    cx.value(&mut handle, Kind::Question(prompt.clone()), until).await?
                else {
                    break None;
                };
                match answer.parse::<T>().map(drop) {
                    Ok(()) => break Some(answer),
                    Err(error) if cx.0.shared().operations.is_dry_run() => {
                        return Err(handle.changed(format!("the answer to `{name}`: {error}")));
                    }
                    Err(error) => handle.ask(Change::Rejected(error.to_string())),
                }
            };
            handle.finish().await;
            Ok(answer.map(|answer| answer.parse()).transpose()?)
        }
    }

    /// Returns the oldest event of this name that was [sent](crate::Engine::send) to the run and that
    /// no node has received. It may have been sent long before.
    ///
    /// Until there is one the node is set aside, at no cost, and then it runs again from the top.
    ///
    /// # Errors
    ///
    /// If the event is not a `T`, and inside the work of a call. The event stays recorded, so code
    /// that can read it goes on from there.
    pub fn receive<T: DeserializeOwned>(&self, name: &str) -> future_of!(Result<T>) {
        let received = self.event(name, None);
        async move { received.await?.ok_or_else(|| Error::invalid(LOST_DEADLINE)) }
    }

    /// Like [`Context::receive`], but returns `None` if no event is sent within this time. A later event is
    /// kept for the next `receive`.
    pub fn receive_within<T: DeserializeOwned>(
        &self,
        name: &str,
        time: Duration,
    ) -> future_of!(Result<Option<T>>) {
        self.event(name, Some(time))
    }

    fn event<T: DeserializeOwned>(
        &self,
        name: &str,
        time: Option<Duration>,
    ) -> future_of!(Result<Option<T>>) {
        let cx = self.innermost();
        let wanted = cx.0.next(Family::Event, name, "");
        async move {
            let name = wanted.identity.name.clone();
            let mut handle = cx.open("receive", wanted)?;
            let event =
                cx.value(&mut handle, Kind::Event, || time.map(|time| cx.now() + time)).await?;
            handle.finish().await;
            let parsed = event.map(|event| event.parse()).transpose();
            parsed.map_err(|error| Error::invalid(format!("event `{name}`: {error}")))
        }
    }

    /// Waits for this long, counted from when the node first came here.
    ///
    /// Meanwhile the node is set aside, so the run needs no driver and its running time does not
    /// grow. Resume it when it [is ready](crate::Engine::ready).
    ///
    /// # Errors
    ///
    /// Inside the work of a call.
    pub fn timer(&self, name: &str, time: Duration) -> future_of!(Result<()>) {
        self.set_timer(name, move |now| now + time)
    }

    /// Like [`Context::timer`], but waits until the given time.
    pub fn timer_until(&self, name: &str, time: Timestamp) -> future_of!(Result<()>) {
        self.set_timer(name, move |_| time)
    }

    fn set_timer(
        &self,
        name: &str,
        until: impl Fn(Timestamp) -> Timestamp,
    ) -> future_of!(Result<()>) {
        let cx = self.innermost();
        let wanted = cx.0.next(Family::Timer, name, "");
        async move {
            let mut handle = cx.open("timer", wanted)?;
            let until = Some(until(cx.now()));
            cx.value(&mut handle, Kind::Timer, || until).await?;
            handle.finish().await;
            Ok(())
        }
    }

    /// Waits on the engine's clock while the node keeps running, so it counts as running time. It
    /// suits a timeout or a short pause; for a long wait, use [`Context::timer`].
    ///
    /// The end of the sleep is recorded. When the node runs again it does not sleep again, and a `select!`
    /// that the sleep won has the same winner. A sleep that a crash interrupts starts over. Inside the work
    /// of a call, it is a plain sleep and is not recorded.
    pub fn sleep(&self, time: Duration) -> future_of!(()) {
        self.pause(Kind::Sleep, "sleep", "", time)
    }

    /// A sleep that `mark` tells from others of its name.
    pub(super) fn pause(
        &self,
        kind: Kind,
        name: &str,
        mark: &str,
        time: Duration,
    ) -> future_of!(()) {
        let is_recorded = !time.is_zero() && !self.0.is_v1() && !self.0.is_working();
        let cx = self.innermost();
        let wanted = is_recorded.then(|| cx.0.next(Family::Sleep, name, mark));
        async move {
            let Some(mut wanted) = wanted.filter(|_| !cx.0.is_working()) else {
                if cx.0.shared().operations.mode() != Mode::Check {
                    let _busy = cx.0.execution.busy();
                    cx.0.clock.sleep_until(cx.now() + time).await;
                }
                return;
            };
            wanted.identity.request = Some(Digest::of(time.as_millis().to_be_bytes()));
            let mut handle = cx.0.open(wanted);
            match handle.next().await {
                Ok(Step::Begin(until, _)) => {
                    let until = until.unwrap_or(cx.now() + time);
                    handle.begin(kind, Some(until));
                    // The machine keeps the time too, but a driver of the user's may never tick.
                    let (address, clock) = (handle.address, cx.0.clock.sleep_until(until));
                    match select(pin!(handle.next()), clock).await {
                        Either::Left((Ok(_), _)) => {}
                        Either::Left((Err(_), clock)) => clock.await,
                        Either::Right(((), ended)) => {
                            cx.0.change(address, Change::Expired);
                            drop(ended.await);
                        }
                    }
                }
                Ok(_) => handle.finish().await,
                // The execution is over, and a task that it spawned still gets its sleep.
                Err(_) => cx.0.clock.sleep_until(cx.now() + time).await,
            }
        }
    }

    /// Comes to an operation that format 1 does not have.
    fn open(&self, method: &str, wanted: Wanted) -> Result<Handle<'_>> {
        self.refuse_inside_work(&wanted.identity.name)?;
        if self.0.is_v1() { Err(self.too_old(method)) } else { Ok(self.0.open(wanted)) }
    }

    /// The value that a wait ends with, or `None` if its deadline comes first.
    async fn value(
        &self,
        handle: &mut Handle<'_>,
        kind: Kind,
        until: impl Fn() -> Option<Timestamp>,
    ) -> Result<Option<Payload>> {
        loop {
            match handle.next().await? {
                Step::Begin(..) => handle.begin(kind.clone(), until()),
                Step::Ended(Outcome::Returned(value)) => return Ok(Some(value)),
                Step::Ended(Outcome::Failed(failure)) => return Err(Error::invalid(failure)),
                Step::Ended(_) | Step::Go(_) => return Ok(None),
            }
        }
    }
}

const LOST_DEADLINE: &str = "the wait is recorded as expired, and the code no longer gives it a deadline; restore the deadline";
