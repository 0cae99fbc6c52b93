//! Between rows and values. In every row that is read, the first column is the proposal's id.

use flyball_contracts::{Proposal, ProposalStatus, Timestamp};
use rusqlite::{Connection, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Result;
use crate::{Change, Entry, Error, ErrorKind, Note, Transition};

/// What [`entry_in`] reads.
pub(super) const COLUMNS: &str = "id, observationsJson, reflectionsJson, hypothesesJson, validationsJson, \
     status, createdAt, change FROM improvement_proposals LEFT JOIN proposal_changes ON proposal = id";

/// A `From` would make SQLite's error a part of this crate's API.
pub(super) trait Stored<T> {
    fn stored(self) -> Result<T>;
}

impl<T, E: std::error::Error> Stored<T> for std::result::Result<T, E> {
    fn stored(self) -> Result<T> {
        self.map_err(|error| {
            Error::new(ErrorKind::Storage, None, format!("the store of proposals: {error}"))
        })
    }
}

pub(super) fn entry_in(row: &Row<'_>) -> Result<Entry> {
    let mut proposal = Proposal::new(Timestamp::default());
    proposal.observations = json_in(row, 1)?;
    proposal.reflections = json_in(row, 2)?;
    proposal.hypotheses = json_in(row, 3)?;
    proposal.validations = json_in(row, 4)?;
    proposal.status = status_in(row, 5)?;
    proposal.created_at = row.get(6).map_err(|_| bad(row, 6, "it is not a whole number"))?;
    let has_change = row.get_ref(7).stored()?.as_bytes_or_null().stored()?.is_some();
    let change = has_change.then(|| json_in(row, 7)).transpose()?;
    Ok(Entry { id: row.get(0).stored()?, proposal, change })
}

pub(super) fn json_in<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    let bytes =
        row.get_ref(column).stored()?.as_bytes().map_err(|_| bad(row, column, "it is not text"))?;
    serde_json::from_slice(bytes).map_err(|error| bad(row, column, error))
}

pub(super) fn status_in(row: &Row<'_>, column: usize) -> Result<ProposalStatus> {
    let text: String = row.get(column).map_err(|_| bad(row, column, "it is not text"))?;
    serde_json::from_value(text.into()).map_err(|error| bad(row, column, error))
}

fn bad(row: &Row<'_>, column: usize, why: impl std::fmt::Display) -> Error {
    let (id, name) = (row.get(0).ok(), row.as_ref().column_name(column).unwrap_or_default());
    let shown = id.map_or("?".to_owned(), |id: i64| id.to_string());
    let message = format!("proposal {shown} cannot be read; mend its column {name}: {why}");
    Error::new(ErrorKind::BadRow, id, message)
}

/// Fails for a value that could not be read back, which is one nested about 128 deep.
pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value).stored()?;
    let too_deep =
        |error| Error::new(ErrorKind::BadRow, None, format!("this cannot be stored: {error}"));
    serde_json::from_str::<serde_json::Value>(&json).map_err(too_deep)?;
    Ok(json)
}

/// Stores a new proposal as awaiting review, with the first line of its history.
pub(super) fn insert(
    db: &Connection,
    proposal: &Proposal,
    change: Option<&Change>,
    note: &Note,
) -> Result<i64> {
    let mut proposal = proposal.clone();
    proposal.status = ProposalStatus::PendingReview;
    let id = insert_bare(db, None, &proposal, change)?;
    add_history(db, id, &Transition { from: None, to: proposal.status, note: note.clone() })?;
    Ok(id)
}

/// With no `id`, it gets the next one.
pub(super) fn insert_bare(
    db: &Connection,
    id: Option<i64>,
    it: &Proposal,
    change: Option<&Change>,
) -> Result<i64> {
    let parts = [&it.observations, &it.reflections, &it.hypotheses, &it.validations];
    let [observations, reflections, hypotheses, validations] = parts.map(to_json);
    let values = params![
        id,
        observations?,
        reflections?,
        hypotheses?,
        validations?,
        it.status.to_string(),
        it.created_at
    ];
    let insert = "INSERT INTO improvement_proposals
        (id, observationsJson, reflectionsJson, hypothesesJson, validationsJson, status, createdAt)
        VALUES (?, ?, ?, ?, ?, ?, ?)";
    let id = db.prepare_cached(insert).stored()?.insert(values).stored()?;
    if let Some(change) = change {
        db.execute("INSERT INTO proposal_changes VALUES (?, ?)", params![id, to_json(change)?])
            .stored()?;
    }
    Ok(id)
}

pub(super) fn add_history(db: &Connection, id: i64, transition: &Transition) -> Result<()> {
    let insert = "INSERT INTO proposal_history (proposal, transition) VALUES (?, ?)";
    db.prepare_cached(insert)
        .stored()?
        .execute(params![id, to_json(transition)?])
        .stored()
        .map(drop)
}
