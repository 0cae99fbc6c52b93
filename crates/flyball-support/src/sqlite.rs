//! Opening and migrating a SQLite database.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

/// How long to wait for another connection's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A stored format: the mark of its files, and the SQL that leads to each version in turn.
#[derive(Debug, Clone, Copy)]
pub struct Schema {
    /// SQLite's `application_id`.
    pub application_id: i32,
    /// A file with no mark is taken as version 0 if it has this table, as well as if it is empty.
    pub adopts_table: Option<&'static str>,
    /// Entry `n` takes a file from version `n` to version `n + 1`.
    pub migrations: &'static [&'static str],
}

/// Why a database did not open. The file is as it was.
#[derive(Debug, thiserror::Error)]
#[expect(clippy::exhaustive_enums, reason = "internal")]
pub enum OpenError {
    /// A later release wrote it.
    #[error("it has format {found}, and this release reads up to format {known}")]
    Newer {
        /// The file's version.
        found: u32,
        /// The latest version in the schema.
        known: usize,
    },
    /// It is a database of something else.
    #[error("it is a database of another program")]
    Foreign,
    /// SQLite refused.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// Opens or creates a database in WAL mode with `synchronous=FULL`, at the schema's latest version.
pub fn open(path: &Path, schema: Schema) -> Result<Connection, OpenError> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    let is_current = pending_migrations(&db, schema)?.is_empty();
    enter_wal_mode(&db)?;
    db.pragma_update(None, "synchronous", "FULL")?;
    // On macOS a plain sync leaves the data in the drive's cache. Elsewhere this has no effect.
    db.pragma_update(None, "fullfsync", true)?;
    if !is_current {
        let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Asked again under the lock, as another process may have migrated meanwhile.
        for migration in pending_migrations(&change, schema)? {
            change.execute_batch(migration)?;
        }
        change.pragma_update(None, "application_id", schema.application_id)?;
        change.pragma_update(None, "user_version", schema.migrations.len() as u32)?;
        change.commit()?;
    }
    Ok(db)
}

fn pending_migrations(db: &Connection, schema: Schema) -> Result<&[&str], OpenError> {
    let (mark, version, objects): (i32, i64, u32) = db.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let is_adopted = || schema.adopts_table.map_or(Ok(false), |table| db.table_exists(None, table));
    if mark != schema.application_id && (mark != 0 || (objects > 0 && !is_adopted()?)) {
        return Err(OpenError::Foreign);
    }
    let (found, known) = (version as u32, schema.migrations.len());
    schema.migrations.get(found as usize..).ok_or(OpenError::Newer { found, known })
}

/// SQLite does not apply its busy timeout to this change, so two first openers can collide.
fn enter_wal_mode(db: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIGRATIONS: &[&str] =
        &["CREATE TABLE t (a); INSERT INTO t VALUES (7)", "ALTER TABLE t ADD b"];
    const OLD: Schema =
        Schema { application_id: 5, adopts_table: None, migrations: MIGRATIONS.split_at(1).0 };
    const NEW: Schema = Schema { application_id: 5, adopts_table: None, migrations: MIGRATIONS };

    #[test]
    fn an_old_file_is_migrated_and_a_newer_or_foreign_one_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        drop(open(&path, OLD).unwrap());
        let row: (u32, Option<u32>) = open(&path, NEW)
            .unwrap()
            .query_row("SELECT a, b FROM t", [], |row| row.try_into())
            .unwrap();
        assert_eq!(row, (7, None));
        let db = open(&path, NEW).unwrap();
        assert_eq!(db.pragma_query_value(None, "fullfsync", |row| row.get(0)), Ok(true));
        drop(db);

        let before = std::fs::read(&path).unwrap();
        assert!(matches!(open(&path, OLD), Err(OpenError::Newer { found: 2, known: 1 })));
        assert!(matches!(
            open(&path, Schema { application_id: 6, ..NEW }),
            Err(OpenError::Foreign)
        ));
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }

    #[test]
    fn many_first_openers_migrate_once() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| {
                    let db = open(&path, NEW).unwrap();
                    assert_eq!(db.query_row("SELECT count(*) FROM t", [], |row| row.get(0)), Ok(1));
                });
            }
        });
    }
}
