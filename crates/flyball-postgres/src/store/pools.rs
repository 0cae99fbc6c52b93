use async_trait::async_trait;
use flyball_contracts::Timestamp;
use flyball_engine::pools::protocol::{Change, Column, Outcome, Sum};
use flyball_engine::pools::{Error, ErrorKind, Group, PoolStore, Result, SpendQuery};
use tokio_postgres::Row;

use super::{PostgresStore, get};
use crate::connection::Query;

/// It takes its turn with the writers of pools, one of which could otherwise save the pool again.
const REMOVE: &str = "
    DELETE FROM pools WHERE name = $1 AND EXISTS (SELECT FROM format FOR UPDATE) RETURNING name";
const ALL: &str = "
    SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint,
           array_agg(name ORDER BY name), array_agg(balance ORDER BY name)
    FROM pools";
const SOME: &str = "
    SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint,
           array_agg(name ORDER BY name), array_agg(balance ORDER BY name)
    FROM pools WHERE name = ANY($1)";
const SUMS: &str = "
    SELECT CASE $1 WHEN 'run' THEN id WHEN 'model' THEN payee WHEN 'pool' THEN pool
                   WHEN 'label' THEN labels ->> $2::text END,
           CASE $1 WHEN 'day' THEN quarter END,
           least(sum(usd), 1e18)::bigint, least(sum(tokens), 1e18)::bigint, max(unpriced)
    FROM spend JOIN spenders ON key = spender
    LEFT JOIN jsonb_array_elements_text(pools) AS pool ON $1 = 'pool'
    WHERE quarter >= $3 AND quarter < $4
      AND ($5::text IS NULL OR pools ? $5) AND ($6::text IS NULL OR labels ->> $6 = $7)
    GROUP BY 1, 2";

#[async_trait]
impl PoolStore for PostgresStore {
    async fn change(&self, change: Change) -> Outcome {
        self.0.pools.write(change).await
    }

    async fn remove_pool(&self, name: &str) -> Result<bool> {
        Ok(!self.0.bulk_reader.query((REMOVE, &[&name])).await.map_err(failed)?.is_empty())
    }

    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> Result<(Timestamp, Vec<(String, String)>)> {
        let rows = match names {
            Some(names) => self.0.reader.query((SOME, &[&names])).await,
            None => self.0.bulk_reader.query((ALL, &[])).await,
        };
        let read = |rows: Vec<Row>| {
            let texts = |column| {
                get::<Option<Vec<String>>>(&rows[0], column).map(Option::unwrap_or_default)
            };
            Ok((time(get(&rows[0], 0)?), texts(1)?.into_iter().zip(texts(2)?).collect()))
        };
        rows.and_then(read).map_err(failed)
    }

    async fn booked(&self, run: &str) -> Result<u64> {
        let rows =
            self.0.reader.query(("SELECT booked FROM spenders WHERE key = $1", &[&run])).await;
        let booked = rows.and_then(|rows| rows.first().map_or(Ok(0), |row| get(row, 0)));
        booked.map(i64::cast_unsigned).map_err(failed)
    }

    async fn sums(&self, query: &SpendQuery) -> Result<Vec<Sum>> {
        let (group, label) = match &query.group {
            Group::Run => ("run", None),
            Group::Model => ("model", None),
            Group::Day(_) => ("day", None),
            Group::Pool => ("pool", None),
            Group::Label(key) => ("label", Some(key)),
            other => {
                return Err(Error::new(ErrorKind::InvalidInput, format!("no sums by {other:?}")));
            }
        };
        let [since, until] = [query.since, query.until].map(|time| time.as_millis().cast_signed());
        let (key, value) = query.label.clone().unzip();
        let sql: Query<'_> = (SUMS, &[&group, &label, &since, &until, &query.pool, &key, &value]);
        let sum = |row: &Row| {
            let quarter = get::<Option<i64>>(row, 1)?.map(|millis| Column::Quarter(time(millis)));
            let key = quarter.unwrap_or(Column::Text(get(row, 0)?));
            Ok(Sum::new(key, [get(row, 2)?, get(row, 3)?, get(row, 4)?]))
        };
        self.0
            .bulk_reader
            .query(sql)
            .await
            .and_then(|rows| rows.iter().map(sum).collect())
            .map_err(failed)
    }
}

fn time(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis.cast_unsigned())
}

fn failed(error: flyball_engine::Error) -> Error {
    Error::new(ErrorKind::Storage, error)
}
