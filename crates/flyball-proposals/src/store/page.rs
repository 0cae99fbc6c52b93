use flyball_contracts::ProposalStatus;

use super::row::{COLUMNS, Stored, entry_in};
use super::{ProposalStore, Result};
use crate::Entry;

/// Which proposals to list. By default, the 50 newest of any status.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    statuses: Vec<ProposalStatus>,
    after: Option<i64>,
    text: Option<String>,
    limit: u32,
}

/// Proposals, newest first; of two from the same moment, the one with the greater id.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Page {
    /// A row that cannot be read is an error that names it.
    pub entries: Vec<Result<Entry>>,
    /// The query for the next page, if there is more.
    pub next: Option<Query>,
}

impl Default for Query {
    fn default() -> Self {
        Self { statuses: Vec::new(), after: None, text: None, limit: 50 }
    }
}

impl Query {
    /// The 50 newest of any status.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lists only those with this status, or with another that is given.
    pub fn with_status(mut self, status: ProposalStatus) -> Self {
        self.statuses.retain(|other| *other != status);
        self.statuses.push(status);
        self
    }

    /// Starts after the proposal with this id.
    pub fn with_after(self, id: i64) -> Self {
        Self { after: Some(id), ..self }
    }

    /// Lists only those with this text in their hypotheses or their change, in either case if it is ASCII. Unlike
    /// the other filters, this may read every proposal.
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    /// Sets the size of a page.
    pub fn with_limit(self, limit: u32) -> Self {
        Self { limit, ..self }
    }

    /// One ordered scan of an index for each status, which SQLite merges.
    fn sql(&self) -> String {
        let of = |status: &ProposalStatus| format!("status = '{status}'");
        let mut filters: Vec<_> = self.statuses.iter().map(of).collect();
        filters.extend(filters.is_empty().then(|| "1".to_owned()));
        let time = "(SELECT createdAt FROM improvement_proposals WHERE id = ?2)";
        let ranges = match self.after {
            // As one comparison of pairs, it would scan all that share the moment.
            Some(_) => {
                vec![format!("createdAt = {time} AND id < ?2"), format!("createdAt < {time}")]
            }
            None => vec!["?2 IS NULL".to_owned()],
        };
        let text = "(?3 IS NULL OR instr(lower(hypothesesJson || ifnull(change, '')), lower(?3)))";
        let scans = filters.iter().flat_map(|filter| {
            ranges
                .iter()
                .map(move |range| format!("SELECT {COLUMNS} WHERE {filter} AND {range} AND {text}"))
        });
        format!(
            "{} ORDER BY createdAt DESC, id DESC LIMIT ?1",
            scans.collect::<Vec<_>>().join(" UNION ALL ")
        )
    }
}

impl ProposalStore {
    /// How many proposals have this status.
    pub fn count(&self, status: ProposalStatus) -> Result<u64> {
        let count = "SELECT count(*) FROM improvement_proposals WHERE status = ?1";
        self.db()
            .query_row(count, [status.to_string()], |row| row.get(0))
            .stored()
            .map(i64::unsigned_abs)
    }

    /// One page. It takes about as long however many proposals there are, and however far in it is.
    ///
    /// Fails if it is to start after a proposal that does not exist.
    pub fn page(&self, query: &Query) -> Result<Page> {
        let db = self.db();
        let is_unknown = |error: &crate::Error| error.kind() != crate::ErrorKind::BadRow;
        if let Some(error) =
            query.after.and_then(|id| super::status_of(&db, id).err()).filter(is_unknown)
        {
            return Err(error);
        }
        let mut statement = db.prepare_cached(&query.sql()).stored()?;
        let rows = statement
            .query_map((i64::from(query.limit) + 1, query.after, &query.text), |row| {
                Ok((row.get(0)?, entry_in(row)))
            });
        let mut rows =
            rows.and_then(Iterator::collect::<rusqlite::Result<Vec<(i64, _)>>>).stored()?;
        let has_more = rows.len() > query.limit as usize;
        rows.truncate(query.limit as usize);
        let next = rows.last().filter(|_| has_more).map(|(id, _)| query.clone().with_after(*id));
        Ok(Page { entries: rows.into_iter().map(|(_, entry)| entry).collect(), next })
    }
}
