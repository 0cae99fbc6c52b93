//! The SQLite store: messages, state, the reasons for silences, and the user's notes.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flyball_contracts::Timestamp;
use flyball_support::lock::FileLock;
use flyball_support::sqlite::{self, Schema};
use rusqlite::{Connection, Params, TransactionBehavior, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::state::{OWN_KIND, State};
use crate::text::is_bounded;
use crate::{Code, Error, History, Message, MessageStatus, Result, Source};

const MAX_SILENCES: u32 = 1000;
const MAX_NOTE_CHARS: usize = 1500;
/// How far back to look for messages that fit in a history.
const RECENT_MESSAGES: u32 = 200;

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"FlyC"),
    adopts_table: None,
    migrations: &["
        CREATE TABLE state (revision INTEGER NOT NULL, json TEXT NOT NULL);
        INSERT INTO state VALUES (0, '{}');
        CREATE TABLE messages (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, status TEXT NOT NULL, json TEXT NOT NULL);
        CREATE UNIQUE INDEX one_pending ON messages (status) WHERE status = 'pending';
        CREATE TABLE told (kind TEXT, id TEXT, version TEXT, PRIMARY KEY (kind, id, version)) WITHOUT ROWID;
        CREATE TABLE silences (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
        CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL);
    "],
};

/// A co-worker's messages and memory, in a SQLite file that several processes may share.
#[derive(Debug)]
pub struct Inbox {
    db: Mutex<Connection>,
    lock: PathBuf,
}

/// Why the co-worker said nothing, from some moment until the next such entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Silence {
    /// When.
    pub at: Timestamp,
    /// Why.
    pub code: Code,
    /// The meaning of `code`, in words.
    pub reason: String,
}

/// Something that the user wants a reviewer to bear in mind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// Its id, which is never used again.
    pub id: i64,
    /// What it says.
    pub text: String,
}

fn storage(error: impl std::fmt::Display) -> Error {
    Error::new(Code::Storage, format!("the inbox: {error}"))
}

impl Inbox {
    /// Opens or creates an inbox. A lock file is kept beside it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let at = |error: &dyn std::fmt::Display| {
            storage(format!("{}: {error}", path.as_ref().display()))
        };
        let db = sqlite::open(path.as_ref(), SCHEMA).map_err(|error| at(&error))?;
        let mut lock = path.as_ref().canonicalize().map_err(|error| at(&error))?.into_os_string();
        lock.push("-lock");
        Ok(Self { db: Mutex::new(db), lock: lock.into() })
    }

    /// Every message, newest first.
    pub fn messages(&self) -> Result<Vec<Message>> {
        self.select("SELECT json FROM messages ORDER BY number DESC", [])
    }

    /// Marks a pending or delivered message as dismissed, so that its sources are not raised again.
    /// Any other stays as it is. Fails if there is no such message.
    pub fn dismiss(&self, id: &str) -> Result<Message> {
        self.update(|_, changed| {
            let Some(mut message) = self.message(id)? else {
                return Code::UnknownId.because(format!("there is no message {id:?}"));
            };
            if matches!(message.status, MessageStatus::Pending | MessageStatus::Delivered) {
                message.status = MessageStatus::Dismissed;
                changed.push(message.clone());
            }
            Ok(message)
        })
    }

    /// The latest reasons for silence, newest first. The last 1,000 are kept.
    pub fn silences(&self, limit: u32) -> Result<Vec<Silence>> {
        self.select("SELECT json FROM silences ORDER BY number DESC LIMIT ?", [limit])
    }

    /// Keeps a note of the user's, and returns its id. Fails if it is blank or over 1,500 characters.
    pub fn add_note(&self, text: &str) -> Result<i64> {
        if !is_bounded(text, MAX_NOTE_CHARS) {
            return Code::SourceInvalid.because("a note needs 1 to 1,500 characters");
        }
        self.db()
            .query_row("INSERT INTO notes (text) VALUES (?) RETURNING id", [text], |row| row.get(0))
            .map_err(storage)
    }

    /// The notes, oldest first.
    pub fn notes(&self) -> Result<Vec<Note>> {
        self.select("SELECT json_object('id', id, 'text', text) FROM notes ORDER BY id", [])
    }

    /// Fails if there is no such note.
    pub fn remove_note(&self, id: i64) -> Result<()> {
        match self.db().execute("DELETE FROM notes WHERE id = ?", [id]).map_err(storage)? {
            0 => Code::UnknownId.because(format!("there is no note {id}")),
            _ => Ok(()),
        }
    }

    pub(super) fn message(&self, id: &str) -> Result<Option<Message>> {
        Ok(self.select("SELECT json FROM messages WHERE id = ?", [id])?.pop())
    }

    pub(super) fn pending(&self) -> Result<Option<Message>> {
        Ok(self.select("SELECT json FROM messages WHERE status = 'pending'", [])?.pop())
    }

    /// The recent messages, without those about the co-worker's own failures, which would make
    /// saved progress look stale.
    pub(super) fn history(&self) -> Result<History> {
        let reviewed = format!("FROM messages WHERE json ->> '$.sources[0].kind' <> '{OWN_KIND}'");
        let told = format!(
            "SELECT json {reviewed} AND status IN ('delivered', 'dismissed') ORDER BY number DESC LIMIT ?"
        );
        let stored = self.select(&format!("SELECT json(count(*)) {reviewed}"), [])?.pop();
        Ok(History::new(self.select(&told, [RECENT_MESSAGES])?, stored.unwrap_or(0)))
    }

    /// Whether a message that was delivered or dismissed cited this, however long ago.
    pub(super) fn has_told(&self, source: &Source) -> Result<bool> {
        let query = "SELECT 'true' FROM told WHERE kind = ? AND id = ? AND version = ?";
        Ok(!self.select::<bool>(query, [source.kind(), source.id(), source.version()])?.is_empty())
    }

    /// Only a change of reason is written, so a quiet co-worker writes nothing.
    pub(super) fn note_silence(&self, silence: &Silence) -> Result<()> {
        if self
            .silences(1)?
            .first()
            .is_some_and(|last| (last.code, &last.reason) == (silence.code, &silence.reason))
        {
            return Ok(());
        }
        let db = self.db();
        db.execute("INSERT INTO silences (json) VALUES (?)", [json!(silence).to_string()])
            .map_err(storage)?;
        let forget = "DELETE FROM silences WHERE number <= (SELECT max(number) FROM silences) - ?";
        db.execute(forget, [MAX_SILENCES]).map(drop).map_err(storage)
    }

    /// The revision, and the state.
    pub(super) fn read(&self) -> Result<(i64, State)> {
        let rows = self.select("SELECT json_array(revision, json(json)) FROM state", [])?.pop();
        rows.ok_or_else(|| storage("its state is missing"))
    }

    /// Makes one change, to the state and to any messages that `change` adds to its list. If someone
    /// else gets in between, it is worked out again.
    pub(super) fn update<T>(
        &self,
        mut change: impl FnMut(&mut State, &mut Vec<Message>) -> Result<T>,
    ) -> Result<T> {
        for _ in 0..100 {
            let ((revision, mut state), mut messages) = (self.read()?, Vec::new());
            let result = change(&mut state, &mut messages)?;
            if write(&mut self.db(), revision, &state, &messages).map_err(storage)? {
                return Ok(result);
            }
        }
        Code::RevisionConflict.because("the inbox keeps changing; try again")
    }

    /// Takes the right to review and to deliver, or returns `None` if another co-worker has it.
    pub(super) fn take_turn(&self) -> Result<Option<FileLock>> {
        FileLock::open(&self.lock).and_then(FileLock::try_exclusive).map_err(storage)
    }

    fn select<T: DeserializeOwned>(&self, query: &str, values: impl Params) -> Result<Vec<T>> {
        let db = self.db();
        let mut query = db.prepare_cached(query).map_err(storage)?;
        let rows = query.query_map(values, |row| row.get::<_, String>(0)).map_err(storage)?;
        rows.map(|json| serde_json::from_str(&json.map_err(storage)?).map_err(storage)).collect()
    }

    fn db(&self) -> MutexGuard<'_, Connection> {
        self.db.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns false, and writes nothing, if the revision is stale.
