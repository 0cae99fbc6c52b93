//! Connections that are made when first needed, and again when they break.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use event_listener::{Event, EventListener};
use flyball_engine::Result;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, try_join_all};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Settings;
use crate::error::Failure;

pub(crate) const RETRY: Duration = Duration::from_millis(100);

/// A statement and its parameters.
pub(crate) type Query<'a> = (&'static str, &'a [&'a (dyn ToSql + Sync)]);

/// What all of a store's connections share.
pub(crate) struct Server {
    pub(crate) settings: Settings,
    tls: MakeRustlsConnect,
    /// Runs share these by a hash of their ids, so a watcher is now and then woken in vain.
    signalled: Vec<Event>,
    hasher: RandomState,
}

impl Server {
    pub(crate) fn new(settings: Settings) -> Result<Arc<Self>> {
        let signalled = std::iter::repeat_with(Event::new).take(1024).collect();
        Ok(Arc::new(Self { tls: settings.tls()?, settings, signalled, hasher: RandomState::new() }))
    }

    pub(crate) fn watch(&self, run: &str) -> EventListener {
        self.event_of(run).listen()
    }

    fn event_of(&self, run: &str) -> &Event {
        &self.signalled[self.hasher.hash_one(run) as usize % self.signalled.len()]
    }

    pub(crate) async fn connect(self: &Arc<Self>) -> Result<Connection, Failure> {
        let Settings { schema, lease, .. } = &self.settings;
        let connect = async {
            let (client, mut socket) = self.settings.config().connect(self.tls.clone()).await?;
            let server = self.clone();
            let task = tokio::spawn(async move {
                while let Some(Ok(message)) =
                    std::future::poll_fn(|task| socket.poll_message(task)).await
                {
                    if let AsyncMessage::Notification(posted) = message {
                        server.event_of(posted.payload()).notify(usize::MAX);
                    }
                }
            });
            let connection =
                Connection { client, statements: Mutex::default(), task: task.abort_handle() };
            // A host that is suspended in a transaction must not keep its locks from the others.
            // A plan must not depend on how small a table was when a statement was first used.
            let setup = format!(
                "SET search_path = \"{schema}\";
                 SET default_transaction_isolation = 'read committed';
                 SET idle_in_transaction_session_timeout = {};
                 SET enable_seqscan = off;
                 SET jit = off;
                 SELECT set_config('synchronous_commit', 'on', false)
                 WHERE current_setting('synchronous_commit') = 'off'",
                lease.as_millis() / 5
            );
            connection.client.batch_execute(&setup).await?;
            Ok(connection)
        };
        self.in_time(connect).await
    }

    /// Gives up early enough to leave time for another attempt within a lease.
    pub(crate) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        timeout(self.settings.lease / 2, work).await.unwrap_or(Err(Failure::TimedOut))
    }

    pub(crate) fn error(&self, failure: &Failure) -> flyball_engine::Error {
        failure.at(&self.settings.place())
    }
}

pub(crate) struct Connection {
    pub(crate) client: Client,
    statements: Mutex<HashMap<&'static str, Statement>>,
    task: AbortHandle,
}

impl Connection {
    /// Sends these in one round trip, and returns the rows of each.
    pub(crate) async fn pipeline(&self, queries: &[Query<'_>]) -> Result<Vec<Vec<Row>>, Failure> {
        let mut statements = Vec::new();
        for (sql, _) in queries {
            statements.push(self.prepare(sql).await?);
        }
        let sent = statements.iter().zip(queries).map(|(it, query)| self.client.query(it, query.1));
        Ok(try_join_all(sent).await?)
    }

    async fn prepare(&self, sql: &'static str) -> Result<Statement, Failure> {
        let statements = || self.statements.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = statements().get(sql) {
            return Ok(known.clone());
        }
        let statement = self.client.prepare(sql).await?;
        Ok(statements().entry(sql).or_insert(statement).clone())
    }
}

/// Closing the socket is what ends a transaction that was given up.
impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One connection, which many can use at once for statements that need no transaction.
pub(crate) struct Line {
    server: Arc<Server>,
    current: Mutex<Option<Connecting>>,
    listens: bool,
}

/// Whoever waits for it moves it on. With a lock, one future that is no longer polled would hold up all.
type Connecting = Shared<BoxFuture<'static, Result<Arc<Connection>, Failure>>>;

impl Line {
    pub(crate) fn new(server: &Arc<Server>) -> Self {
        Self { server: server.clone(), current: Default::default(), listens: false }
    }

    /// One on which the server says which runs have been posted a signal.
    pub(crate) fn listening(server: &Arc<Server>) -> Self {
        Self { listens: true, ..Self::new(server) }
    }

    pub(crate) async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        let is_broken = |it: &mut Connecting| {
            it.peek().is_some_and(|made| !made.as_ref().is_ok_and(|it| !it.client.is_closed()))
        };
        let connecting = {
            let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
            current.take_if(is_broken);
            current.get_or_insert_with(|| self.connect()).clone()
        };
        connecting.await
    }

    fn connect(&self) -> Connecting {
        let (server, listens) = (self.server.clone(), self.listens);
        let connect = async move {
            let fresh = server.connect().await?;
            if listens {
                fresh
                    .client
                    .batch_execute(&format!("LISTEN \"{}\"", server.settings.schema))
                    .await?;
            }
            Ok(Arc::new(fresh))
        };
        connect.boxed().shared()
    }

    pub(crate) fn hang_up(&self) {
        *self.current.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// Runs a statement that is safe to repeat, for as long as a lease if the server is away.
    pub(crate) async fn query(&self, query: Query<'_>) -> Result<Vec<Row>> {
        let give_up = Instant::now() + self.server.settings.lease;
        loop {
            let attempt = async { self.connection().await?.pipeline(&[query]).await };
            match attempt.await {
                Ok(mut rows) => return Ok(rows.remove(0)),
                Err(failure) if failure.is_transient() && Instant::now() < give_up => {
                    sleep(RETRY).await
                }
                Err(failure) => return Err(self.server.error(&failure)),
            }
        }
    }
}
