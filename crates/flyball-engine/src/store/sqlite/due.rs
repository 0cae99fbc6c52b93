//! The index of when each run is due.

use std::collections::BTreeMap;

use flyball_contracts::Usd;
use rusqlite::{Connection, Params, params};

use super::lock::Locks;
use super::text;
use super::worker::Failure;
use crate::store::{DueQuery, Schedule};

/// A migration. A run that was open before it is due once, and gets its true schedule then.
pub(super) const COLUMNS: &str = r#"
    ALTER TABLE runs ADD due INTEGER;
    ALTER TABLE runs ADD pool TEXT;
    ALTER TABLE runs ADD need INTEGER;
    UPDATE runs SET due = 0 WHERE substr(summary, 14, instr(substr(summary, 14), '"') - 1)
        IN ('running', 'queued', 'waiting', 'out_of_budget');
    CREATE INDEX runs_by_due ON runs (due) WHERE due IS NOT NULL;
    CREATE INDEX runs_by_pool ON runs (pool, need) WHERE pool IS NOT NULL;
"#;

pub(super) fn schedule(db: &Connection, run: i64, mut schedule: Schedule) -> rusqlite::Result<()> {
    if schedule.awaits_signals() {
        let mut count = db.prepare_cached("SELECT max(position) + 1 FROM signals WHERE run = ?")?;
        let count: Option<u32> = count.query_row([run], |row| row.get(0))?;
        schedule = schedule.with_signals(count.unwrap_or(0) as usize);
    }
    let due = schedule.at.map(|at| at.as_millis().cast_signed());
    let (pool, need) = schedule.pool.map(|it| (it.0, it.1.as_nanos().cast_signed())).unzip();
    let mut update = db.prepare_cached(
        "UPDATE runs SET due = ?2, pool = ?3, need = ?4
         WHERE number = ?1 AND (due, pool, need) IS NOT (?2, ?3, ?4)",
    )?;
    update.execute(params![run, due, pool, need]).map(drop)
}

pub(super) fn find(
    db: &Connection,
    locks: &Locks,
    due: &DueQuery,
) -> Result<Vec<(String, String)>, Failure> {
    let mut found = Found { db, locks, limit: due.limit, runs: Vec::new() };
    found.add("due <= ? ORDER BY due, number", [due.now.as_millis().cast_signed()])?;
    for (pool, room) in &due.pools {
        let room = room.as_nanos().cast_signed();
        found.add("pool = ? AND need <= ? ORDER BY need, number", params![pool, room])?;
    }
    found.add("due = ? ORDER BY number", [Schedule::QUEUED.as_millis().cast_signed()])?;
    Ok(found.runs)
}

struct Found<'a> {
    db: &'a Connection,
    locks: &'a Locks,
    limit: usize,
    runs: Vec<(String, String)>,
}

impl Found<'_> {
    fn add(&mut self, condition: &str, parameters: impl Params) -> Result<(), Failure> {
        let sql = format!("SELECT number, id, summary FROM runs WHERE {condition}");
        let mut query = self.db.prepare_cached(&sql)?;
        let mut rows = query.query(parameters)?;
        while self.runs.len() < self.limit
            && let Some(row) = rows.next()?
        {
            if !self.locks.is_held(row.get(0)?)? {
                self.runs.push((text(row, 1)?, text(row, 2)?));
            }
        }
        Ok(())
    }
}

/// It steps from one pool to the next in the index, so the number of runs that wait does not matter.
pub(super) fn awaited_pools(db: &Connection) -> rusqlite::Result<BTreeMap<String, Usd>> {
    let mut query = db.prepare_cached(
        "WITH RECURSIVE awaited (name) AS (
            SELECT min(pool) FROM runs WHERE pool IS NOT NULL
            UNION ALL
            SELECT (SELECT min(pool) FROM runs WHERE pool > name) FROM awaited WHERE name IS NOT NULL
         ) SELECT name, (SELECT min(need) FROM runs WHERE pool = name) FROM awaited WHERE name IS NOT NULL",
    )?;
    let need = |row: &rusqlite::Row<'_>| row.get(1).map(i64::cast_unsigned).map(Usd::nanos);
    query.query_map([], |row| Ok((text(row, 0)?, need(row)?)))?.collect()
}
