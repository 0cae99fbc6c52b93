//! Taking a workflow's updates to the pools that the workers share.

use std::sync::Arc;
use std::time::Duration;

use flyball_engine::pools::protocol::{Grant, Outcome, Update};
use flyball_engine::pools::{Error, ErrorKind, Pools};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::wire::Booking;

/// While no request for money can be granted, the pools are asked this often, and this many times in one activity.
const PAUSE: Duration = Duration::from_millis(100);
const TRIES: usize = 10;

pub(crate) struct SharedPools(pub(crate) Option<Pools>);

#[activities]
impl SharedPools {
    /// Temporal tries a failure again for as long as it takes, and nothing is spent meanwhile.
    #[activity(name = "flyball.book")]
    pub(crate) async fn book(
        self: Arc<Self>,
        _cx: ActivityContext,
        update: Update,
    ) -> Result<Booking, ActivityError> {
        let may_refuse = is_first(&update) || !update.wants.is_empty();
        match self.send(update).await {
            Err(error) if may_refuse && error.kind() != ErrorKind::Storage => {
                Ok(Err(error.to_string()))
            }
            Err(error) => Err(ActivityError::application(ApplicationFailure::new(error))),
            Ok(grants) => Ok(Ok(grants)),
        }
    }
}

impl SharedPools {
    async fn send(&self, update: Update) -> Outcome {
        let why =
            "the run is in a pool, and its worker has none; give it them with `Worker::pools`";
        let pools = self.0.as_ref().ok_or_else(|| Error::new(ErrorKind::UnknownPool, why))?;
        for name in update.run.pools.iter().filter(|_| is_first(&update)) {
            pools.get(name).await?;
        }
        for _ in 1..TRIES {
            let grants = pools.update(update.clone()).await?;
            if grants.is_empty() || grants.iter().any(|grant| *grant != Grant::Later) {
                return Ok(grants);
            }
            tokio::time::sleep(PAUSE).await;
        }
        pools.update(update).await
    }
}

fn is_first(update: &Update) -> bool {
    update.serial == 1
}
