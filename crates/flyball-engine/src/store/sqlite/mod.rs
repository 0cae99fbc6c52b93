//! The SQLite store: its tables and its queries.

mod due;
mod lock;
mod pools;
mod worker;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use flyball_contracts::Usd;
use flyball_support::sqlite::{OpenError, Schema};
use lock::Locks;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use worker::{Failure, Worker};

use super::errors::{busy, conflict, exists, unknown};
use super::{DueQuery, Lease, Schedule, Store};
use crate::{Error, ErrorKind, Result};

/// Entries are kept in the order in which they came, not by run, so that a group commit of many runs
/// fills a few pages at the end of the table and does not rewrite one for each run.
const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"FlyR"),
    adopts_table: None,
    migrations: &[
        "
        CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            epoch INTEGER NOT NULL,
            summary TEXT NOT NULL
        );
        CREATE TABLE entries (key INTEGER PRIMARY KEY, run INTEGER NOT NULL, entry TEXT NOT NULL);
        CREATE INDEX entries_by_run ON entries (run);
        CREATE TABLE signals (
            run INTEGER NOT NULL,
            position INTEGER NOT NULL,
            signal TEXT NOT NULL,
            PRIMARY KEY (run, position)
        );
    ",
        "
        CREATE TABLE snapshots (
            run INTEGER PRIMARY KEY,
            last_entry INTEGER NOT NULL,
            snapshot TEXT NOT NULL
        );
    ",
        flyball_pools::sqlite::TABLES,
        due::COLUMNS,
    ],
};

/// The worker makes its own checkpoints, so SQLite's are only a limit on the log (16 MiB). Journals
/// are written once and seldom read, so a large cache would only hold memory.
const TUNING: &str =
    "PRAGMA wal_autocheckpoint = 4096; PRAGMA cache_size = 128; PRAGMA cache_spill = OFF";

/// A store in one SQLite file, in WAL mode with `synchronous=FULL`. Clones share their connection.
///
/// One thread does all the work, and commits whatever is waiting as a group. Several processes on
/// one machine can use the same file. A lease is a lock on a file in `<path>-locks`, which the
/// system lets go the moment that its process dies.
///
/// It keeps [pools](crate::pools::Pools::new) too, whose periods go by the system's clock.
#[derive(Debug, Clone)]
pub struct SqliteStore {
    worker: Arc<Worker>,
    locks: Arc<Locks>,
}

impl SqliteStore {
    /// Opens the file, or creates it in a folder that exists. This blocks, briefly.
    ///
    /// A file that is damaged, newer or another program's is refused, and left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let db = flyball_support::sqlite::open(path, SCHEMA).map_err(|error| match error {
            OpenError::Sqlite(error) => storage(path, &error),
            OpenError::Foreign => Error::corrupt(format!("{}: {error}", path.display())),
            OpenError::Newer { .. } => {
                Error::new(ErrorKind::NewerFormat, format!("{}: {error}; upgrade", path.display()))
            }
        })?;
        db.execute_batch(TUNING).map_err(|error| storage(path, &error))?;
        // Otherwise SQLite plans a query over a range anew for each value that is bound to it.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)
            .map_err(|error| storage(path, &error))?;
        let locks = Arc::new(Locks::beside(path)?);
        Ok(Self { worker: Arc::new(Worker::start(db, PathBuf::from(path))?), locks })
    }

    /// The value of one of SQLite's pragmas on the connection that the store writes through, such
    /// as `synchronous` or `journal_mode`.
    #[doc(hidden)]
    pub async fn pragma(&self, name: &'static str) -> Result<String> {
        let query = move |db: &Connection| {
            let value = db.pragma_query_value(None, name, |row| row.get(0))?;
            Ok(match value {
                rusqlite::types::Value::Integer(number) => number.to_string(),
                rusqlite::types::Value::Text(text) => text,
                other => format!("{other:?}"),
            })
        };
        self.worker.read(query).await
    }
}

