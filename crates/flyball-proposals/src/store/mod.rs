//! The SQLite store.

mod import;
mod page;
mod row;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use flyball_contracts::{Playbook, Proposal, ProposalStatus};
use flyball_support::sqlite::{self, OpenError, Schema};
pub use import::Imported;
pub use page::{Page, Query};
use row::{COLUMNS, Stored, entry_in, json_in, to_json};
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};

use crate::{Change, Entry, Error, ErrorKind, Note, Transition, Trial};

type Result<T> = std::result::Result<T, Error>;

const TABLE: &str = "improvement_proposals";

/// The first table is that of the npm package `@auxiora/reasoning`, and is left as that wrote it.
const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"FlyP"),
    adopts_table: Some(TABLE),
    migrations: &["
        CREATE TABLE IF NOT EXISTS improvement_proposals (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            observationsJson TEXT NOT NULL,
            reflectionsJson TEXT NOT NULL,
            hypothesesJson TEXT NOT NULL,
            validationsJson TEXT NOT NULL,
            status TEXT NOT NULL,
            createdAt INTEGER NOT NULL
        );
        CREATE INDEX IF NOT EXISTS idx_proposals_status ON improvement_proposals (status);
        CREATE INDEX proposals_by_time ON improvement_proposals (createdAt, id);
        CREATE INDEX proposals_by_status_and_time ON improvement_proposals (status, createdAt, id);
        CREATE TABLE proposal_changes (proposal INTEGER PRIMARY KEY, change TEXT NOT NULL);
        CREATE TABLE proposal_history (line INTEGER PRIMARY KEY, proposal INTEGER NOT NULL, transition TEXT NOT NULL);
        CREATE INDEX history_by_proposal ON proposal_history (proposal, line);
        CREATE TABLE proposal_trials (
            proposal INTEGER, number INTEGER, trial TEXT NOT NULL, PRIMARY KEY (proposal, number)
        );
        CREATE TABLE proposal_unsettled (proposal INTEGER PRIMARY KEY, transition TEXT NOT NULL);
    "],
};

/// Proposals in a SQLite file, which any number of threads and processes may share.
///
/// Every change is checked and written as one durable act. Its methods block, for up to 30 seconds
/// if another connection holds the lock.
#[derive(Debug)]
pub struct ProposalStore(Mutex<Connection>);

