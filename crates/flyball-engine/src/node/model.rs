use flyball_contracts::model::{Delta, Message, Model, ModelError, Reply, Request};
use flyball_contracts::{Fingerprint, Payload};
use serde_json::{Value, json};

use super::patience::{Patience, is_free};
use super::{Activity, ActivityKind, Call, Context, Permit};
use crate::Result;

impl Context {
    /// Asks a model, as a [call](Context::call) at the model's own bound. The reply is
    /// [streamed](crate::Run::on_activity), and recorded once it is whole.
    ///
    /// A failure that may pass is tried again, with a reservation for each attempt, for as long as
    /// the call's [patience](Call::patience) lasts. While failures cost nothing, the wait doubles from
    /// one second to two minutes. Those that cost money get five attempts, over about an hour. If
    /// the model asks for a longer wait, it gets that.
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
        let mut call = call.into();
        call.payee.get_or_insert_with(|| model.profile().name().to_owned());
        let recorded = self.abridged(request)?;
        let (mut patience, mut attempt) = (Patience::new(call.patience), 1);
        let reply: Reply = loop {
            let bound = model.bound(request).map_err(|error| self.unavailable(error))?;
            let work = async |permit: Permit| {
                let mut show =
                    |delta: Delta<'_>| self.show(&call, attempt, ActivityKind::Delta(delta));
                let result = self.0.trace.stream(model, request, &mut show).await;
                if let Some(cost) = result.as_ref().map_or_else(ModelError::cost, Reply::cost) {
                    permit.charge(cost);
                }
                result.map_err(|error| last_if_impatient(error, patience))
            };
            let error = match self.call(call.clone(), &recorded, bound, work).await {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            // A failure that is replayed has no error of its own, and was waited for the first time.
            let live = error.work_error().and_then(|it| Some((it, patience.wait_after(it)?)));
            if !error.failure().is_some_and(|failure| patience.count(failure)) {
                return Err(error);
            }
            if let Some((why, wait)) = live {
                let attempts = (!is_free(why.cost())).then(|| patience.paid_attempts_left());
                let why = &why.to_string();
                self.show(
                    &call,
                    attempt,
                    ActivityKind::Waiting { why, wait, patience: patience.left, attempts },
                );
                self.sleep(wait).await;
                patience.left -= wait;
            }
            attempt += 1;
        };
        let answered = conversation(request, request.messages(), &reply)?;
        self.0.shared().conversations.insert(answered);
        Ok(reply)
    }

    fn show(&self, call: &Call, attempt: u32, kind: ActivityKind<'_>) {
        if let Some(on_activity) = &self.0.on_activity {
            let child = self.child().map(|task| task.id());
            on_activity(&Activity { child, call: &call.name, attempt, kind });
        }
    }

    /// The request as it is recorded.
    fn abridged(&self, request: &Request) -> Result<Value> {
        let messages = request.messages();
        let last_reply =
            messages.iter().enumerate().rev().find_map(|(at, message)| match message {
                Message::Assistant(reply) => Some((at, reply)),
                _ => None,
            });
        if let Some((at, reply)) = last_reply {
            let earlier = conversation(request, &messages[..at], reply)?;
            if self.0.shared().conversations.contains(&earlier) {
                return Ok(json!({
                    "after": earlier.to_string(),
                    "max_output_tokens": request.max_output_tokens(),
                    "messages": messages[at + 1..],
                }));
            }
        }
        Ok(json!(request))
    }
}

fn conversation(request: &Request, messages: &[Message], reply: &Reply) -> Result<Fingerprint> {
    let whole = (request.system(), request.tools(), request.schema(), messages, reply);
    Ok(Fingerprint::of(Payload::canonical(&whole)?.json()))
}

/// Makes a failure final if no attempt is to follow it, so that its record says so too.
fn last_if_impatient(error: ModelError, patience: Patience) -> ModelError {
    let advice = match error.retry_after().filter(|_| patience.wait_after(&error).is_none()) {
        None => return error,
        Some(wait) if wait.as_secs() >= 120 => format!("in {} minutes", wait.as_secs() / 60),
        Some(_) => "later".to_owned(),
    };
    let last =
        ModelError::new(format!("{error}; the call may wait no longer, so try again {advice}"));
    match error.cost() {
        Some(cost) => last.with_cost(cost),
        None => last,
    }
}
