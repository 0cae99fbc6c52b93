//! A driver's line to the pools: it sends a bookkeeper's updates one at a time, and again if they fail.

use std::task::{Context, Poll};
use std::time::Duration;

use flyball_contracts::{Clock, Timestamp};
use flyball_pools::protocol::Outcome;
use flyball_pools::{ErrorKind, Pools};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::Result;
use crate::machine::{Bookkeeper, Commands, Input};

/// With no word from a driver for this long, its holds count as spent, so that nobody waits for them.
const HOLDS_LAST: Duration = Duration::from_secs(30);
const RENEWAL: Duration = Duration::from_secs(10);
/// A run in no pool only feeds the index, so it gathers its charges for this long.
const GATHERING: Duration = Duration::from_secs(1);
/// The wait before a want or an update that failed is sent again doubles within this range.
const RETRY: std::ops::Range<Duration> = Duration::from_millis(5)..Duration::from_millis(500);
/// A run in a pool stops once the pools have not answered for this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Books<'a> {
    pools: &'a Pools,
    clock: &'a dyn Clock,
    keeper: Bookkeeper,
    sending: Option<BoxFuture<'a, Outcome>>,
    /// The wait before the next update.
    timer: Option<BoxFuture<'a, ()>>,
    retry: Duration,
    failing_since: Option<Timestamp>,
    is_closing: bool,
}

impl<'a> Books<'a> {
    pub(super) fn new(pools: &'a Pools, clock: &'a dyn Clock, keeper: Bookkeeper) -> Self {
        let (sending, timer, failing_since, is_closing) = Default::default();
        Self { pools, clock, keeper, sending, timer, retry: RETRY.start, failing_since, is_closing }
    }

    pub(super) fn is_pooled(&self) -> bool {
        self.keeper.is_pooled()
    }

    pub(super) fn follow(&mut self, commands: &mut Commands) {
        self.keeper.follow(commands);
    }

    /// Ready with what the machine is to be told, or with why the run cannot have the holds that it wants.
    pub(super) fn poll(&mut self, task: &mut Context<'_>) -> Poll<Result<Vec<Input>>> {
        loop {
            let Some(sending) = &mut self.sending else {
                std::task::ready!(self.poll_turn(task));
                let update = self.keeper.update((!self.is_closing).then_some(HOLDS_LAST));
                (self.timer, self.sending) = (None, Some(self.pools.update(update).boxed()));
                continue;
            };
            let outcome = std::task::ready!(sending.poll_unpin(task));
            self.sending = None;
            match outcome {
                Ok(grants) => {
                    let inputs = self.keeper.answered(grants);
                    if self.failing_since.take().is_some() || !inputs.is_empty() {
                        self.retry = RETRY.start;
                    }
                    return Poll::Ready(Ok(inputs));
                }
                Err(error) if self.is_worth_retrying(error.kind()) => {
                    tracing::warn!(%error, "the pools did not answer, and will be asked again");
                }
                Err(error) => {
                    self.keeper.withdraw_wants();
                    return Poll::Ready(Err(error.into()));
                }
            }
        }
    }

    fn is_worth_retrying(&mut self, kind: ErrorKind) -> bool {
        let now = self.clock.now();
        let since = *self.failing_since.get_or_insert(now);
        match self.is_pooled() {
            true => kind == ErrorKind::Storage && now.since(since) < PATIENCE,
            false => !self.is_closing,
        }
    }

    /// Ready when it is time for the next update.
    fn poll_turn(&mut self, task: &mut Context<'_>) -> Poll<()> {
        let is_failing = self.failing_since.is_some();
        let wait = match (is_failing, self.is_pooled()) {
            (false, _) if self.keeper.is_settled() => return Poll::Pending,
            (false, true) if self.keeper.has_news() => return Poll::Ready(()),
            (false, _) | (_, false) if self.is_closing => return Poll::Ready(()),
            (false, false) => GATHERING,
            (_, true) if is_failing || self.keeper.has_wants() => self.retry,
            _ => RENEWAL,
        };
        let clock = self.clock;
        let timer = self.timer.get_or_insert_with(|| clock.sleep_until(clock.now() + wait));
        std::task::ready!(timer.poll_unpin(task));
        self.retry = (self.retry * 2).min(RETRY.end);
        Poll::Ready(())
    }

    /// Books what is left, and gives back every hold. Call it once the run is at rest.
    pub(super) async fn close(&mut self) -> Result<()> {
        self.is_closing = true;
        let settled = self.settle().await;
        self.is_closing = false;
        settled
    }

    async fn settle(&mut self) -> Result<()> {
        while self.sending.is_some() || self.failing_since.is_some() || !self.keeper.is_settled() {
            std::future::poll_fn(|task| self.poll(task)).await?;
        }
        Ok(())
    }
}
