//! Scopes and races: parts of a node that have a budget of their own, and replay as their results.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use flyball_contracts::{Budget, Payload, future_of};
use futures_util::future::select_ok;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Context;
use super::handle::{Scope, Step};
use super::operations::{Mode, Wanted};
use crate::machine::kernel::{Change, Digest, Family, Kind, Operation, Outcome};
use crate::{BoxError, Error, Result};

thread_local! {
    /// The scope whose body this thread is in.
    static RUNNING: RefCell<Option<Context>> = const { RefCell::new(None) };
}

/// The future of a scope's body.
struct Inside<Fut> {
    cx: Context,
    running: Pin<Box<Fut>>,
}

impl<Fut: Future> Future for Inside<Fut> {
    type Output = Fut::Output;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Fut::Output> {
        let Self { cx, running } = self.get_mut();
        cx.as_innermost(|| running.as_mut().poll(task))
    }
}

impl Context {
    /// Runs `body` under a budget of its own, which is inside every budget around it.
    ///
    /// Every call that `body` makes counts against `budget`, and its record is never confused with that of
    /// a call outside the scope. If `body` spawns a task, pass that task the context that `body` received.
    /// A call that can never fit fails with [`ErrorKind::OverBudget`](crate::ErrorKind::OverBudget). For no
    /// limit, pass `Budget::new()`.
    ///
    /// What `body` returns is recorded. From then on the scope replays as that value alone, and `body`
    /// does not run, so it must hand all its results back that way. If `body` fails, the scope stays
    /// open and keeps what its calls have returned.
    ///
    /// ```
    /// # use flyball_contracts::Usd;
    /// # use flyball_engine::{Context, Result, ok};
    /// async fn research(cx: Context) -> Result<String> {
    ///     cx.scope("law", Usd::cents(20), async |cx| {
    ///         cx.call("search", "refunds", Usd::cents(5), async |_| ok("14 days".to_owned())).await
    ///     })
    ///     .await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If `body` fails; if its value has no JSON form or is too large; if `budget` limits time, for
    /// which there is [`Context::race`] against a timer; and inside the work of a call.
    pub fn scope<T, E, Fut>(
        &self,
        name: &str,
        budget: impl Into<Budget>,
        body: impl FnOnce(Context) -> Fut,
    ) -> future_of!(Result<T>)
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<T, E>>,
    {
        let (cx, budget) = (self.innermost(), budget.into());
        let mut wanted = cx.0.next(Family::Scope, name, "");
        async move {
            let (name, mut output) = (wanted.identity.name.clone(), None);
            if let Some(inner) = cx.enter(&wanted, budget)? {
                let value = inner.run(body).await.map_err(|error| Error::of_body(error.into()))?;
                let value = Payload::new(&value).map_err(|error| {
                    Error::invalid(format!("the output of scope `{name}`: {error}"))
                })?;
                if matches!(cx.0.shared().operations.mode(), Mode::Replay { .. }) {
                    wanted.identity.request = Some(Digest::of(value.json()));
                    wanted.request = Some(value.clone());
                }
                output = Some(value);
            }
            let mut handle = cx.0.open(wanted);
            let output = loop {
                match (handle.next().await?, output.take()) {
                    (Step::Begin(..), Some(output)) => handle.ask(Change::Returned(output)),
                    // It had closed, and was dropped before the node read its output.
                    (Step::Begin(..), None) => {}
                    (Step::Ended(Outcome::Returned(output)), _) => break output,
                    _ => {
                        return Err(Error::invalid(format!(
                            "scope `{name}` has outlived the one around it"
                        )));
                    }
                }
            };
            let parsed = output
                .parse()
                .map_err(|error| handle.changed(format!("the output of scope `{name}`: {error}")));
            handle.finish().await;
            parsed
        }
    }

    /// The context of the scope whose body is running, so that no cap is missed by using an outer one.
    pub(super) fn innermost(&self) -> Self {
        let is_ours = |inner: &Self| Arc::ptr_eq(&inner.0.execution, &self.0.execution);
        RUNNING.with_borrow(|inner| inner.clone().filter(is_ours)).unwrap_or_else(|| self.clone())
    }

