//! Reaching the server, and saying what is missing when something does not answer.

use std::fmt;
use std::time::Duration;

use flyball_engine::{Error, ErrorKind, Result};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::request_extensions::RetryConfigForCall;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{
    Client, ClientOptions, Connection, ConnectionOptions, GrpcCompression, RetryOptions,
};
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    DescribeNamespaceRequest, DescribeTaskQueueRequest,
};
use tokio::time::{sleep, timeout};

use crate::Settings;
use crate::client::{Miss, WorkflowClient};
use crate::settings::unusable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A worker that has just been started takes a moment to show.
const LOOKS_FOR_A_WORKER: u32 = 20;

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
}

impl Server {
    pub(crate) async fn connect(settings: Settings) -> Result<Self> {
        if !(1..=200).contains(&settings.queue.len()) {
            return Err(unusable("the name of the queue must have 1 to 200 bytes"));
        }
        let mut options =
            ConnectionOptions::try_from(settings.profile.clone()).map_err(unusable)?;
        // Chunks are compressed already.
        options.grpc_compression = GrpcCompression::None;
        options.identity = identity();
        options.connect_timeout = Some(CONNECT_TIMEOUT);
        let connection = match timeout(CONNECT_TIMEOUT, Connection::connect(options)).await {
            Ok(connected) => connected.map_err(|error| no_server(&settings, root_cause(&error)))?,
            Err(_) => return Err(no_server(&settings, "no reply")),
        };
        let options = ClientOptions::new(settings.namespace()).build();
        let server = Self { client: Client::new(connection, options).map_err(unusable)?, settings };
        server.check_namespace().await.map(|()| server)
    }

    async fn check_namespace(&self) -> Result<()> {
        let namespace = self.settings.namespace().to_owned();
        let request = DescribeNamespaceRequest { namespace, ..Default::default() };
        match self
            .client
            .clone()
            .describe_namespace(request.into_request())
            .await
            .map_err(Miss::from)
        {
            Ok(_) => Ok(()),
            Err(Miss::Unknown) => Err(unusable(format!(
                "the server at {} has no namespace `{}`; create it, or name another",
                self.settings.address(),
                self.settings.namespace()
            ))),
            Err(miss) => Err(self.complaint(miss)),
        }
    }

    pub(crate) fn workflow_id(&self, run: &str) -> String {
        format!("{}/{run}", self.settings.queue)
    }

    pub(crate) fn workflow_client(&self, run: &str) -> WorkflowClient {
        WorkflowClient::new(&self.client, self.workflow_id(run))
    }

    pub(crate) async fn require_worker(&self) -> Result<()> {
        for _ in 0..LOOKS_FOR_A_WORKER {
            if self.has_pollers().await.map_err(|miss| self.complaint(miss))? {
                return Ok(());
            }
            sleep(Duration::from_millis(250)).await;
        }
        Err(self.no_worker("start one, then try again"))
    }

    /// The server goes on listing a worker for some minutes after it has died.
    async fn has_pollers(&self) -> Result<bool, Miss> {
        let request = DescribeTaskQueueRequest {
            namespace: self.settings.namespace().to_owned(),
            task_queue: Some(TaskQueue { name: self.settings.queue.clone(), ..Default::default() }),
            task_queue_type: TaskQueueType::Workflow.into(),
            ..Default::default()
        };
        let mut request = request.into_request();
        request.set_timeout(CONNECT_TIMEOUT);
        request.extensions_mut().insert(RetryConfigForCall(RetryOptions::no_retries()));
        Ok(!self.client.clone().describe_task_queue(request).await?.into_inner().pollers.is_empty())
    }

    /// Why a run's workflow did not answer.
    pub(crate) async fn explain(&self, run: &str, miss: Miss) -> Error {
        let place = self.place();
        match miss {
            Miss::Unknown => {
                Error::new(ErrorKind::UnknownRun, format!("there is no run `{run}` on {place}"))
            }
            Miss::Gone => self.workflow_client(run).refusal().await.unwrap_or_else(|| {
                let why = format!(
                    "the workflow of run `{run}` on {place} was terminated; use another id"
                );
                Error::new(ErrorKind::UnknownRun, why)
            }),
            Miss::Silent(why) => {
                let cause = match self.has_pollers().await {
                    Ok(false) => self.no_worker("start one"),
                    Ok(true) => self.no_worker(&format!(
                        "start one, or if one is up, look in Temporal at workflow `{}` ({why})",
                        self.workflow_id(run)
                    )),
                    Err(miss) => self.complaint(miss),
                };
                Error::new(
                    cause.kind(),
                    format!("{cause}. Run `{run}` is kept, and can be resumed"),
                )
            }
            miss => self.complaint(miss),
        }
    }

    /// Why the server itself did not answer.
    pub(crate) fn complaint(&self, miss: Miss) -> Error {
        let address = self.settings.address();
        match miss {
            Miss::Denied(why) => unusable(format!("the server at {address} refuses: {why}")),
            Miss::Silent(why) => no_server(&self.settings, why),
            Miss::Busy | Miss::Gone | Miss::Unknown => Error::new(
                ErrorKind::Unreachable,
                format!("the Temporal server at {address} is too busy to answer; try again"),
            ),
        }
    }

    fn no_worker(&self, advice: &str) -> Error {
        Error::new(
            ErrorKind::Unreachable,
            format!("no worker answers on {}; {advice}", self.place()),
        )
    }

    pub(crate) fn place(&self) -> String {
        let settings = &self.settings;
        let (queue, namespace, address) =
            (&settings.queue, settings.namespace(), settings.address());
        format!("queue `{queue}` (namespace `{namespace}` at {address})")
    }
}

/// This process, as Temporal's tools show it.
pub(crate) fn identity() -> String {
    format!("{}@{}", std::process::id(), gethostname::gethostname().display())
}

fn no_server(settings: &Settings, why: impl fmt::Display) -> Error {
    let message = format!(
        "no Temporal server answers at {} ({why}); start it, or check the address, TLS and key",
        settings.address()
    );
    Error::new(ErrorKind::Unreachable, message)
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
