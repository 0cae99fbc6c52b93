use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use flyball_contracts::Fingerprint;
use rusqlite::{Connection, params};
use serde_json::json;

use super::row::{COLUMNS, Stored, add_history, entry_in, insert_bare, to_json};
use super::{ProposalStore, Result, TABLE, connect};
use crate::{Entry, Error, ErrorKind, Note, Transition};

/// What came of an import.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Imported {
    /// For each proposal that was added, its id there and its id here.
    pub added: Vec<(i64, i64)>,
    /// How many were here already.
    pub known: usize,
    /// The rows that cannot be read, and were left out.
    pub unreadable: Vec<Error>,
}

impl ProposalStore {
    /// Adds the proposals of another file, Flyball's or that of `@auxiora/reasoning`, each with its
    /// status, history and trials. The file is only read.
    ///
    /// A proposal keeps its id if that is above every id that this store has given out. One that is
    /// here already, with the same content and time, is left as it is here.
    pub fn import(&self, path: impl AsRef<Path>, note: &Note) -> Result<Imported> {
        let scratch = tempfile::tempdir().stored()?;
        let source = Self(Mutex::new(open_copy(path.as_ref(), scratch.path())?));
        let (mut imported, mut entries) = (Imported::default(), Vec::new());
        for_each_entry(&source.db(), |entry| match entry {
            Ok(entry) => entries.push(entry),
            Err(error) => imported.unreadable.push(error),
        })?;

        self.write(|db| {
            // Counted, since two proposals may be the same in all but their ids.
            let mut known = HashMap::<_, usize>::new();
            for_each_entry(db, |entry| {
                entry.iter().for_each(|it| *known.entry(identity(it)).or_default() += 1)
            })?;
            let last_id = last_id(db)?;
            reserve_ids(db, self::last_id(&source.db())?)?;
            for entry in &entries {
                if let Some(count) = known.get_mut(&identity(entry)).filter(|count| **count > 0) {
                    (*count, imported.known) = (*count - 1, imported.known + 1);
                    continue;
                }
                let (history, trials) = match source
                    .history(entry.id)
                    .and_then(|it| Ok((it, source.trials(entry.id)?)))
                {
                    Ok(both) => both,
                    Err(error) => {
                        imported.unreadable.push(error);
                        continue;
                    }
                };
                let id = Some(entry.id).filter(|id| *id > last_id);
                let id = insert_bare(db, id, &entry.proposal, entry.change.as_ref())?;
                let arrival =
                    Transition { from: None, to: entry.proposal.status, note: note.clone() };
                history.iter().chain([&arrival]).try_for_each(|line| add_history(db, id, line))?;
                for trial in trials {
                    let values = params![id, trial.number, to_json(&trial)?];
                    db.execute("INSERT INTO proposal_trials VALUES (?, ?, ?)", values).stored()?;
                }
                imported.added.push((entry.id, id));
            }
            Ok(imported)
        })
    }
}

/// SQLite writes beside a file in WAL mode even to read it, so a copy is opened.
fn open_copy(path: &Path, scratch: &Path) -> Result<Connection> {
    let refuse = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::NotAStore, None, format!("cannot import {}: {why}", path.display()))
    };
    let real = path.canonicalize().map_err(|error| refuse(&error))?;
    if !real.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
        return Err(refuse(&"it is empty, or is not a file"));
    }
    let stamp = || real.metadata().ok().map(|it| (it.len(), it.modified().ok()));
    let before = stamp();
    for suffix in ["", "-wal", "-journal"] {
        let mut from = real.clone().into_os_string();
        from.push(suffix);
        match std::fs::File::open(&from) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            from => {
                // Not `fs::copy`, which would keep a file that is read-only so.
                let mut to =
                    std::fs::File::create(scratch.join(format!("copy{suffix}"))).stored()?;
                from.and_then(|mut from| std::io::copy(&mut from, &mut to))
                    .map_err(|error| refuse(&error))?;
            }
        }
    }
    let db = connect(&scratch.join("copy"), path)?;
    match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(verdict) if verdict == "ok" && stamp() == before => Ok(db),
        _ => Err(refuse(&"it is damaged, or is being written; stop its program and try again")),
    }
}

fn for_each_entry(db: &Connection, mut take: impl FnMut(Result<Entry>)) -> Result<()> {
    let mut query = db.prepare(&format!("SELECT {COLUMNS} ORDER BY id")).stored()?;
    let mut rows = query.query_map([], |row| Ok(entry_in(row))).stored()?;
    rows.try_for_each(|entry| entry.map(&mut take)).stored()
}

fn identity(Entry { proposal: it, change, .. }: &Entry) -> Fingerprint {
    let mut content = json!([
        it.observations,
        it.reflections,
        it.hypotheses,
        it.validations,
        it.created_at,
        change
    ]);
    content.sort_all_objects();
    Fingerprint::of(content.to_string())
}

fn last_id(db: &Connection) -> Result<i64> {
    let query = "SELECT max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0),
                            coalesce((SELECT max(id) FROM improvement_proposals), 0))";
    db.query_row(query, [TABLE], |row| row.get(0)).stored()
}

/// Sees to it that no new proposal gets an id up to `last`.
fn reserve_ids(db: &Connection, last: i64) -> Result<()> {
    let last = last.max(last_id(db)?);
    db.execute("DELETE FROM sqlite_sequence WHERE name = ?", [TABLE]).stored()?;
    db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", params![TABLE, last]).stored().map(drop)
}