impl ProposalStore {
    /// Opens or creates a store. A file of the npm package `@auxiora/reasoning` is taken as it is,
    /// ids and all, and gets Flyball's tables beside its own.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        connect(path.as_ref(), path.as_ref()).map(|db| Self(Mutex::new(db)))
    }

    /// Stores a proposal as awaiting review, whatever its status says, and returns its id.
    pub fn record(&self, proposal: &Proposal, change: Option<&Change>, note: &Note) -> Result<i64> {
        self.write(|db| row::insert(db, proposal, change, note))
    }

    /// As [`ProposalStore::record`] does, unless a proposal of any status has the same change to the
    /// playbook: then `None`.
    pub fn record_if_new(
        &self,
        proposal: &Proposal,
        change: &Change,
        note: &Note,
    ) -> Result<Option<i64>> {
        self.write(|db| {
            if has_change(db, &change.playbook)? {
                return Ok(None);
            }
            row::insert(db, proposal, Some(change), note).map(Some)
        })
    }

    /// The proposal with this id, if there is one.
    pub fn get(&self, id: i64) -> Result<Option<Entry>> {
        let query = format!("SELECT {COLUMNS} WHERE id = ?");
        let found = self.db().query_row(&query, [id], |row| Ok(entry_in(row)));
        found.optional().stored()?.transpose()
    }

    /// Moves a proposal on in its [life cycle](ProposalStatus::next).
    pub fn set_status(&self, id: i64, to: ProposalStatus, note: &Note) -> Result<()> {
        self.write(|db| make(db, id, &allowed(db, id, to, note)?))
    }

    /// Begins a change of status that goes with an effect elsewhere, such as the writing of a file.
    /// Bring that about, then call [`ProposalStore::settle`].
    ///
    /// Until then the proposal takes no other change. After a crash, [`ProposalStore::unsettled`]
    /// has it: look whether the effect took place, and settle it accordingly.
    pub fn begin(&self, id: i64, to: ProposalStatus, note: &Note) -> Result<()> {
        self.write(|db| {
            let transition = to_json(&allowed(db, id, to, note)?)?;
            db.execute("INSERT INTO proposal_unsettled VALUES (?, ?)", params![id, transition])
                .stored()?;
            Ok(())
        })
    }

    /// The changes that were begun and are not settled, each with its proposal's id.
    pub fn unsettled(&self) -> Result<Vec<(i64, Transition)>> {
        let db = self.db();
        let mut query =
            db.prepare("SELECT proposal, transition FROM proposal_unsettled").stored()?;
        let rows = query.query_map([], |row| Ok((row.get(0)?, json_in(row, 1)))).stored()?;
        rows.map(|row| row.stored().and_then(|(id, transition)| Ok((id, transition?)))).collect()
    }

    /// Makes the change that was begun if its effect took place, or else forgets it. With none
    /// begun, it does nothing.
    pub fn settle(&self, id: i64, took_place: bool) -> Result<()> {
        self.write(|db| {
            let take =
                "DELETE FROM proposal_unsettled WHERE proposal = ? RETURNING proposal, transition";
            let begun = db.query_row(take, [id], |row| Ok(json_in(row, 1))).optional().stored()?;
            begun.filter(|_| took_place).map_or(Ok(()), |transition| make(db, id, &transition?))
        })
    }

    /// Who changed a proposal's status, when and why, oldest first.
    pub fn history(&self, id: i64) -> Result<Vec<Transition>> {
        self.all(
            "SELECT proposal, transition FROM proposal_history WHERE proposal = ? ORDER BY line",
            id,
        )
    }

    /// Stores a trial of a proposal, in place of any with the same number.
    pub fn save_trial(&self, id: i64, trial: &Trial) -> Result<()> {
        self.write(|db| {
            status_of(db, id)?;
            let save = "INSERT OR REPLACE INTO proposal_trials VALUES (?, ?, ?)";
            db.execute(save, params![id, trial.number, to_json(trial)?]).stored().map(drop)
        })
    }

    /// A proposal's trials, oldest first.
    pub fn trials(&self, id: i64) -> Result<Vec<Trial>> {
        self.all(
            "SELECT proposal, trial FROM proposal_trials WHERE proposal = ? ORDER BY number",
            id,
        )
    }

    fn all<T: serde::de::DeserializeOwned>(&self, query: &str, id: i64) -> Result<Vec<T>> {
        let db = self.db();
        let mut query = db.prepare_cached(query).stored()?;
        let rows = query.query_map([id], |row| Ok(json_in(row, 1))).stored()?;
        rows.map(|row| row.stored()?).collect()
    }

    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut db = self.db();
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate).stored()?;
        let result = change(&transaction)?;
        transaction.commit().stored().map(|()| result)
    }

    fn db(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `shown` is the path to name in errors.
fn connect(path: &Path, shown: &Path) -> Result<Connection> {
    sqlite::open(path, SCHEMA).map_err(|error| {
        let kind = match &error {
            OpenError::Newer { .. } => ErrorKind::NewerFormat,
            OpenError::Foreign => ErrorKind::NotAStore,
            OpenError::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => ErrorKind::NotAStore,
                _ => ErrorKind::Storage,
            },
        };
        Error::new(kind, None, format!("cannot open {} for proposals: {error}", shown.display()))
    })
}

fn has_change(db: &Connection, playbook: &Playbook) -> Result<bool> {
    let query = "SELECT 1 FROM proposal_changes WHERE json_valid(change) AND change -> 'playbook' = json(?)";
    db.prepare(query).stored()?.exists([to_json(playbook)?]).stored()
}

fn status_of(db: &Connection, id: i64) -> Result<ProposalStatus> {
    let query = "SELECT id, status FROM improvement_proposals WHERE id = ?";
    let status = db.query_row(query, [id], |row| Ok(row::status_in(row, 1))).optional().stored()?;
    status.unwrap_or_else(|| {
        Err(Error::new(ErrorKind::UnknownId, Some(id), format!("there is no proposal {id}")))
    })
}

fn allowed(db: &Connection, id: i64, to: ProposalStatus, note: &Note) -> Result<Transition> {
    let from = status_of(db, id)?;
    if db
        .prepare("SELECT 1 FROM proposal_unsettled WHERE proposal = ?")
        .stored()?
        .exists([id])
        .stored()?
    {
        let message = format!("proposal {id} is being changed; try again");
        return Err(Error::new(ErrorKind::Unsettled, Some(id), message));
    }
    if !from.next().contains(&to) {
        let next: Vec<_> = from.next().iter().map(ToString::to_string).collect();
        let rule = match next.is_empty() {
            true => "that is final".to_owned(),
            false => format!("it can only become {}", next.join(" or ")),
        };
        let message = format!("proposal {id} cannot become {to}: it is {from}, and {rule}");
        return Err(Error::new(ErrorKind::IllegalChange, Some(id), message));
    }
    Ok(Transition { from: Some(from), to, note: note.clone() })
}

fn make(db: &Connection, id: i64, transition: &Transition) -> Result<()> {
    let update = "UPDATE improvement_proposals SET status = ? WHERE id = ?";
    db.execute(update, params![transition.to.to_string(), id]).stored()?;
    row::add_history(db, id, transition)
}
