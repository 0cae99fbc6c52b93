//! Calls to one run's workflow, and what it means when they fail.

use std::sync::Arc;
use std::time::Duration;

use flyball_engine::Error;
use temporalio_client::errors::{
    AsyncActivityError, WorkflowGetResultError, WorkflowInteractionError, WorkflowQueryError,
    WorkflowUpdateError,
};
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{
    ActivityIdentifier, AsyncActivityHandle, Client, NamespacedClient, QueryRejectCondition,
    RetryOptions, RpcOptions, WorkflowExecuteUpdateOptions, WorkflowExecutionInfo,
    WorkflowExecutionStatus, WorkflowHandle, WorkflowQueryOptions,
};
use temporalio_common::error::IncomingError;
use temporalio_common::{HasWorkflowDefinition, UpdateDefinition};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};

use crate::wire::{
    Command, Cursor, Delivery, Ending, Post, Reading, Receipt, Refusal, Reply, SessionId,
};
use crate::workflow::RunWorkflow;

/// Long enough for the server to give up on a worker that has died, and for another to replay.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

const HANDOVER_PAUSE: Duration = Duration::from_millis(200);

/// A workflow takes ten updates and one query at a time, from all callers. Passing either limit
/// makes the server drop the others too, so each worker keeps well under them.
const MAX_UPDATES: usize = 3;
const MAX_QUERIES: usize = 1;

#[derive(Clone)]
pub(crate) struct WorkflowClient {
    client: Client,
    workflow: String,
    /// `None` is whichever workflow has the run now.
    closed: Option<String>,
    /// Shared by its clones.
    updates: Arc<Semaphore>,
    queries: Arc<Semaphore>,
}

#[derive(Debug)]
pub(crate) enum Miss {
    /// No open workflow or activity has the id.
    Unknown,
    /// The workflow or the session is over.
    Gone,
    /// It answers, and asks to be called again.
    Busy,
    Silent(String),
    /// Calling again would not help.
    Denied(String),
}

impl From<Status> for Miss {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::NotFound => Self::Unknown,
            Code::ResourceExhausted => Self::Busy,
            Code::Unauthenticated | Code::PermissionDenied => {
                Self::Denied(status.message().to_owned())
            }
            _ => Self::Silent(status.message().to_owned()),
        }
    }
}

impl<T> From<Reply<T>> for Result<T, Miss> {
    fn from(reply: Reply<T>) -> Self {
        match reply {
            Reply::Here(value) => Ok(value),
            Reply::Busy => Err(Miss::Busy),
            Reply::Gone => Err(Miss::Gone),
        }
    }
}

impl From<WorkflowQueryError> for Miss {
    fn from(error: WorkflowQueryError) -> Self {
        use WorkflowExecutionStatus::ContinuedAsNew;
        match error {
            WorkflowQueryError::NotFound(status) | WorkflowQueryError::Rpc(status) => status.into(),
            WorkflowQueryError::Rejected { status: Some(ContinuedAsNew) } => Self::Busy,
            WorkflowQueryError::Rejected { .. } => Self::Gone,
            other => Self::Denied(other.to_string()),
        }
    }
}

impl From<WorkflowUpdateError> for Miss {
    fn from(error: WorkflowUpdateError) -> Self {
        match error {
            WorkflowUpdateError::NotFound(status) | WorkflowUpdateError::Rpc(status) => {
                status.into()
            }
            WorkflowUpdateError::PayloadConversion(error) => Self::Denied(error.to_string()),
            other => Self::Silent(other.to_string()),
        }
    }
}

impl From<AsyncActivityError> for Miss {
    fn from(error: AsyncActivityError) -> Self {
        match error {
            AsyncActivityError::NotFound(status) | AsyncActivityError::Rpc(status) => status.into(),
            other => Self::Denied(other.to_string()),
        }
    }
}

impl WorkflowClient {
    pub(crate) fn new(client: &Client, workflow: String) -> Self {
        let [updates, queries] = [MAX_UPDATES, MAX_QUERIES].map(Semaphore::new).map(Arc::new);
        Self { client: client.clone(), workflow, closed: None, updates, queries }
    }

    /// The client of a workflow that has been continued, by Temporal's id of its run.
    pub(crate) fn to_closed(&self, run: String) -> Self {
        Self { closed: Some(run), ..self.clone() }
    }

    fn handle(&self) -> WorkflowHandle<Client, RunWorkflow> {
        let info = WorkflowExecutionInfo::builder()
            .namespace(self.client.namespace())
            .workflow_id(self.workflow.clone())
            .maybe_run_id(self.closed.clone());
        WorkflowHandle::new(self.client.clone(), info.build())
    }

    pub(crate) async fn read(&self, cursor: Cursor) -> Result<Reading, Miss> {
        let _turn = self.queries.acquire().await;
        let unless = self.closed.is_none().then_some(QueryRejectCondition::NotCompletedCleanly);
        self.handle().query(RunWorkflow::read, cursor, query(unless)).await?.into()
    }