fn storage(path: &Path, error: &rusqlite::Error) -> Error {
    let kind = match (error, error.sqlite_error_code()) {
        (_, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        | (rusqlite::Error::InvalidColumnType(..) | rusqlite::Error::Utf8Error(..), _) => {
            ErrorKind::Corrupt
        }
        _ => ErrorKind::Storage,
    };
    Error::new(kind, format!("{}: {error}", path.display()))
}

/// A run's number and its latest epoch.
fn find(db: &Connection, run: &str) -> Result<(i64, u64), Failure> {
    let mut query = db.prepare_cached("SELECT number, epoch FROM runs WHERE id = ?")?;
    let found: Option<(i64, i64)> = query.query_row([run], |row| row.try_into()).optional()?;
    let (number, epoch) = found.ok_or_else(|| unknown(run))?;
    Ok((number, epoch.cast_unsigned()))
}

/// A run's number, if `epoch` is that of its latest lease.
fn find_leased(db: &Connection, run: &str, epoch: u64) -> Result<i64, Failure> {
    let (number, latest) = find(db, run)?;
    if epoch == latest { Ok(number) } else { Err(busy(run).into()) }
}

fn add_entry(db: &Connection, number: i64, entry: &str) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO entries (run, entry) VALUES (?, ?)")?;
    insert.execute(params![number, entry]).map(drop)
}

fn entries_after(db: &Connection, number: i64, key: i64) -> rusqlite::Result<Vec<String>> {
    let mut query =
        db.prepare_cached("SELECT entry FROM entries WHERE run = ? AND key > ? ORDER BY key")?;
    query.query_map([number, key], |row| text(row, 0))?.collect()
}