fn write(
    db: &mut Connection,
    revision: i64,
    state: &State,
    messages: &[Message],
) -> rusqlite::Result<bool> {
    let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let advance = "UPDATE state SET revision = revision + 1, json = ? WHERE revision = ?";
    if change.execute(advance, params![json!(state).to_string(), revision])? == 0 {
        return Ok(false);
    }
    for message in messages {
        let save = "INSERT INTO messages (id, status, json) VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET status = ?2, json = ?3";
        change.execute(
            save,
            [&message.id, &message.status.to_string(), &json!(message).to_string()],
        )?;
        let is_told = matches!(message.status, MessageStatus::Delivered | MessageStatus::Dismissed);
        for source in message.draft.sources.iter().filter(|_| is_told) {
            change.execute(
                "INSERT OR IGNORE INTO told VALUES (?, ?, ?)",
                [source.kind(), source.id(), source.version()],
            )?;
        }
    }
    change.commit().map(|()| true)
}

#[cfg(test)]
#[test]
fn a_write_from_a_stale_revision_is_worked_out_again() {
    let path = std::env::temp_dir().join(format!("flyball-inbox-{}", std::process::id()));
    std::fs::create_dir_all(&path).unwrap();
    let (inbox, mut rounds) = (Inbox::open(path.join("db")).unwrap(), 0);
    let update = inbox.update(|state, _| {
        rounds += 1;
        state.last_began = Some(Timestamp::from_millis(1));
        let rival = |state: &mut State, _: &mut Vec<_>| {
            Ok(state.next_review_at.replace(Timestamp::from_millis(2)))
        };
        if rounds == 1 { inbox.update(rival).map(drop) } else { Ok(()) }
    });
    let (revision, state) = update.and_then(|()| inbox.read()).unwrap();
    assert!(
        (rounds, revision) == (2, 2)
            && state.last_began.is_some()
            && state.next_review_at.is_some()
    );
    let endless = inbox.update(|_, _| inbox.update(|_, _| Ok(())));
    assert_eq!(endless.unwrap_err().code(), Code::RevisionConflict);
    std::fs::remove_dir_all(path).unwrap();
}