    /// Calls `body`, and polls what that returns, as this scope's own.
    fn run<Fut: Future>(self, body: impl FnOnce(Self) -> Fut) -> Inside<Fut> {
        let running = self.as_innermost(|| body(self.clone()));
        Inside { cx: self, running: Box::pin(running) }
    }

    fn as_innermost<T>(&self, act: impl FnOnce() -> T) -> T {
        struct Restore(Option<Context>);
        impl Drop for Restore {
            fn drop(&mut self) {
                RUNNING.set(self.0.take());
            }
        }
        let _restore = Restore(RUNNING.replace(Some(self.clone())));
        act()
    }

    /// The context for a scope's body, unless the scope has closed.
    fn enter(&self, wanted: &Wanted, budget: Budget) -> Result<Option<Context>> {
        let (address, name) = (wanted.address, wanted.identity.name.clone());
        self.refuse_inside_work(&name)?;
        if self.0.is_v1() {
            return Err(self.too_old("scope"));
        }
        if budget.time().is_some() {
            let why = format!("scope `{name}` cannot limit time; race it against a timer instead");
            return Err(Error::invalid(why));
        }
        {
            // A replay of a recording is there to test the code, so it runs every body.
            let operations = &self.0.shared().operations;
            if operations.has_record(address) && !matches!(operations.mode(), Mode::Replay { .. }) {
                return Ok(None);
            }
        }
        let (scope, kind) = (wanted.identity.scope, Kind::Scope(budget));
        let operation = Operation { scope, name, kind, until: None, request: None };
        self.0.change(address, Change::Begun(Box::new(operation)));
        Ok(Some(Context(Scope::new(self.0.execution.clone(), Some(address)))))
    }

    /// Runs `branch` for each entrant concurrently, and returns the index and the value of the first to
    /// succeed. The others are dropped, and their calls in flight are charged their bounds.
    ///
    /// The race is a [scope](Context::scope) under `budget`, and each branch is a scope inside it that is
    /// named by its index. So once the race is won, no branch ever runs again.
    ///
    /// ```
    /// # use flyball_contracts::Usd;
    /// # use flyball_engine::{Context, Result, ok};
    /// async fn draft(cx: Context) -> Result<String> {
    ///     let ask = async |cx: Context, model: &str| {
    ///         cx.call("draft", model, Usd::cents(10), async |_| ok(format!("by {model}"))).await
    ///     };
    ///     let (_place, draft) = cx.race("drafts", Usd::cents(20), ["small", "large"], ask).await?;
    ///     Ok(draft)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// With the error of the last branch, if all fail; if there is no entrant; and as a scope does.
    pub fn race<I, T, E, Fut>(
        &self,
        name: &str,
        budget: impl Into<Budget>,
        entrants: impl IntoIterator<Item = I>,
        branch: impl Fn(Context, I) -> Fut,
    ) -> future_of!(Result<(usize, T)>)
    where
        T: Serialize + DeserializeOwned,
        E: Into<BoxError>, // If this cannot be inferred, write `ok(value)` in place of `Ok(value)`.
        Fut: Future<Output = Result<T, E>>,
    {
        let entrants: Vec<_> = entrants.into_iter().collect();
        let empty =
            entrants.is_empty().then(|| Error::invalid(format!("race `{name}` has no entrant")));
        self.scope(name, budget, move |cx| {
            let branches = entrants.into_iter().enumerate().map(|(place, entrant)| {
                // A branch never closes by itself, since the race closes with the winner's value.
                let wanted = cx.0.next(Family::Scope, &place.to_string(), "");
                let running = cx
                    .enter(&wanted, Budget::new())
                    .map(|inner| inner.map(|cx| cx.run(|cx| branch(cx, entrant))));
                Box::pin(async move {
                    let running = running?.ok_or_else(|| Error::corrupt("a branch has closed"))?;
                    Ok((place, running.await.map_err(|error| Error::of_body(error.into()))?))
                })
            });
            let first = empty.map_or_else(|| Ok(select_ok(branches)), Err);
            async move { Result::<_>::Ok(first?.await.map_err(|error: Error| error)?.0) }
        })
    }
}