/// Text that is not UTF-8 is damage to one run, which the engine finds by its checksums.
fn text(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes().unwrap_or_default()).into_owned())
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
        let (run, locks) = (run.to_owned(), self.locks.clone());
        let create = move |db: &Connection| {
            let mut insert = db.prepare_cached(
                "INSERT INTO runs (id, epoch, summary)
                 SELECT ?1, 1, ?2 WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = ?1)",
            )?;
            if insert.execute([&run, &summary])? == 0 {
                return Err(exists(&run).into());
            }
            let number = db.last_insert_rowid();
            match locks.take(number).and_then(|lock| lock.ok_or_else(|| busy(&run))) {
                Ok(lock) => {
                    add_entry(db, number, &entry)?;
                    due::schedule(db, number, Schedule::of(&summary))?;
                    Ok(Lease::new(1, lock))
                }
                // Undone by hand, so that running out of files fails no other run in the group.
                Err(error) => {
                    db.execute("DELETE FROM runs WHERE number = ?", [number])?;
                    Err(error.into())
                }
            }
        };
        self.worker.write(create).await
    }

    async fn claim(&self, run: &str) -> Result<Lease> {
        let (run, locks) = (run.to_owned(), self.locks.clone());
        let claim = move |db: &Connection| {
            let (number, epoch) = find(db, &run)?;
            let lock = locks.take(number)?.ok_or_else(|| busy(&run))?;
            db.execute("UPDATE runs SET epoch = epoch + 1 WHERE number = ?", [number])?;
            Ok(Lease::new(epoch + 1, lock))
        };
        self.worker.write(claim).await
    }

    async fn append(
        &self,
        run: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        let run = run.to_owned();
        let append = move |db: &Connection| {
            let number = find_leased(db, &run, epoch)?;
            add_entry(db, number, &entry)?;
            if let Some(summary) = summary {
                let mut update =
                    db.prepare_cached("UPDATE runs SET summary = ? WHERE number = ?")?;
                update.execute(params![summary, number])?;
                due::schedule(db, number, Schedule::of(&summary))?;
            }
            Ok(())
        };
        self.worker.write(append).await
    }

    async fn entries(&self, run: &str) -> Result<Vec<String>> {
        let run = run.to_owned();
        self.worker.read(move |db| Ok(entries_after(db, find(db, &run)?.0, 0)?)).await
    }

    async fn keep_snapshot(&self, run: &str, epoch: u64, snapshot: String) -> Result<()> {
        let run = run.to_owned();
        let keep = move |db: &Connection| {
            let mut keep = db.prepare_cached(
                "INSERT OR REPLACE INTO snapshots (run, last_entry, snapshot)
                 VALUES (?1, (SELECT max(key) FROM entries WHERE run = ?1), ?2)",
            )?;
            Ok(keep.execute(params![find_leased(db, &run, epoch)?, snapshot]).map(drop)?)
        };
        self.worker.write(keep).await
    }

    async fn latest(&self, run: &str) -> Result<(Option<String>, Vec<String>)> {
        let run = run.to_owned();
        let latest = move |db: &Connection| {
            let number = find(db, &run)?.0;
            let mut query =
                db.prepare_cached("SELECT snapshot, last_entry FROM snapshots WHERE run = ?")?;
            let found =
                query.query_row([number], |row| Ok((text(row, 0)?, row.get(1)?))).optional()?;
            let (snapshot, last_entry) = found.unzip();
            Ok((snapshot, entries_after(db, number, last_entry.unwrap_or(0))?))
        };
        self.worker.read(latest).await
    }

    async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
        let run = run.to_owned();
        let post = move |db: &Connection| {
            let number = find(db, &run)?.0;
            let added = db.execute(
                "INSERT INTO signals (run, position, signal)
                 SELECT ?1, ?2, ?3 WHERE ?2 = (SELECT count(*) FROM signals WHERE run = ?1)",
                params![number, position as i64, signal],
            )?;
            if added == 0 {
                return Err(conflict(&run).into());
            }
            let summary =
                db.query_row("SELECT summary FROM runs WHERE number = ?", [number], |it| {
                    text(it, 0)
                })?;
            Ok(due::schedule(db, number, Schedule::of(&summary).signalled())?)
        };
        self.worker.write(post).await
    }

    async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
        let run = run.to_owned();
        let signals = move |db: &Connection| {
            let mut query = db.prepare_cached(
                "SELECT signal FROM signals WHERE run = ? AND position >= ? ORDER BY position",
            )?;
            let rows = query.query_map([find(db, &run)?.0, skip as i64], |row| text(row, 0))?;
            Ok(rows.collect::<Result<_, _>>()?)
        };
        self.worker.read(signals).await
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        let (run, locks) = (run.to_owned(), self.locks.clone());
        self.worker.read(move |db| Ok(locks.is_held(find(db, &run)?.0)?)).await
    }

    async fn list(&self) -> Result<Vec<(String, String)>> {
        let list = |db: &Connection| {
            let mut query = db.prepare_cached("SELECT id, summary FROM runs ORDER BY number")?;
            let rows = query.query_map([], |row| Ok((text(row, 0)?, text(row, 1)?)))?;
            Ok(rows.collect::<Result<_, _>>()?)
        };
        self.worker.read(list).await
    }

    async fn delete(&self, run: &str, epoch: u64) -> Result<()> {
        let run = run.to_owned();
        let delete = move |db: &Connection| {
            let number = find_leased(db, &run, epoch)?;
            db.execute("DELETE FROM entries WHERE run = ?", [number])?;
            db.execute("DELETE FROM snapshots WHERE run = ?", [number])?;
            db.execute("DELETE FROM signals WHERE run = ?", [number])?;
            db.execute("DELETE FROM runs WHERE number = ?", [number])?;
            Ok(number)
        };
        self.locks.remove(self.worker.write(delete).await?)
    }

    async fn due(&self, due: &DueQuery) -> Result<Vec<(String, String)>> {
        let (due, locks) = (due.clone(), self.locks.clone());
        self.worker.read(move |db| due::find(db, &locks, &due)).await
    }

    async fn awaited_pools(&self) -> Result<BTreeMap<String, Usd>> {
        self.worker.read(|db| Ok(due::awaited_pools(db)?)).await
    }
}
