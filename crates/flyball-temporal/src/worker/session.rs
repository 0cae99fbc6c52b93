//! Running one node on a worker, and passing its messages and orders to and from the workflow.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use flyball_engine::machine::{Message, Workers};
use futures::FutureExt;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::Lifecycle;
use super::cache::RunCache;
use crate::chunk::Chunk;
use crate::client::{Miss, WorkflowClient, persist};
use crate::stream::{Inbox, Outbox};
use crate::wire::{Assignment, Ending, Post, Receipt, SMALL, SessionId};

/// How often a node that waits asks whether it has orders.
const PEEKS: std::ops::Range<Duration> = Duration::from_millis(100)..Duration::from_secs(1);
/// A node that runs this long makes itself known, so that it outlasts its workflow's continuing.
const CLAIM_AFTER: Duration = Duration::from_secs(1);
/// A session is ended by its heartbeat, and not by any one call.
const NO_LIMIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(crate) struct Sessions {
    cache: Arc<RunCache>,
    lifecycle: watch::Receiver<Lifecycle>,
    /// The runtime of whoever asked the worker to serve.
    runtime: Handle,
}

impl Sessions {
    pub(super) fn new(cache: Arc<RunCache>, lifecycle: watch::Receiver<Lifecycle>) -> Self {
        Self { cache, lifecycle, runtime: Handle::current() }
    }

    async fn attend(self: Arc<Self>, workflow: String, assignment: Assignment) {
        let Assignment { session: id, created, heartbeat, orders } = assignment;
        let Some(orders) = orders else { return };
        let run = self.cache.run((workflow, created));
        let (client, id) = (&run.client, &id);
        let work = async {
            match self.cache.workers(&run, NO_LIMIT).await {
                Ok(workers) => {
                    Session::new(client, id, workers, self.lifecycle.clone()).run(orders).await
                }
                Err(Some(refusal)) => client.complete(id, Ending::Refused(refusal)).await,
                Err(None) => Err(Miss::Gone),
            }
        };
        let mut lifecycle = self.lifecycle.clone();
        let ended = tokio::select! {
            ended = work => ended,
            miss = keep_alive(client, id, heartbeat) => Err(miss),
            () = async { while lifecycle.changed().await.is_ok() {} } => Err(Miss::Gone),
        };
        if let Err(why @ (Miss::Silent(_) | Miss::Denied(_))) = ended {
            tracing::warn!(?why, session = id.name, "a node is dropped, and will run again");
        }
    }
}

#[activities]
impl Sessions {
    /// The activity may outlive its workflow, so it is always completed by id, and never from here.
    #[activity(name = "flyball.node")]
    pub(crate) async fn serve(
        self: Arc<Self>,
        cx: ActivityContext,
        assignment: Assignment,
    ) -> Result<Ending, ActivityError> {
        let (runtime, workflow) = (self.runtime.clone(), cx.info().workflow_id.clone());
        // However it ends, the workflow hears of it or misses its heartbeat.
        let _ = runtime.spawn(self.attend(workflow.unwrap_or_default(), assignment)).await;
        Err(ActivityError::WillCompleteAsync)
    }
}

/// Returns once the session is over, or must be taken to be.
async fn keep_alive(client: &WorkflowClient, id: &SessionId, limit: Duration) -> Miss {
    let (every, mut heard) = ((limit / 10).min(Duration::from_secs(3)), Instant::now());
    let receipt = Receipt { session: id.clone(), received: 0 };
    let beat = async || match client.heartbeat(id).await {
        // A new workflow may have yet to make the activity again.
        Err(Miss::Unknown) => client.peek(&receipt).await.map(drop),
        Err(Miss::Busy) => Err(Miss::Silent("the server is overloaded".to_owned())),
        beaten => beaten,
    };
    loop {
        sleep(every).await;
        match timeout_at(heard + limit, beat()).await {
            Ok(Ok(()) | Err(Miss::Busy)) => heard = Instant::now(),
            Ok(Err(Miss::Silent(_))) if heard.elapsed() < limit => {}
            Ok(Err(miss)) => return miss,
            Err(_) => return Miss::Silent("no heartbeat got through".to_owned()),
        }
    }
}

struct Session<'a> {
    client: &'a WorkflowClient,
    id: &'a SessionId,
    /// `None` once the node has ended.
    workers: Option<Workers<'static>>,
    lifecycle: watch::Receiver<Lifecycle>,
    orders: Inbox,
    messages: Outbox,
}

impl<'a> Session<'a> {
    fn new(
        client: &'a WorkflowClient,
        id: &'a SessionId,
        workers: Workers<'static>,
        lifecycle: watch::Receiver<Lifecycle>,
    ) -> Self {
        let (orders, messages) = Default::default();
        Self { client, id, workers: Some(workers), lifecycle, orders, messages }
    }

    async fn run(mut self, orders: Chunk) -> Result<(), Miss> {
        let (client, mut pause) = (self.client, PEEKS.start);
        let mut claim_at = Some(Instant::now() + CLAIM_AFTER);
        let mut must_post = self.obey(orders);
        loop {
            while self.listen().now_or_never().is_some() {}
            let receipt = Receipt { session: self.id.clone(), received: self.orders.received() };
            if must_post || self.messages.len() > 0 {
                let post = Post { receipt, messages: self.messages.next(SMALL) };
                let is_all = self.workers.is_none() && !post.messages.has_more;
                // The activity's result is the cheaper way, and an update is the surer.
                if is_all
                    && client.complete(self.id, Ending::Said(post.messages.clone())).await.is_ok()
                {
                    return Ok(());
                }
                let delivery = self.meanwhile(persist(NO_LIMIT, || client.post(&post))).await?;
                self.messages.acknowledge(delivery.received);
                (must_post, claim_at, pause) = (self.obey(delivery.orders), None, PEEKS.start);
                continue;
            }
            tokio::select! {
                () = self.listen() => continue,
                () = sleep(pause) => pause = (pause * 3 / 2).min(PEEKS.end),
            }
            must_post = match self.workers.as_ref().is_some_and(Workers::is_listening) {
                true => self.meanwhile(persist(NO_LIMIT, || client.peek(&receipt))).await?,
                false => claim_at.is_some_and(|at| at <= Instant::now()),
            };
        }
    }

    /// Says whether more orders are to be fetched.
    fn obey(&mut self, orders: Chunk) -> bool {
        let has_more = orders.has_more;
        match (self.orders.accept_json(orders), &mut self.workers) {
            (Ok(orders), Some(workers)) => orders.into_iter().for_each(|it| workers.obey(it)),
            (Err(error), Some(_)) => {
                self.say(&Message::unavailable(self.id.ticket, error.to_string()))
            }
            (_, None) => {}
        }
        has_more
    }

    /// Runs the node until it has something to say.
    async fn listen(&mut self) {
        let Some(workers) = &mut self.workers else { return std::future::pending().await };
        let leaving =
            self.lifecycle.wait_for(|lifecycle| *lifecycle >= Lifecycle::Leaving).map(drop);
        let message = tokio::select! {
            biased;
            message = workers.next() => message,
            () = leaving => Message::lost(self.id.ticket),
        };
        self.say(&message);
    }

    fn say(&mut self, message: &Message) {
        self.messages.push_json(message).expect("a message is JSON already");
        self.workers.take_if(|_| message.is_last());
    }

    /// Keeps the node's other calls going while one waits for the workflow.
    async fn meanwhile<T>(&mut self, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        loop {
            tokio::select! {
                output = &mut call => return output,
                () = self.listen() => {}
            }
        }
    }
}
