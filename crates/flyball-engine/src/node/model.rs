use std::time::Duration;

use flyball_contracts::model::{Message, Model, ModelError, Reply, Request};
use flyball_contracts::{Fingerprint, Payload};
use serde_json::{Value, json};

use super::{Call, Context, Permit};
use crate::Result;

const MAX_ATTEMPTS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// A longer wait is better spent with no driver.
const MAX_WAIT: Duration = Duration::from_secs(15 * 60);

impl Context {
    /// Asks a model, as a [call](Context::call) at the model's own bound.
    ///
    /// A failure that may pass is tried again, up to five attempts in all, each with a reservation
    /// of its own. The wait doubles from one second, or is what the model asks for if that is longer.
    /// If it asks for more than 15 minutes, the call fails.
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
        let bound = model.bound(request).map_err(|error| self.unavailable(error))?;
        let work = async |permit: Permit| {
            let result = self.0.trace.complete(model, request).await;
            let cost = result.as_ref().map_or_else(ModelError::cost, Reply::cost);
            cost.into_iter().for_each(|cost| permit.charge(cost));
            result.map_err(refuse_long_wait)
        };
        let recorded = self.abridged(request)?;
        let mut attempt = 1;
        let reply: Reply = loop {
            let error = match self.call(call.clone(), &recorded, bound, work).await {
                Err(error) if attempt < MAX_ATTEMPTS && error.may_pass() => error,
                result => break result?,
            };
            // A failure that is replayed has no error of its own, and was waited for the first time.
            if let Some(wait) = error.work_error().and_then(ModelError::retry_after) {
                self.sleep(wait.max(FIRST_BACKOFF * (1 << (attempt - 1)))).await;
            }
            attempt += 1;
        };
        let answered = conversation(request, request.messages(), &reply)?;
        self.0.shared().conversations.insert(answered);
        Ok(reply)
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

fn refuse_long_wait(error: ModelError) -> ModelError {
    match error.retry_after() {
        Some(wait) if wait > MAX_WAIT => {
            ModelError::new(format!("{error}; try again in {} minutes", wait.as_secs() / 60))
        }
        _ => error,
    }
}
