//! Pools in the tables of a SQLite database. The caller owns the connection and the transaction.

use flyball_contracts::Timestamp;
use rusqlite::{Connection, OptionalExtension, Result, named_params, params};
use serde_json::json;

use crate::balance::Balance;
use crate::book::{Book, Change, Cursor, Outcome};
use crate::spending::{Column, Sum};
use crate::{Group, SpendQuery};

/// A migration of the databases that use this module. It must never change.
pub const TABLES: &str = "
    CREATE TABLE pools (name TEXT PRIMARY KEY, balance TEXT NOT NULL);
    CREATE TABLE spenders (
        key TEXT PRIMARY KEY,
        id TEXT NOT NULL,
        labels TEXT NOT NULL,
        pools TEXT NOT NULL,
        epoch INTEGER NOT NULL,
        serial INTEGER NOT NULL,
        booked INTEGER NOT NULL
    );
    CREATE TABLE spend (
        quarter INTEGER NOT NULL,
        spender TEXT NOT NULL,
        payee TEXT NOT NULL,
        usd INTEGER NOT NULL,
        tokens INTEGER NOT NULL,
        unpriced INTEGER NOT NULL,
        PRIMARY KEY (quarter, spender, payee)
    ) WITHOUT ROWID;
";

/// Nothing has been written if the outcome is an error.
pub fn change(db: &Connection, change: &Change, now: Timestamp) -> Result<Outcome> {
    let mut book = Book::default();
    for (name, json) in balances(db, Some(&change.pools()))? {
        match Balance::from_json(&name, &json) {
            Ok(balance) => book.pools.insert(name, balance),
            Err(error) => return Ok(Err(error)),
        };
    }
    if let Some(key) = change.run() {
        book.cursors.insert(key.to_owned(), cursor(db, key)?);
    }
    let outcome = book.apply(change, now);
    if outcome.is_ok() {
        save(db, &book)?;
    }
    Ok(outcome)
}

fn save(db: &Connection, book: &Book) -> Result<()> {
    for (name, balance) in &book.pools {
        let mut save = db.prepare_cached(
            "INSERT INTO pools VALUES (?, ?) ON CONFLICT DO UPDATE SET balance = excluded.balance",
        )?;
        save.execute([name, &balance.to_json()])?;
    }
    for (key, run) in &book.runs {
        let mut save = db.prepare_cached(
            "INSERT INTO spenders VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET epoch = ?5, serial = ?6, booked = ?7",
        )?;
        let Cursor { epoch, serial, booked } = book.cursors[key];
        let [epoch, serial, booked] = [epoch, serial, booked].map(u64::cast_signed);
        let (labels, pools) = (json!(run.labels).to_string(), json!(run.pools).to_string());
        save.execute(params![key, run.id, labels, pools, epoch, serial, booked])?;
    }
    for (line, spend) in &book.lines {
        let mut add = db.prepare_cached(
            "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET
                usd = min(usd + ?4, 1e18), tokens = min(tokens + ?5, 1e18), unpriced = max(unpriced, ?6)",
        )?;
        let (quarter, [usd, tokens, unpriced]) = (millis(line.quarter), Sum::columns(*spend));
        add.execute(params![quarter, line.run, line.payee, usd, tokens, unpriced])?;
    }
    Ok(())
}

pub fn remove(db: &Connection, name: &str) -> Result<bool> {
    Ok(db.execute("DELETE FROM pools WHERE name = ?", [name])? > 0)
}

pub fn balances(
    db: &Connection,
    names: Option<&[impl serde::Serialize]>,
) -> Result<Vec<(String, String)>> {
    let mut query = db.prepare_cached(match names {
        Some(_) => {
            "SELECT * FROM pools WHERE name IN (SELECT value FROM json_each(?)) ORDER BY name"
        }
        None => "SELECT * FROM pools ORDER BY name",
    })?;
    let names = names.map(|names| json!(names).to_string());
    query.query_map(rusqlite::params_from_iter(names), |row| row.try_into())?.collect()
}

pub fn cursor(db: &Connection, run: &str) -> Result<Cursor> {
    let mut query =
        db.prepare_cached("SELECT epoch, serial, booked FROM spenders WHERE key = ?")?;
    let row: Option<(i64, i64, i64)> = query.query_row([run], |row| row.try_into()).optional()?;
    let [epoch, serial, booked] = <[i64; 3]>::from(row.unwrap_or_default()).map(i64::cast_unsigned);
    Ok(Cursor { epoch, serial, booked })
}

pub fn sums(db: &Connection, query: &SpendQuery) -> Result<Vec<Sum>> {
    let (column, label) = match &query.group {
        Group::Run => ("run.id", None),
        Group::Model => ("payee", None),
        Group::Day(_) => ("quarter", None),
        Group::Pool => ("joined.value", None),
        Group::Label(key) => ("joined.value", Some(key)),
    };
    let joined = if query.group == Group::Pool { "run.pools" } else { "run.labels" };
    let mut statement = db.prepare(&format!(
        "SELECT {column}, sum(usd), sum(tokens), max(unpriced)
         FROM spend JOIN spenders AS run ON run.key = spender
         LEFT JOIN json_each({joined}) AS joined ON :is_by_pool OR joined.key = :by_label
         WHERE quarter >= :since AND quarter < :until
           AND (:pool IS NULL OR :pool IN (SELECT value FROM json_each(run.pools)))
           AND (:key IS NULL OR (:key, :value) IN (SELECT key, value FROM json_each(run.labels)))
         GROUP BY 1"
    ))?;
    let (key, value) = query.label.clone().unzip();
    let parameters = named_params! {
        ":is_by_pool": query.group == Group::Pool, ":by_label": label,
        ":since": millis(query.since), ":until": millis(query.until),
        ":pool": query.pool, ":key": key, ":value": value,
    };
    let sum = |row: &rusqlite::Row<'_>| {
        let key = match query.group {
            Group::Day(_) => {
                Column::Quarter(Timestamp::from_millis(row.get::<_, i64>(0)?.cast_unsigned()))
            }
            _ => Column::Text(row.get(0)?),
        };
        Ok(Sum::new(key, [row.get(1)?, row.get(2)?, row.get(3)?]))
    };
    statement.query_map(parameters, sum)?.collect()
}

fn millis(time: Timestamp) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}
