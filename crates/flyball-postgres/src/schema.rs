//! The tables, and bringing them up to date.

use std::sync::Arc;

use flyball_engine::{Error, ErrorKind, Result};

use crate::connection::{Connection, Server};
use crate::error::Failure;

/// Entry `n` takes a schema from format `n` to format `n + 1`. None may ever change.
const MIGRATIONS: &[&str] = &[r#"
    CREATE TABLE format (version integer NOT NULL);
    INSERT INTO format VALUES (0);
    CREATE SEQUENCE numbers;
    CREATE TABLE sessions (
        id bigint PRIMARY KEY,
        expires timestamptz NOT NULL,
        last_group bigint NOT NULL,
        group_before bigint NOT NULL
    );
    CREATE TABLE runs (
        number bigint PRIMARY KEY,
        id text COLLATE "C" NOT NULL UNIQUE,
        epoch bigint NOT NULL,
        session bigint,
        summary text NOT NULL,
        entries bigint NOT NULL,
        signals bigint NOT NULL,
        due bigint,
        pool text COLLATE "C",
        need bigint
    ) WITH (fillfactor = 80);
    CREATE INDEX runs_by_due ON runs (due, number) WHERE due IS NOT NULL;
    CREATE INDEX runs_by_pool ON runs (pool, need, number) WHERE pool IS NOT NULL;
    CREATE TABLE entries (run bigint, position bigint, entry text NOT NULL, PRIMARY KEY (run, position));
    CREATE TABLE signals (run bigint, position bigint, signal text NOT NULL, PRIMARY KEY (run, position));
    CREATE TABLE snapshots (run bigint PRIMARY KEY, entries bigint NOT NULL, snapshot text NOT NULL);

    CREATE TABLE pools (name text COLLATE "C" PRIMARY KEY, balance text NOT NULL);
    ALTER TABLE pools ALTER balance SET STORAGE EXTERNAL;
    CREATE TABLE spenders (
        key text COLLATE "C" PRIMARY KEY,
        id text NOT NULL,
        labels jsonb NOT NULL,
        pools jsonb NOT NULL,
        epoch bigint NOT NULL,
        serial bigint NOT NULL,
        booked bigint NOT NULL
    ) WITH (fillfactor = 80);
    CREATE TABLE spend (
        quarter bigint,
        spender text COLLATE "C",
        payee text COLLATE "C",
        usd bigint NOT NULL,
        tokens bigint NOT NULL,
        unpriced bigint NOT NULL,
        PRIMARY KEY (quarter, spender, payee)
    ) WITH (fillfactor = 80);
"#];

/// What a schema holds.
enum Found {
    Nothing,
    Empty,
    Foreign,
    Format(usize),
}

/// A schema that is up to date is only read, so a user who may not create tables can connect to it.
pub(crate) async fn migrate(server: &Arc<Server>) -> Result<()> {
    let (schema, failed) = (&server.settings.schema, |failure: Failure| server.error(&failure));
    let connection = server.connect().await.map_err(|failure| with_advice(failed(failure)))?;
    let execute = async |sql: &str| {
        connection.client.batch_execute(sql).await.map_err(|it| failed(it.into()))
    };
    // Hosts that start together take turns.
    execute(&format!("BEGIN; SELECT pg_advisory_xact_lock(hashtext('flyball {schema}'))")).await?;
    let refuse = |kind, why: String| {
        Err(Error::new(kind, format!("{}: schema `{schema}` {why}", server.settings.place())))
    };
    let known = MIGRATIONS.len();
    let version = match look(&connection, schema).await.map_err(failed)? {
        Found::Nothing => execute(&format!("CREATE SCHEMA \"{schema}\"")).await.map(|()| 0)?,
        Found::Empty => 0,
        Found::Format(version) if version <= known => version,
        Found::Format(version) => {
            let why =
                format!("has format {version}, and this release reads up to {known}; upgrade");
            return refuse(ErrorKind::NewerFormat, why);
        }
        Found::Foreign => {
            let why = "holds another program's tables; name a new one with `Settings::with_schema`";
            return refuse(ErrorKind::InvalidConfig, why.into());
        }
    };
    for (migration, version) in MIGRATIONS.iter().zip(1..).skip(version) {
        execute(&format!("{migration}; UPDATE format SET version = {version}")).await?;
    }
    execute("COMMIT").await
}

async fn look(connection: &Connection, schema: &str) -> Result<Found, Failure> {
    let tables = "SELECT array(SELECT relname::text FROM pg_class WHERE relnamespace = it.oid)
                  FROM pg_namespace AS it WHERE nspname = $1";
    let Some(row) = connection.client.query_opt(tables, &[&schema]).await? else {
        return Ok(Found::Nothing);
    };
    let tables: Vec<&str> = row.try_get(0)?;
    if !["format", "runs", "spenders"].iter().all(|ours| tables.contains(ours)) {
        return Ok(if tables.is_empty() { Found::Empty } else { Found::Foreign });
    }
    let version: i32 =
        connection.client.query_one("SELECT version FROM format", &[]).await?.try_get(0)?;
    Ok(usize::try_from(version).map_or(Found::Foreign, Found::Format))
}

fn with_advice(error: Error) -> Error {
    let advice = match error.to_string() {
        text if text.contains("certificate") => {
            "use the name that the certificate has, and give its root with `?sslrootcert=FILE`"
        }
        text if text.contains("does not support TLS") => {
            "turn TLS on there, or add `?sslmode=disable` on a network that you trust"
        }
        _ => "check the URL, and that the server runs",
    };
    Error::new(error.kind(), format!("{error}; {advice}"))
}
