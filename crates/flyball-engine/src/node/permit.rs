//! Doing the work of a call, and hearing what it cost.

use std::cell::RefCell;
use std::fmt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use flyball_contracts::model::ModelError;
use flyball_contracts::{Payload, Spend};
use tracing::Instrument;

use super::execution::Execution;
use super::spans::CallSpan;
use crate::error::describe;
use crate::{BoxError, CallFailure, CallResult, InDoubt};

/// Proof that a call's bound is reserved, and the means to say what the call really cost.
#[derive(Clone)]
pub struct Permit(Arc<Inner>);

struct Inner {
    key: String,
    was_key_read: AtomicBool,
    bound: Spend,
    cost: Mutex<Option<Spend>>,
    /// The address of the execution that makes the call.
    execution: usize,
}

thread_local! {
    /// The call in whose work this thread is.
    static WORKING: RefCell<Option<Permit>> = const { RefCell::new(None) };
}

impl Permit {
    /// An idempotency key for the provider.
    ///
    /// A call that was cut off or is [in doubt](crate::InDoubt) is tried again with the same one. After any
    /// other failure it gets a new one, unless it has a [key](crate::Call::key) of its own or is
    /// [unrepeatable](crate::Call::unrepeatable).
    pub fn key(&self) -> &str {
        self.0.was_key_read.store(true, Ordering::Relaxed);
        &self.0.key
    }

    /// The most that the call may cost.
    pub fn bound(&self) -> Spend {
        self.0.bound
    }

    /// Reports a cost, on top of any reported before. A call that reports none, whether it succeeds
    /// or fails, is charged its bound; report [`Spend::ZERO`] for one that was refused.
    pub fn charge(&self, cost: impl Into<Spend>) {
        let mut total = self.0.cost.lock().unwrap_or_else(PoisonError::into_inner);
        *total.get_or_insert_default() += cost.into();
    }

    /// The idempotency key of the call whose work is being polled, for scripted providers.
    #[doc(hidden)]
    pub fn current_key() -> Option<String> {
        WORKING.with_borrow(|permit| permit.as_ref().map(|permit| permit.0.key.clone()))
    }

    fn cost(&self) -> Option<Spend> {
        *self.0.cost.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Permit");
        out.field("key", &self.0.key)
            .field("bound", &self.0.bound)
            .field("cost", &self.cost())
            .finish()
    }
}

/// What came of a call's work.
pub(super) struct Worked {
    pub(super) cost: Option<Spend>,
    pub(super) result: CallResult,
    pub(super) cause: Option<BoxError>,
    pub(super) ignored_key: bool,
}

impl Execution {
    pub(super) fn is_working(&self) -> bool {
        let own = std::ptr::from_ref(self).addr();
        WORKING
            .with_borrow(|permit| permit.as_ref().is_some_and(|permit| permit.0.execution == own))
    }

    /// `on_excess` hears of a cost above the bound whenever the work could be cut off before it ends.
    pub(super) async fn work<Fut: Future<Output = Result<Payload, BoxError>>>(
        &self,
        (name, key, bound): (&str, String, Spend),
        work: impl FnOnce(Permit) -> Fut,
        on_excess: impl Fn(Spend),
    ) -> Worked {
        let (was_key_read, cost) = Default::default();
        let execution = std::ptr::from_ref(self).addr();
        let permit = Permit(Arc::new(Inner { key, was_key_read, bound, cost, execution }));
        let traced = CallSpan::new(name, bound);
        let mut excess = Excess { permit: &permit, known: Some(bound), report: on_excess };
        let result = {
            let mut work =
                pin!(async { work(permit.clone()).await }.instrument(traced.span.clone()));
            std::future::poll_fn(|task| {
                let _restore = Restore(WORKING.replace(Some(permit.clone())));
                let polled = work.as_mut().poll(task);
                if polled.is_pending() {
                    excess.check();
                }
                polled
            })
            .await
        };
        let cost = permit.cost();
        excess.known = None;
        traced.close(cost);
        match result {
            Ok(value) => {
                let ignored_key =
                    value.json() == "null" && !permit.0.was_key_read.load(Ordering::Relaxed);
                Worked { cost, result: CallResult::Returned(value), cause: None, ignored_key }
            }
            Err(error) => {
                let result = CallResult::Failed(failure(&*error, cost));
                Worked { cost, result, cause: Some(error), ignored_key: false }
            }
        }
    }
}

fn failure(error: &(dyn std::error::Error + 'static), cost: Option<Spend>) -> CallFailure {
    let retry_after = error.downcast_ref().and_then(ModelError::retry_after);
    CallFailure {
        message: describe(error),
        may_pass: retry_after.is_some(),
        is_free: retry_after.is_some() && cost.is_some_and(|cost| cost.without_tokens().is_zero()),
        retry_after,
        is_in_doubt: InDoubt::is_in(error),
    }
}

struct Restore(Option<Permit>);

impl Drop for Restore {
    fn drop(&mut self) {
        WORKING.set(self.0.take());
    }
}

/// Reports what work has charged beyond its bound, since a call that is cut off never settles.
struct Excess<'a, F: Fn(Spend)> {
    permit: &'a Permit,
    /// What the machine would charge as things stand. `None` once the work has ended.
    known: Option<Spend>,
    report: F,
}

impl<F: Fn(Spend)> Excess<'_, F> {
    fn check(&mut self) {
        if let (Some(known), Some(cost)) = (&mut self.known, self.permit.cost())
            && (cost.usd() > known.usd() || cost.tokens() > known.tokens())
        {
            *known += cost.saturating_sub(*known);
            (self.report)(cost);
        }
    }
}

impl<F: Fn(Spend)> Drop for Excess<'_, F> {
    fn drop(&mut self) {
        self.check();
    }
}
