//! The runs that one transaction writes to, and what each kind of write does to them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use flyball_engine::Result;
use flyball_engine::store::{Schedule, errors};
use tokio_postgres::Row;

use super::Written;
use crate::connection::{Connection, Query};
use crate::error::Failure;

pub(super) struct Write {
    pub(super) run: String,
    pub(super) action: Action,
}

/// The numbers are epochs, but for the position of a signal.
pub(crate) enum Action {
    Create { entry: String, summary: String },
    Claim,
    Append { epoch: u64, entry: String, summary: Option<String> },
    Snapshot(u64, String),
    Post(usize, String),
    Release(u64),
    Delete(u64),
}

struct Run {
    number: i64,
    epoch: i64,
    session: Option<i64>,
    summary: String,
    entries: i64,
    signals: i64,
    due: Option<i64>,
    pool: Option<(String, i64)>,
    is_changed: bool,
}

/// Rows for one of the tables that hold a run's texts: the run's number, a position, and the text.
#[derive(Default)]
struct Texts<'a>(BTreeMap<(i64, i64), &'a str>);

#[derive(Default)]
pub(super) struct Group<'a> {
    session: i64,
    live_sessions: HashSet<i64>,
    /// Fresh ones for new runs and epochs, the lowest last. No id ever gets an epoch twice.
    numbers: Vec<i64>,
    runs: BTreeMap<String, Run>,
    deleted: Vec<i64>,
    entries: Texts<'a>,
    signals: Texts<'a>,
    snapshots: Texts<'a>,
    signalled: Vec<&'a str>,
}

const RENEW: &str = "
    INSERT INTO sessions VALUES ($1, clock_timestamp() + $3 * interval '1 second', $2, 0)
    ON CONFLICT (id) DO UPDATE
    SET expires = excluded.expires, last_group = $2, group_before = sessions.last_group
    RETURNING group_before";
const SWEEP: &str = "
    DELETE FROM sessions WHERE id IN
        (SELECT id FROM sessions WHERE expires < now() - interval '2 hours' FOR UPDATE SKIP LOCKED)";
const LOCK: &str = "
    SELECT id, number, epoch, session, summary, entries, signals, due, pool, need
    FROM runs WHERE id = ANY($1) ORDER BY id FOR UPDATE";
/// This is a statement of its own, so that it sees the session of whoever the locks waited for.
const LIVE: &str = "SELECT id FROM sessions WHERE expires > clock_timestamp()";
const NUMBERS: &str =
    "SELECT nextval('numbers') FROM generate_series(1, $1::bigint) ORDER BY 1 DESC";
const DELETE: &str = "
    WITH entries AS (DELETE FROM entries WHERE run = ANY($1)),
         signals AS (DELETE FROM signals WHERE run = ANY($1)),
         snapshots AS (DELETE FROM snapshots WHERE run = ANY($1))
    DELETE FROM runs WHERE number = ANY($1)";
const RUNS: &str = "
    INSERT INTO runs SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[],
        $5::text[], $6::bigint[], $7::bigint[], $8::bigint[], $9::text[], $10::bigint[])
    ON CONFLICT (number) DO UPDATE
    SET (epoch, session, summary, entries, signals, due, pool, need) = (excluded.epoch, excluded.session,
        excluded.summary, excluded.entries, excluded.signals, excluded.due, excluded.pool, excluded.need)";
const ENTRIES: &str =
    "INSERT INTO entries SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[])";
const SIGNALS: &str =
    "INSERT INTO signals SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[])";
const SNAPSHOTS: &str = "
    INSERT INTO snapshots SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[])
    ON CONFLICT (run) DO UPDATE SET entries = excluded.entries, snapshot = excluded.snapshot";
const NOTIFY: &str = "SELECT pg_notify($1, id) FROM unnest($2::text[]) AS id";

