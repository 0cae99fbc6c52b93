//! Reading from a workflow that has been continued, for the one that continues it.

use std::sync::Arc;

use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::chunk::Chunk;
use crate::client::{Miss, WorkflowClient};
use crate::wire::ArchiveRequest;

pub(crate) struct Archive(pub(crate) temporalio_client::Client);

#[activities]
impl Archive {
    #[activity(name = "flyball.inherit")]
    pub(crate) async fn read(
        self: Arc<Self>,
        cx: ActivityContext,
        request: ArchiveRequest,
    ) -> Result<Chunk, ActivityError> {
        let workflow = cx.info().workflow_id.clone().unwrap_or_default();
        let client = WorkflowClient::new(&self.0, workflow).to_closed(request.before);
        let failure = match client.read(request.cursor).await.map(|reading| reading.chunk) {
            Ok(Some(chunk)) => return Ok(chunk),
            Ok(None) | Err(Miss::Unknown) => ApplicationFailure::non_retryable("it was deleted"),
            Err(miss) => ApplicationFailure::new(format!("{miss:?}")),
        };
        Err(ActivityError::application(failure))
    }
}
