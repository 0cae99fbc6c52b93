use std::time::Duration;

use flyball_contracts::model::{Model, ModelError, Reply, Request};

use super::{Call, Context, Permit};
use crate::Result;

const MAX_ATTEMPTS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// Only a failure's message is stored, so it is the message that tells a replay to retry.
const MAY_PASS: &str = " (this may pass)";

impl Context {
    /// Asks a model, as a [call](Context::call) at the model's own bound.
    ///
    /// A failure that may pass is tried again, up to five attempts in all, each with a reservation
    /// of its own. The wait doubles from one second, or is what the model asks for if that is longer.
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
        let (call, bound) =
            (call.into(), model.bound(request).map_err(|error| self.unavailable(error))?);
        let work = async |permit: Permit| {
            let result = model.complete(request).await;
            let cost = result.as_ref().map_or_else(ModelError::cost, Reply::cost);
            cost.into_iter().for_each(|cost| permit.charge(cost));
            result.map_err(|error| match error.retry_after() {
                Some(wait) => ModelError::new(format!("{error}{MAY_PASS}")).with_retry_after(wait),
                None => error,
            })
        };
        let mut attempt = 1;
        loop {
            let error = match self.call(call.clone(), request, bound, work).await {
                Err(error) if attempt < MAX_ATTEMPTS && error.to_string().ends_with(MAY_PASS) => {
                    error
                }
                result => return result,
            };
            // A failure that is replayed has no error of its own, and was waited for the first time.
            if let Some(wait) = error.work_error().and_then(ModelError::retry_after) {
                self.sleep(wait.max(FIRST_BACKOFF * (1 << (attempt - 1)))).await;
            }
            attempt += 1;
        }
    }
}