impl<'a> Group<'a> {
    /// Begins the transaction, and renews the session. Returns `None` if this group is committed already.
    pub(super) async fn load(
        connection: &Connection,
        (session, group): (i64, i64),
        lease: Duration,
        writes: &[Write],
    ) -> Result<Option<Self>, Failure> {
        let ids: Vec<_> = writes.iter().map(|write| write.run.as_str()).collect();
        let takes_lease = |it: &&Write| matches!(it.action, Action::Create { .. } | Action::Claim);
        let (leases, seconds) =
            (writes.iter().filter(takes_lease).count() as i64, lease.as_secs_f64());
        let queries: [Query<'_>; 6] = [
            ("BEGIN", &[]),
            (RENEW, &[&session, &group, &seconds]),
            (LOCK, &[&ids]),
            (LIVE, &[]),
            (NUMBERS, &[&leases]),
            (SWEEP, &[]),
        ];
        let rows = connection.pipeline(&queries[..if leases > 0 { 6 } else { 3 }]).await?;
        let column = |index: usize| {
            rows.get(index)
                .into_iter()
                .flatten()
                .map(|row| row.try_get(0))
                .collect::<Result<Vec<i64>, _>>()
        };
        if column(1)? == [group] {
            return Ok(None);
        }
        let runs = rows[2].iter().map(Run::read).collect::<Result<_, _>>()?;
        let (live_sessions, numbers) = (column(3)?.into_iter().collect(), column(4)?);
        Ok(Some(Self { session, live_sessions, numbers, runs, ..Self::default() }))
    }

    /// A write that fails has changed nothing.
    pub(super) fn apply(&mut self, Write { run: id, action }: &'a Write) -> Written {
        if let Action::Create { entry, summary } = action {
            return self.create(id, entry, summary);
        }
        let run = self.runs.get_mut(id).ok_or_else(|| errors::unknown(id))?;
        match action {
            Action::Claim if run.session.is_none_or(|it| !self.live_sessions.contains(&it)) => {
                let epoch = self.numbers.pop().expect("one was drawn for each claim");
                (run.epoch, run.session, run.is_changed) = (epoch, Some(self.session), true);
                return Ok(Some(epoch.cast_unsigned()));
            }
            Action::Post(position, _) if run.signals != *position as i64 => {
                return Err(errors::conflict(id));
            }
            Action::Post(_, signal) => {
                self.signals.0.insert((run.number, run.signals), signal);
                self.signalled.push(id);
                run.signals += 1;
                run.set_schedule(Schedule::of(&run.summary).signalled());
            }
            Action::Append { epoch, entry, summary } if run.has_epoch(*epoch) => {
                run.append(&mut self.entries, entry, summary.as_deref());
            }
            Action::Snapshot(epoch, snapshot) if run.has_epoch(*epoch) => {
                self.snapshots.forget(run.number);
                self.snapshots.0.insert((run.number, run.entries), snapshot);
            }
            Action::Release(epoch) if run.has_epoch(*epoch) && run.session.is_none() => {
                return Ok(None);
            }
            Action::Release(epoch) if run.has_epoch(*epoch) => run.session = None,
            Action::Delete(epoch) if run.has_epoch(*epoch) => {
                let number = run.number;
                for texts in [&mut self.entries, &mut self.signals, &mut self.snapshots] {
                    texts.forget(number);
                }
                self.deleted.push(number);
                self.runs.remove(id);
                return Ok(None);
            }
            _ => return Err(errors::busy(id)),
        }
        run.is_changed = true;
        Ok(None)
    }

    /// If another host creates the same run just now, saving fails, and the next attempt finds it.
    fn create(&mut self, id: &str, entry: &'a str, summary: &str) -> Written {
        if self.runs.contains_key(id) {
            return Err(errors::exists(id));
        }
        let number = self.numbers.pop().expect("one was drawn for each new run");
        let (text, entries, signals, due, pool) = Default::default();
        let session = Some(self.session);
        let mut run = Run {
            number,
            epoch: number,
            session,
            summary: text,
            entries,
            signals,
            due,
            pool,
            is_changed: true,
        };
        run.append(&mut self.entries, entry, Some(summary));
        self.runs.insert(id.to_owned(), run);
        Ok(Some(number.cast_unsigned()))
    }

