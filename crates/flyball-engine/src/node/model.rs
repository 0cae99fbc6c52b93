use flyball_contracts::model::{Delta, Message, Model, ModelError, Reply, Request};
use flyball_contracts::{Fingerprint, Payload};
use serde_json::json;

use super::call::{Place, canonical, unless_refused};
use super::patience::Patience;
use super::{Activity, ActivityKind, Call, Context, Permit};
use crate::machine::kernel::Kind;
use crate::{BoxError, Result};

impl Context {
    /// Asks a model, as a [call](Context::call) at the model's own bound. The reply is
    /// [streamed](crate::Run::on_activity), and recorded once it is whole.
    ///
    /// After a transient failure the request is retried, with a reservation for each attempt, for as long
    /// as the call's [patience](Call::patience) allows. While the failures cost nothing, the wait doubles
    /// from one second up to two minutes. Failures that cost money get five attempts, over about an hour.
    /// If the provider asks for a longer wait, that wait is used. Each wait is recorded, so after a crash
    /// only the rest of it is waited.
    ///
    /// A request that goes on from an earlier reply in this node is recorded with only its new
    /// messages, so a long conversation takes no more room than its text.
    ///
    /// # Errors
    ///
    /// As [`Context::call`] does, and if the model cannot bound the request.
    pub async fn complete(
        &self,
        call: impl Into<Call>,
        model: &(impl Model + ?Sized),
        request: &Request,
    ) -> Result<Reply> {
        self.innermost().converse(call.into(), model, request).await
    }

    async fn converse(
        &self,
        mut call: Call,
        model: &(impl Model + ?Sized),
        request: &Request,
    ) -> Result<Reply> {
        call.payee.get_or_insert_with(|| model.profile().name().to_owned());
        let (earlier, new) = self.split(request)?;
        let abridged = earlier.map(|after| {
            let (after, cap) = (after.to_string(), request.max_output_tokens());
            canonical(
                &call.name,
                &json!({"after": after, "max_output_tokens": cap, "messages": new}),
            )
        });
        let (abridged, whole) = (abridged.transpose()?, || canonical(&call.name, request));
        let is_known = earlier.is_some_and(|it| self.0.shared().conversations.contains(&it));
        // Which replies the node has seen depends on which scopes have closed, and an address must not.
        let mark =
            abridged.clone().filter(|_| is_known || !self.0.is_v1()).map_or_else(whole, Ok)?;
        let (mut patience, mut attempt) = (Patience::new(call.patience), 1);
        let reply: Reply = loop {
            let terms = || {
                let recorded = if is_known || earlier.is_none() { mark.clone() } else { whole()? };
                Ok((recorded, model.bound(request).map_err(|error| self.unavailable(error))?))
            };
            let work = async |permit: Permit| {
                let mut show =
                    |delta: Delta<'_>| self.show(&call, attempt, ActivityKind::Delta(delta));
                let result = self.0.trace.stream(model, request, &mut show).await;
                if let Some(cost) = result.as_ref().map_or_else(ModelError::cost, Reply::cost) {
                    permit.charge(cost);
                }
                Result::<_, BoxError>::Ok(Payload::new(&result?)?)
            };
            let place = self.place(&call, &mark);
            let after = match &place {
                Place::Operation(wanted) => Some(format!("{:?}", wanted.address)),
                Place::V1(_) => None,
            };
            let error = match self.perform(&call, place, terms, work, |it| patience.amend(it)).await
            {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            let Some(failure) = error.failure().cloned() else { return Err(error) };
            let wait = patience.wait_after(&failure);
            if !patience.count(&failure) {
                return Err(error);
            }
            let is_live = error.work_error::<ModelError>().is_some();
            // Format 1 records no waits, so a failure that it replays has been waited for already.
            if let Some(wait) = wait.filter(|_| is_live || after.is_some()) {
                if is_live {
                    let attempts = (!failure.is_free).then(|| patience.paid_attempts_left());
                    let (why, patience) = (&failure.message, patience.left);
                    self.show(
                        &call,
                        attempt,
                        ActivityKind::Waiting { why, wait, patience, attempts },
                    );
                }
                self.pause(Kind::Backoff, &call.name, after.as_deref().unwrap_or_default(), wait)
                    .await;
                patience.left -= wait;
            }
            attempt += 1;
        };
        let answered = self.conversation(request, request.messages().len(), &reply)?;
        self.0.shared().conversations.insert(answered);
        Ok(reply)
    }

    /// Like [`complete`](Self::complete), but returns `None` if the model's bound cannot be afforded, as
    /// [`Context::try_call`] does. A cheaper model can then be asked.
    pub async fn try_complete(
        &self,
        call: impl Into<Call>,
        model: &(impl Model + ?Sized),
        request: &Request,
    ) -> Result<Option<Reply>> {
        let mut call = call.into();
        call.is_refusable = true;
        unless_refused(self.complete(call, model, request).await)
    }

    fn show(&self, call: &Call, attempt: u32, kind: ActivityKind<'_>) {
        if let Some(on_activity) = &self.0.on_activity {
            let child = self.child().map(|task| task.id());
            on_activity(&Activity { child, call: &call.name, attempt, kind });
        }
    }

    /// The conversation up to the request's last reply, if it has one, and the messages after that.
    fn split<'a>(&self, request: &'a Request) -> Result<(Option<Fingerprint>, &'a [Message])> {
        let messages = request.messages();
        for (at, message) in messages.iter().enumerate().rev() {
            if let Message::Assistant(reply) = message {
                return Ok((Some(self.conversation(request, at, reply)?), &messages[at + 1..]));
            }
        }
        Ok((None, messages))
    }

    fn conversation(
        &self,
        request: &Request,
        messages: usize,
        reply: &Reply,
    ) -> Result<Fingerprint> {
        if !self.0.is_v1() {
            return Ok(request.conversation(messages, reply)?);
        }
        let before = &request.messages()[..messages];
        let whole = (request.system(), request.tools(), request.schema(), before, reply);
        Ok(Fingerprint::of(Payload::canonical(&whole)?.json()))
    }
}
