//! Writing to pools. One task applies whatever changes are waiting to one book, in one transaction.

use std::sync::Arc;

use flyball_contracts::Timestamp;
use flyball_engine::pools::protocol::{Balance, Book, Change, Cursor, Outcome, Sum};
use flyball_engine::pools::{Error, ErrorKind};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::connection::{Connection, Line, Query, RETRY, Server};
use crate::error::Failure;

const MAX_GROUP: usize = 1024;

/// All writers of pools take turns at this one row. A group names most busy pools anyway, and a pool or
/// a run that is new has no row to lock.
const TAKE_TURN: &str = "SELECT FROM format FOR UPDATE";
const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
const BALANCES: &str = "SELECT name, balance FROM pools WHERE name = ANY($1)";
const CURSORS: &str = "SELECT key, epoch, serial, booked FROM spenders WHERE key = ANY($1)";
const SAVE_POOLS: &str = "
    INSERT INTO pools SELECT * FROM unnest($1::text[], $2::text[])
    ON CONFLICT (name) DO UPDATE SET balance = excluded.balance";
const SAVE_SPENDERS: &str = "
    INSERT INTO spenders
    SELECT key, id, labels::jsonb, pools::jsonb, epoch, serial, booked
    FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::bigint[], $7::bigint[])
        AS it (key, id, labels, pools, epoch, serial, booked)
    ON CONFLICT (key) DO UPDATE
    SET epoch = excluded.epoch, serial = excluded.serial, booked = excluded.booked";
const ADD_SPEND: &str = "
    INSERT INTO spend
    SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[])
    ON CONFLICT (quarter, spender, payee) DO UPDATE
    SET usd = least(spend.usd + excluded.usd, 1e18), tokens = least(spend.tokens + excluded.tokens, 1e18),
        unpriced = greatest(spend.unpriced, excluded.unpriced)";

type Job = (Change, oneshot::Sender<Outcome>);

/// The way to the task, which ends when the last of these is gone.
#[derive(Debug, Clone)]
pub(crate) struct Writer(mpsc::UnboundedSender<Job>);

impl Writer {
    pub(crate) fn start(server: &Arc<Server>) -> Self {
        let (sender, jobs) = mpsc::unbounded_channel();
        tokio::spawn(serve(server.clone(), jobs));
        Self(sender)
    }

    pub(crate) async fn write(&self, change: Change) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        // If the task has stopped, the receiver says so.
        let _ = self.0.send((change, reply));
        outcome.await.map_err(|_| Error::new(ErrorKind::Storage, "the store's task has stopped"))?
    }
}

async fn serve(server: Arc<Server>, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let (line, mut group) = (Line::new(&server), Vec::new());
    while jobs.recv_many(&mut group, MAX_GROUP).await > 0 {
        let (changes, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
        let give_up = Instant::now() + server.settings.lease;
        // Every change is safe to apply twice.
        let outcomes = loop {
            let attempt = async { commit(&*line.connection().await?, &changes).await };
            let failure = match server.in_time(attempt).await {
                Ok(outcomes) => break outcomes,
                Err(failure) => failure,
            };
            line.hang_up();
            if !failure.is_transient() || Instant::now() >= give_up {
                break vec![
                    Err(Error::new(ErrorKind::Storage, server.error(&failure)));
                    changes.len()
                ];
            }
            sleep(RETRY).await;
        };
        // The caller may have lost interest.
        replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| drop(reply.send(outcome)));
    }
}

async fn commit(connection: &Connection, changes: &[Change]) -> Result<Vec<Outcome>, Failure> {
    let names: Vec<_> = changes.iter().flat_map(Change::pools).collect();
    let keys: Vec<_> = changes.iter().filter_map(Change::run).collect();
    let queries: [Query<'_>; 5] =
        [("BEGIN", &[]), (TAKE_TURN, &[]), (NOW, &[]), (BALANCES, &[&names]), (CURSORS, &[&keys])];
    let rows = connection.pipeline(&queries).await?;
    let now = Timestamp::from_millis(rows[2][0].try_get::<_, i64>(0)?.cast_unsigned());

    let (mut book, mut damaged) = (Book::default(), Vec::new());
    for row in &rows[3] {
        let name: String = row.try_get(0)?;
        match Balance::from_json(&name, row.try_get(1)?) {
            Ok(balance) => drop(book.pools.insert(name, balance)),
            Err(error) => damaged.push((name, error)),
        }
    }
    for row in &rows[4] {
        let [epoch, serial, booked] =
            [row.try_get(1)?, row.try_get(2)?, row.try_get(3)?].map(i64::cast_unsigned);
        book.cursors.insert(row.try_get(0)?, Cursor { epoch, serial, booked });
    }
    let apply = |change: &Change| match damaged
        .iter()
        .find(|(name, _)| change.pools().contains(&name.as_str()))
    {
        Some((_, error)) => Err(error.clone()),
        None => book.apply(change, now),
    };
    let outcomes = changes.iter().map(apply).collect();
    save(connection, &book).await.map(|()| outcomes)
}

async fn save(connection: &Connection, book: &Book) -> Result<(), Failure> {
    let pools: (Vec<_>, Vec<_>) =
        book.pools.iter().map(|(name, it)| (name, it.to_json())).collect();
    let runs = book.runs.iter().map(|(key, run)| {
        let Cursor { epoch, serial, booked } = book.cursors[key];
        let [epoch, serial, booked] = [epoch, serial, booked].map(u64::cast_signed);
        (
            key,
            &run.id,
            json!(run.labels).to_string(),
            json!(run.pools).to_string(),
            epoch,
            serial,
            booked,
        )
    });
    let runs: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = runs.collect();
    let lines = book.lines.iter().map(|(line, spend)| {
        let [usd, tokens, unpriced] = Sum::columns(*spend);
        (line.quarter.as_millis().cast_signed(), &line.run, &line.payee, usd, tokens, unpriced)
    });
    let lines: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = lines.collect();
    let queries: [Query<'_>; 4] = [
        (SAVE_POOLS, &[&pools.0, &pools.1]),
        (SAVE_SPENDERS, &[&runs.0, &runs.1, &runs.2, &runs.3, &runs.4, &runs.5, &runs.6]),
        (ADD_SPEND, &[&lines.0, &lines.1, &lines.2, &lines.3, &lines.4, &lines.5]),
        ("COMMIT", &[]),
    ];
    connection.pipeline(&queries).await.map(drop)
}
