//! Calls and questions in a run of format 1, where the machine matches each with a record.

use std::collections::HashMap;

use flyball_contracts::{Fingerprint, Payload, Spend};
use futures_channel::oneshot;
use serde::de::DeserializeOwned;

use super::execution::Execution;
use super::{Call, Context, Permit};
use crate::machine::kernel::Family;
use crate::machine::message::Body;
use crate::machine::record::Slot;
use crate::machine::v1::message::{Reply, Request, Reservation};
use crate::{BoxError, CallFailure, CallResult, Error, ErrorKind, FaultKind, Result};

#[derive(Default)]
pub(super) struct Requests {
    count: u64,
    replies: HashMap<u64, oneshot::Sender<Reply>>,
    /// Calls and questions are numbered apart.
    slots: HashMap<(u8, String, Fingerprint), u32>,
    pub(super) answered: event_listener::Event,
}

impl Requests {
    pub(super) fn is_listening(&self) -> bool {
        !self.replies.is_empty()
    }

    pub(super) fn deliver(&mut self, number: u64, reply: Reply) {
        if let Some(sender) = self.replies.remove(&number) {
            // The call may have been dropped meanwhile.
            let _ = sender.send(reply);
        }
    }
}

impl Context {
    /// The error for a method that needs records which format 1 does not have.
    pub(super) fn too_old(&self, method: &str) -> Error {
        let why = format!(
            "run `{}` was started by a release that had no `{method}`; keep the old code for old \
             runs, whose `Context::version` is 0",
            self.run_id()
        );
        self.stop_with(FaultKind::ChangedCall, why)
    }

    pub(super) fn v1_slot(&self, family: Family, name: &str, request: &Payload) -> Slot {
        let (request, mut shared) = (Fingerprint::of(request.json()), self.0.shared());
        let slots = &mut shared.v1.get_or_insert_default().slots;
        let count = slots.entry((family as u8, name.to_owned(), request)).or_default();
        *count += 1;
        let mut hash = Fingerprint::of(format!("{request} {count}")).to_string();
        hash.truncate(16);
        Slot(name.to_owned(), hash)
    }

    pub(super) async fn v1_call<
        T: DeserializeOwned,
        Fut: Future<Output = Result<Payload, BoxError>>,
    >(
        &self,
        call: &Call,
        slot: Slot,
        (request, bound): (Payload, Spend),
        work: impl FnOnce(Permit) -> Fut,
        amend: impl FnOnce(&mut CallFailure),
    ) -> Result<T> {
        if call.is_refusable && call.spare == 0 {
            return Err(self.too_old("try_call"));
        }
        let Call { name, payee, on_change, repeatable, .. } = call.clone();
        let busy = self.0.execution.busy();
        let mut unsettled = Unsettled { execution: &self.0, slot: Some(slot.clone()) };
        let reservation = Reservation {
            slot: slot.clone(),
            request,
            bound: (call.bound)(bound),
            payee,
            on_change,
            repeatable,
            has_waited: false,
        };
        let (mut reply, mut cause) = (self.v1_reserve(reservation).await?, None);
        if let Reply::Go(key) = reply {
            let mut worked = self.0.work((&name, key, bound), work, |_| ()).await;
            if let CallResult::Failed(failure) = &mut worked.result {
                amend(failure);
            }
            cause = worked.cause;
            reply = self
                .v1_request(Request::Settle { slot, cost: worked.cost, result: worked.result })
                .await?;
        }
        unsettled.slot = None;
        let changed = |why| self.stop_with(FaultKind::ChangedCall, why);
        match reply {
            Reply::Value(value) => {
                value.parse().map_err(|error| changed(format!("the result of `{name}`: {error}")))
            }
            Reply::Failed(failure) => {
                Err(self.note_failure(None, Error::call_failed(&name, &failure, cause)))
            }
            Reply::Changed => Err(changed(format!(
                "the request of call `{name}` differs from the one whose result is recorded; \
                 restore it, or choose with `Call::on_change` to keep the result or pay again"
            ))),
            Reply::Wait | Reply::Go(_) | Reply::Later(_) => self.0.execution.wait(busy).await,
        }
    }

    /// Waits three rounds for parallel calls to match, then treats the request as changed.
    async fn v1_reserve(&self, mut reservation: Reservation) -> Result<Reply> {
        const QUIET_ROUNDS: u32 = 3;
        let (mut unclaimed, mut quiet) = (0, 0);
        loop {
            match self.v1_request(Request::Reserve(reservation.clone())).await? {
                Reply::Later(left) if left == unclaimed => quiet += 1,
                Reply::Later(left) => (unclaimed, quiet) = (left, 0),
                reply => return Ok(reply),
            }
            reservation.has_waited = quiet >= QUIET_ROUNDS;
        }
    }

    pub(super) async fn v1_ask<T: DeserializeOwned>(
        &self,
        slot: Slot,
        prompt: Payload,
    ) -> Result<T> {
        loop {
            let busy = self.0.execution.busy();
            let answered = self.0.shared().v1.get_or_insert_default().answered.listen();
            let ask = Request::Ask { slot: slot.clone(), prompt: prompt.clone() };
            if let Reply::Value(answer) = self.v1_request(ask).await? {
                let reason = match answer.parse() {
                    Ok(answer) => return Ok(answer),
                    Err(error) => error.to_string(),
                };
                self.v1_request(Request::Refuse { slot: slot.clone(), reason }).await?;
            }
            self.0.execution.wait_for(busy, answered).await;
        }
    }

    async fn v1_request(&self, request: Request) -> Result<Reply> {
        let (sender, reply) = oneshot::channel();
        match &mut *self.0.shared() {
            shared if shared.has_ended => drop(sender),
            shared => {
                let requests = shared.v1.get_or_insert_default();
                requests.count += 1;
                requests.replies.insert(requests.count, sender);
                self.0.send(Body::Request(requests.count, request));
            }
        }
        let over =
            |_| Error::new(ErrorKind::Node, format!("step `{}` is no longer running", self.step()));
        reply.await.map_err(over)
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