    pub(crate) async fn peek(&self, receipt: &Receipt) -> Result<bool, Miss> {
        let _turn = self.queries.acquire().await;
        let options = query(Some(QueryRejectCondition::NotOpen));
        self.handle().query(RunWorkflow::peek, receipt.clone(), options).await?.into()
    }

    pub(crate) async fn post(&self, post: &Post) -> Result<Delivery, Miss> {
        self.update(|| RunWorkflow::post, post, &fastrand::u128(..).to_string()).await
    }

    /// Temporal takes only one of the commands that have the same `key`.
    pub(crate) async fn command(
        &self,
        command: &Command,
        key: &str,
    ) -> Result<Result<(), String>, Miss> {
        self.update(|| RunWorkflow::command, command, key).await
    }

    async fn update<U, T: 'static>(
        &self,
        update: fn() -> U,
        input: &U::Input,
        key: &str,
    ) -> Result<T, Miss>
    where
        U: UpdateDefinition<
                Workflow = <RunWorkflow as HasWorkflowDefinition>::Run,
                Output = Reply<T>,
            >,
        U::Input: Clone + Send,
    {
        use WorkflowExecutionStatus::{ContinuedAsNew, Running};
        let (_turn, handle, mut round) = (self.updates.acquire().await, self.handle(), 0);
        loop {
            let options =
                WorkflowExecuteUpdateOptions::builder().update_id(format!("{key}-{round}"));
            let sent =
                handle.execute_update(update(), input.clone(), options.rpc_options(once()).build());
            match sent.await.map_err(Miss::from) {
                Ok(Reply::Busy) => round += 1,
                // An update may find no open workflow just as one continues.
                Err(Miss::Unknown)
                    if matches!(self.status().await?, Some(Running | ContinuedAsNew)) => {}
                sent => return sent?.into(),
            }
            // A workflow takes only so many updates, and any number of queries.
            sleep(HANDOVER_PAUSE).await;
            while self.is_handing_over().await {
                sleep(HANDOVER_PAUSE).await;
            }
        }
    }

    async fn is_handing_over(&self) -> bool {
        let _turn = self.queries.acquire().await;
        let summary = self.handle().query(RunWorkflow::summary, (), query(None)).await;
        matches!(summary.map_err(Miss::from), Ok(Reply::Busy) | Err(Miss::Busy))
    }

    /// `None` if no workflow has the id.
    pub(crate) async fn status(&self) -> Result<Option<WorkflowExecutionStatus>, Miss> {
        match self.handle().describe(Default::default()).await {
            Ok(found) => Ok(Some(found.status())),
            Err(WorkflowInteractionError::NotFound(_)) => Ok(None),
            Err(WorkflowInteractionError::Rpc(status)) => Err(status.into()),
            Err(other) => Err(Miss::Denied(other.to_string())),
        }
    }

    /// Why a workflow that is [gone](Miss::Gone) gave up its run, if it said.
    pub(crate) async fn refusal(&self) -> Option<Error> {
        let Err(WorkflowGetResultError::Failed(failure)) =
            self.handle().get_result(Default::default()).await
        else {
            return None;
        };
        let IncomingError::Application(failure) = *failure else { return None };
        Some(failure.details::<Refusal>().ok()??.into())
    }

    /// By its id and not its token, so that a session can go on under the workflow's successor.
    fn activity(&self, session: &SessionId) -> AsyncActivityHandle<Client> {
        let id = ActivityIdentifier::by_id_workflow(&self.workflow, "", &session.name);
        self.client.get_async_activity_handle(id)
    }

    pub(crate) async fn heartbeat(&self, session: &SessionId) -> Result<(), Miss> {
        let response = self.activity(session).heartbeat(None::<()>, once()).await?;
        if response.cancel_requested { Err(Miss::Gone) } else { Ok(()) }
    }

    pub(crate) async fn complete(&self, session: &SessionId, ending: Ending) -> Result<(), Miss> {
        Ok(self.activity(session).complete(Some(ending), once()).await?)
    }
}

/// Calls until there is an answer, or until there has been none for `patience`.
pub(crate) async fn persist<T, Fut: Future<Output = Result<T, Miss>>>(
    patience: Duration,
    call: impl Fn() -> Fut,
) -> Result<T, Miss> {
    let (deadline, mut pause) = (Instant::now() + patience, Duration::from_millis(25));
    let mut last = Miss::Silent("no reply".to_owned());
    let insist = async {
        loop {
            match call().await {
                Err(miss @ (Miss::Busy | Miss::Silent(_))) => last = miss,
                result => return result,
            }
            sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    };
    timeout_at(deadline, insist).await.unwrap_or(Err(last))
}

/// The SDK's own retries would hide for how long the server has been silent.
pub(crate) fn once() -> RpcOptions {
    RpcOptions::builder().timeout(CALL_TIMEOUT).retry_options(RetryOptions::no_retries()).build()
}

fn query(unless: Option<QueryRejectCondition>) -> WorkflowQueryOptions {
    WorkflowQueryOptions::builder().maybe_reject_condition(unless).rpc_options(once()).build()
}
