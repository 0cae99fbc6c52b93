//! An engine's time, which follows the calendar, and a driver's, which must not jump.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::{Clock, Timestamp};
use futures_util::future::BoxFuture;

use super::Engine;

impl Engine {
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now() + self.clock.lag()
    }

    pub(crate) fn sleep(&self, time: Duration) -> BoxFuture<'_, ()> {
        self.clock.sleep_until(self.clock.now() + time)
    }

    /// A clock that is right now, and makes up no later lag, since that would count as running time.
    pub(super) fn driver_clock(&self) -> Arc<dyn Clock> {
        match self.clock.lag() {
            Duration::ZERO => self.clock.clone(),
            lag => Arc::new(Shifted { clock: self.clock.clone(), lag }),
        }
    }
}

struct Shifted {
    clock: Arc<dyn Clock>,
    lag: Duration,
}

#[async_trait]
impl Clock for Shifted {
    fn now(&self) -> Timestamp {
        self.clock.now() + self.lag
    }

    async fn sleep_until(&self, deadline: Timestamp) {
        let own = self.clock.now();
        self.clock.sleep_until(own + deadline.since(own + self.lag)).await;
    }
}
