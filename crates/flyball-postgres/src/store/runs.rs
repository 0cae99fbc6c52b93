use std::collections::BTreeMap;
use std::pin::Pin;

use async_trait::async_trait;
use flyball_engine::contracts::Usd;
use flyball_engine::store::{DueQuery, Lease, Schedule, Store, errors};
use flyball_engine::{Error, ErrorKind, Result};
use tokio_postgres::Row;

use super::{PostgresStore, get, pairs};
use crate::connection::{Line, Query};
use crate::runs::Action;

const ENTRIES: &str = "
    SELECT array(SELECT entry FROM entries WHERE run = number ORDER BY position) FROM runs WHERE id = $1";
const LATEST: &str = "
    SELECT snapshot, array(
        SELECT entry FROM entries
        WHERE entries.run = number AND position >= coalesce(snapshots.entries, 0) ORDER BY position)
    FROM runs LEFT JOIN snapshots ON run = number WHERE id = $1";
const SIGNALS: &str = "
    SELECT array(SELECT signal FROM signals WHERE run = number AND position >= $2 ORDER BY position)
    FROM runs WHERE id = $1";
const IS_LEASED: &str = "
    SELECT EXISTS (SELECT FROM sessions WHERE sessions.id = session AND expires > clock_timestamp())
    FROM runs WHERE id = $1";
const DUE: &str = "
    WITH free AS NOT MATERIALIZED (
        SELECT * FROM runs WHERE session IS NULL
            OR session <> ALL (array(SELECT id FROM sessions WHERE expires > statement_timestamp())))
    (SELECT id, summary FROM free WHERE due <= $1 ORDER BY due, number LIMIT $5)
    UNION ALL
    (SELECT id, summary FROM unnest($2::text[], $3::bigint[]) AS pools (name, room), LATERAL (
        SELECT id, summary FROM free WHERE pool = name AND need <= room ORDER BY need, number LIMIT $5) AS it)
    UNION ALL
    (SELECT id, summary FROM free WHERE due = $4 ORDER BY number LIMIT $5)
    LIMIT $5";
/// It steps from one pool to the next in the index, so the number of runs that wait does not matter.
const AWAITED_POOLS: &str = "
    WITH RECURSIVE awaited (name) AS (
        SELECT min(pool) FROM runs WHERE pool IS NOT NULL
        UNION ALL
        SELECT (SELECT min(pool) FROM runs WHERE pool > name) FROM awaited WHERE name IS NOT NULL)
    SELECT name, (SELECT min(need) FROM runs WHERE pool = name) FROM awaited WHERE name IS NOT NULL";

impl PostgresStore {
    async fn write(&self, run: &str, action: Action) -> Result<Option<Lease>> {
        self.0.runs.write(storable(run)?, action).await
    }

    async fn lease(&self, run: &str, action: Action) -> Result<Lease> {
        let lease = self.write(run, action).await?;
        lease.ok_or_else(|| Error::new(ErrorKind::Storage, "the store is closing"))
    }
}

/// Postgres cannot take a NUL, so no run has one, and a write that had would fail its whole group.
fn storable(run: &str) -> Result<&str> {
    if run.contains('\0') { Err(errors::unknown(run)) } else { Ok(run) }
}

async fn row_of(run: &str, line: &Line, query: Query<'_>) -> Result<Row> {
    storable(run)?;
    line.query(query).await?.pop().ok_or_else(|| errors::unknown(run))
}

#[async_trait]
impl Store for PostgresStore {
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
        self.lease(run, Action::Create { entry, summary }).await
    }

    async fn claim(&self, run: &str) -> Result<Lease> {
        self.lease(run, Action::Claim).await
    }

    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        self.write(run, Action::Append { epoch, entry, summary }).await.map(drop)
    }

    async fn entries(&self, run: &str) -> Result<Vec<String>> {
        get(&row_of(run, &self.0.bulk_reader, (ENTRIES, &[&run])).await?, 0)
    }

    async fn keep_snapshot(&self, run: &str, epoch: u64, snapshot: String) -> Result<()> {
        self.write(run, Action::Snapshot(epoch, snapshot)).await.map(drop)
    }

    async fn latest(&self, run: &str) -> Result<(Option<String>, Vec<String>)> {
        let row = row_of(run, &self.0.reader, (LATEST, &[&run])).await?;
        Ok((get(&row, 0)?, get(&row, 1)?))
    }

    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
        self.write(run, Action::Post(position, signal)).await.map(drop)
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
        get(&row_of(run, &self.0.reader, (SIGNALS, &[&run, &(skip as i64)])).await?, 0)
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        get(&row_of(run, &self.0.reader, (IS_LEASED, &[&run])).await?, 0)
    }

    async fn list(&self) -> Result<Vec<(String, String)>> {
        pairs(
            &self
                .0
                .bulk_reader
                .query(("SELECT id, summary FROM runs ORDER BY number", &[]))
                .await?,
        )
    }

    async fn delete(&self, run: &str, epoch: u64) -> Result<()> {
        self.write(run, Action::Delete(epoch)).await.map(drop)
    }

    async fn release(&self, run: &str, lease: Lease) {
        // If this fails, the lease runs out by itself.
        drop(self.write(run, Action::Release(lease.epoch())).await);
    }

    fn watch(&self, run: &str) -> Option<Pin<Box<dyn Future<Output = ()> + Send>>> {
        Some(Box::pin(self.0.server.watch(run)))
    }

    async fn due(&self, due: &DueQuery) -> Result<Vec<(String, String)>> {
        let pools = due.pools.iter().map(|(name, room)| (name, room.as_nanos().cast_signed()));
        let (names, rooms): (Vec<_>, Vec<_>) = pools.unzip();
        let [now, queued] = [due.now, Schedule::QUEUED].map(|time| time.as_millis().cast_signed());
        let limit = i64::try_from(due.limit).unwrap_or(i64::MAX);
        pairs(&self.0.reader.query((DUE, &[&now, &names, &rooms, &queued, &limit])).await?)
    }

    async fn awaited_pools(&self) -> Result<BTreeMap<String, Usd>> {
        let pair = |row: &Row| Ok((get(row, 0)?, Usd::nanos(get::<i64>(row, 1)?.cast_unsigned())));
        self.0.reader.query((AWAITED_POOLS, &[])).await?.iter().map(pair).collect()
    }
}