    pub(super) async fn save(&self, connection: &Connection, channel: &str) -> Result<(), Failure> {
        let runs: Vec<_> = self.runs.iter().filter(|(_, run)| run.is_changed).collect();
        let numbers =
            |get: fn(&Run) -> Option<i64>| runs.iter().map(|it| get(it.1)).collect::<Vec<_>>();
        let ids: Vec<_> = runs.iter().map(|(id, _)| id).collect();
        let summaries: Vec<_> = runs.iter().map(|(_, run)| &run.summary).collect();
        let pools: Vec<_> = runs.iter().map(|(_, run)| run.pool.as_ref().map(|it| &it.0)).collect();
        let (entries, signals, snapshots) =
            (self.entries.columns(), self.signals.columns(), self.snapshots.columns());
        let queries: [(bool, Query<'_>); 7] = [
            (self.deleted.is_empty(), (DELETE, &[&self.deleted])),
            (
                runs.is_empty(),
                (
                    RUNS,
                    &[
                        &numbers(|run| Some(run.number)),
                        &ids,
                        &numbers(|run| Some(run.epoch)),
                        &numbers(|run| run.session),
                        &summaries,
                        &numbers(|run| Some(run.entries)),
                        &numbers(|run| Some(run.signals)),
                        &numbers(|run| run.due),
                        &pools,
                        &numbers(|run| run.pool.as_ref().map(|it| it.1)),
                    ],
                ),
            ),
            (entries.0.is_empty(), (ENTRIES, &[&entries.0, &entries.1, &entries.2])),
            (signals.0.is_empty(), (SIGNALS, &[&signals.0, &signals.1, &signals.2])),
            (snapshots.0.is_empty(), (SNAPSHOTS, &[&snapshots.0, &snapshots.1, &snapshots.2])),
            (self.signalled.is_empty(), (NOTIFY, &[&channel, &self.signalled])),
            (false, ("COMMIT", &[])),
        ];
        let needed: Vec<_> =
            queries.iter().filter(|(is_empty, _)| !is_empty).map(|it| it.1).collect();
        connection.pipeline(&needed).await.map(drop)
    }
}

impl Run {
    fn read(row: &Row) -> Result<(String, Self), tokio_postgres::Error> {
        let run = Self {
            number: row.try_get("number")?,
            epoch: row.try_get("epoch")?,
            session: row.try_get("session")?,
            summary: row.try_get("summary")?,
            entries: row.try_get("entries")?,
            signals: row.try_get("signals")?,
            due: row.try_get("due")?,
            pool: Option::zip(row.try_get("pool")?, row.try_get("need")?),
            is_changed: false,
        };
        Ok((row.try_get("id")?, run))
    }

    fn has_epoch(&self, epoch: u64) -> bool {
        self.epoch.cast_unsigned() == epoch
    }

    fn append<'a>(&mut self, entries: &mut Texts<'a>, entry: &'a str, summary: Option<&str>) {
        entries.0.insert((self.number, self.entries), entry);
        self.entries += 1;
        if let Some(summary) = summary {
            summary.clone_into(&mut self.summary);
            self.set_schedule(Schedule::of(summary).with_signals(self.signals as usize));
        }
    }

    fn set_schedule(&mut self, schedule: Schedule) {
        self.due = schedule.at.map(|at| at.as_millis().cast_signed());
        self.pool = schedule.pool.map(|(pool, need)| (pool, need.as_nanos().cast_signed()));
    }
}

impl<'a> Texts<'a> {
    fn forget(&mut self, run: i64) {
        self.0.retain(|(number, _), _| *number != run);
    }

    fn columns(&self) -> (Vec<i64>, Vec<i64>, Vec<&'a str>) {
        self.0.iter().map(|((run, position), text)| (*run, *position, *text)).collect()
    }
}
