use std::collections::HashSet;
use std::pin::pin;

use flyball_contracts::model::{Model, ModelError, Reply, Request, Trace};
use flyball_contracts::{Spend, Timestamp};
use futures_util::future::{Either, select};

use super::Coworker;
use super::state::{Reserved, State};
use crate::{Code, Context, Entry, Error, History, Result, Source};

/// One review, as its [`Reviewer`](crate::Reviewer) sees it. Calls go through here, so that each is
/// taken from the day's allowance first.
#[derive(Debug)]
pub struct Attempt<'a> {
    pub(super) coworker: &'a Coworker,
    pub(super) reserved: Reserved,
    pub(super) context: Context,
    pub(super) history: History,
    /// Until when the provider has asked to be left alone.
    pub(super) retry_at: Option<Timestamp>,
}

impl Attempt<'_> {
    /// The review's id, which stays the same when it is resumed.
    pub fn id(&self) -> &str {
        &self.reserved.id
    }

    /// The knowledge on offer.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The latest messages that the user has had.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The time on the co-worker's clock.
    pub fn now(&self) -> Timestamp {
        self.coworker.clock.now()
    }

    /// Whether any message that was delivered or dismissed has cited this source.
    pub fn has_told(&self, source: &Source) -> Result<bool> {
        self.coworker.inbox.has_told(source)
    }

    /// What was last [saved](Attempt::save) in this review, before it was interrupted.
    pub fn saved(&self) -> Option<&str> {
        self.reserved.progress.as_deref()
    }

    /// Saves progress durably.
    pub fn save(&mut self, progress: String) -> Result<()> {
        self.reserved.progress = Some(progress);
        self.coworker.inbox.update(|state, _| {
            self.check_stands(state).map(|()| state.attempt = Some(self.reserved.clone()))
        })
    }

    /// Fails as superseded unless every entry of the context is still current.
    pub async fn check_current(&self) -> Result<()> {
        let entries = self.coworker.entries().await?;
        let current: HashSet<_> = entries.iter().map(Entry::source).collect();
        match self.context.sources().all(|source| current.contains(source)) {
            true => Ok(()),
            false => Code::Superseded.because("a source changed during the review"),
        }
    }

    /// Makes one call, if the hours are active and the day has room for it and for its bound.
    pub async fn call(&mut self, model: &dyn Model, request: &Request) -> Result<Reply> {
        let Coworker { settings, inbox, clock, .. } = self.coworker;
        let bound = model.bound(request).map_err(|error| Error::new(Code::ModelFailed, error))?;
        self.coworker.check_window(self.now())?;
        let call = inbox.update(|state, _| {
            self.check_stands(state).and_then(|()| state.reserve_call(settings, bound, self.now()))
        })?;

        let deadline = self.now() + settings.call_timeout;
        let Either::Left((result, _)) =
            select(pin!(Trace::Usage.complete(model, request)), pin!(clock.sleep_until(deadline)))
                .await
        else {
            return Code::ReviewTimeout.because("the model did not answer in time");
        };
        let cost = result.as_ref().map_or_else(ModelError::cost, Reply::cost);
        if let Some(cost) =
            cost.filter(|cost| cost.is_priced()).map(Spend::usd).filter(|cost| *cost != bound.usd())
        {
            inbox.update(|state, _| state.settle_call(call, cost, self.now()))?;
        }
        result.map_err(|error| {
            self.retry_at = error.retry_after().map(|wait| clock.now() + wait);
            Error::new(
                if self.retry_at.is_some() { Code::ModelUnavailable } else { Code::ModelFailed },
                error,
            )
        })
    }

    pub(super) fn check_stands(&self, state: &State) -> Result<()> {
        match state.attempt.as_ref().is_some_and(|it| it.id == self.reserved.id) {
            true => Ok(()),
            false => {
                Code::ReviewAttemptConflict.because("another review has taken this one's place")
            }
        }
    }
}
