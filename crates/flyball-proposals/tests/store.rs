//! The store, on real files.

#![cfg(feature = "sqlite")]

use std::path::Path;
use std::process::{Command, Stdio};

use flyball_proposals::contracts::ProposalStatus::{
    Applied, Approved, PendingReview, Rejected, RolledBack,
};
use flyball_proposals::contracts::{Playbook, Proposal, Timestamp};
use flyball_proposals::{Change, ErrorKind, Note, ProposalStore, Query, Trial};
use rusqlite::Connection;
use tempfile::tempdir;

fn note() -> Note {
    Note::new("a test", Timestamp::default())
}

fn record(store: &ProposalStore, created_at: i64) -> i64 {
    let mut proposal = Proposal::new(Timestamp::default());
    (proposal.created_at, proposal.status) = (created_at, Applied);
    store.record(&proposal, None, &note()).unwrap()
}

fn ids(store: &ProposalStore, query: Query) -> Vec<i64> {
    let pages =
        std::iter::successors(store.page(&query).ok(), |page| store.page(page.next.as_ref()?).ok());
    pages
        .flat_map(|page| page.entries)
        .map(|it| it.map_or_else(|it| -it.id().unwrap(), |it| it.id))
        .collect()
}

/// A file in the layout of `@auxiora/reasoning`, with its rows still in the `-wal` file.
fn legacy(path: &Path, rows: &str) -> Connection {
    let db = Connection::open(path).unwrap();
    let columns = "observationsJson TEXT NOT NULL, reflectionsJson TEXT NOT NULL, hypothesesJson TEXT NOT NULL,
                   validationsJson TEXT NOT NULL, status TEXT NOT NULL, createdAt INTEGER NOT NULL";
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE improvement_proposals (id INTEGER PRIMARY KEY AUTOINCREMENT, {columns});
         INSERT INTO improvement_proposals VALUES {rows}, (20, '', '', '', '', '', 0);
         DELETE FROM improvement_proposals WHERE id = 20"
    ))
    .unwrap();
    db
}

const ROWS: &str = r#"
    (1, '{"n":1e+21}', '{}', '{}', '{}', 'applied', -5),
    (3, '{}', '{}', '{}', '{}', 'approved', 7), (4, '{}', '{}', '{}', '{}', 'approved', 7),
    (5, '{}', '{"a":', '{}', '{}', 'approved', 7), (6, '{}', '{}', '{"a":"\ud83d"}', '{}', 'approved', 8),
    (7, '{}', '{}', '{}', '[]', 'approved', 9), (8, '{}', '{}', '{}', '{}', 'maybe', 10),
    (9, '{}', '{}', '{}', '{}', 'approved', 10.5)"#;

#[test]
fn only_the_life_cycles_changes_are_made_and_each_is_in_the_history() {
    let store = ProposalStore::open(":memory:").unwrap();
    let legal = [
        (PendingReview, Approved),
        (PendingReview, Rejected),
        (Approved, Applied),
        (Approved, Rejected),
        (Applied, RolledBack),
    ];
    let paths =
        [&[][..], &[Approved], &[Rejected], &[Approved, Applied], &[Approved, Applied, RolledBack]];
    for (path, to) in paths.iter().flat_map(|path| {
        [PendingReview, Approved, Rejected, Applied, RolledBack].map(|to| (path, to))
    }) {
        let (id, from) = (record(&store, 0), *path.last().unwrap_or(&PendingReview));
        path.iter().for_each(|status| store.set_status(id, *status, &note()).unwrap());
        let result =
            store.set_status(id, to, &note().with_why("why not")).map_err(|error| error.kind());
        let (status, last) = (
            store.get(id).unwrap().unwrap().proposal.status,
            store.history(id).unwrap().pop().unwrap(),
        );
        match legal.contains(&(from, to)) {
            true => assert_eq!(
                (result, status, last.from, last.note.why.as_deref()),
                (Ok(()), to, Some(from), Some("why not"))
            ),
            false => {
                assert_eq!((result, status, last.to), (Err(ErrorKind::IllegalChange), from, from))
            }
        }
    }
    let error = store.set_status(99, Approved, &note()).unwrap_err();
    assert_eq!(
        (error.kind(), error.id(), store.get(99).unwrap()),
        (ErrorKind::UnknownId, Some(99), None)
    );
}

#[test]
fn a_change_that_was_begun_blocks_others_until_it_is_settled() {
    let store = ProposalStore::open(":memory:").unwrap();
    let id = record(&store, 0);
    for (took_place, status) in [(false, PendingReview), (true, Approved)] {
        store.begin(id, Approved, &note()).unwrap();
        assert_eq!(
            store.set_status(id, Rejected, &note()).unwrap_err().kind(),
            ErrorKind::Unsettled
        );
        assert_eq!(store.unsettled().unwrap()[0].0, id);
        store.settle(id, took_place).unwrap();
        assert_eq!(
            (store.get(id).unwrap().unwrap().proposal.status, store.unsettled().unwrap()),
            (status, vec![])
        );
    }
}

#[test]
fn pages_of_any_size_give_each_proposal_once_newest_first() {
    let (store, mut random) =
        (ProposalStore::open(":memory:").unwrap(), fastrand::Rng::with_seed(5));
    let mut all: Vec<_> =
        (0..60).map(|_| random.i64(-2..5)).map(|at| (at, record(&store, at))).collect();
    all.sort_by(|a, b| b.cmp(a));
    for (id, status) in (1..=40).zip([Approved, Rejected].into_iter().cycle()) {
        store.set_status(id, status, &note()).unwrap();
    }
    let all: Vec<_> = all.into_iter().map(|(_, id)| id).collect();
    let open: Vec<_> = all.iter().copied().filter(|id| *id > 40 || id % 2 == 1).collect();
    for limit in [1, 7, 60, u32::MAX] {
        let query = Query::new().with_limit(limit);
        assert_eq!(ids(&store, query.clone()), all);
        assert_eq!(ids(&store, query.with_status(Approved).with_status(PendingReview)), open);
    }
    assert_eq!(store.page(&Query::new()).unwrap().entries.len(), 50);
    assert!(
        ids(&store, Query::new().with_limit(0)).is_empty()
            && store.page(&Query::new().with_after(61)).is_err()
    );
}

#[test]
fn an_existing_file_opens_with_its_ids_and_each_bad_row_is_named() {
    let dir = tempdir().unwrap();
    drop(legacy(&dir.path().join("old.db"), ROWS));
    let store = ProposalStore::open(dir.path().join("old.db")).unwrap();
    assert_eq!(ids(&store, Query::new().with_limit(1)), [-9, -8, -7, -6, -5, 4, 3, 1]);
    assert_eq!(store.get(1).unwrap().unwrap().proposal.observations["n"], 1e21);
    for (id, column) in
        (5..).zip(["reflectionsJson", "hypothesesJson", "validationsJson", "status", "createdAt"])
    {
        let error = store.get(id).unwrap_err();
        assert!(error.kind() == ErrorKind::BadRow && error.to_string().contains(column), "{error}");
    }
    assert_eq!(record(&store, 0), 21);
}

#[test]
fn an_import_keeps_free_ids_adds_nothing_twice_and_leaves_the_source_alone() {
    let dir = tempdir().unwrap();
    let (path, store) = (dir.path().join("old.db"), ProposalStore::open(":memory:").unwrap());
    let _writer = legacy(&path, ROWS);
    let files =
        || ["old.db", "old.db-wal"].map(|name| std::fs::read(dir.path().join(name)).unwrap());
    let before = files();
    record(&store, 0);

    let first = store.import(&path, &note()).unwrap();
    assert_eq!((first.added, first.unreadable.len()), (vec![(1, 21), (3, 3), (4, 4)], 5));
    store.set_status(3, Rejected, &note()).unwrap();
    let second = store.import(&path, &note()).unwrap();
    assert_eq!((second.added, second.known, record(&store, 0)), (vec![], 3, 22));
    assert_eq!((store.get(21).unwrap().unwrap().proposal.status, files()), (Applied, before));
}

#[test]
fn an_import_brings_changes_history_and_trials_and_refuses_what_is_no_store() {
    let dir = tempdir().unwrap();
    let (source, store) = (
        ProposalStore::open(dir.path().join("a")).unwrap(),
        ProposalStore::open(":memory:").unwrap(),
    );
    let playbook = Playbook::default().with_guidance("implement", "Be \"brief\"\né").unwrap();
    let (proposal, change) =
        (Proposal::new(Timestamp::default()), Change::new(playbook, &Playbook::default()));
    assert_eq!(
        [(); 2].map(|()| source.record_if_new(&proposal, &change, &note()).unwrap()),
        [Some(1), None]
    );
    source
        .save_trial(1, &Trial::new(1, Timestamp::default(), Playbook::default(), vec![]))
        .unwrap();
    store.import(dir.path().join("a"), &note()).unwrap();
    assert_eq!(
        (store.get(1).unwrap(), store.trials(1).unwrap()),
        (source.get(1).unwrap(), source.trials(1).unwrap())
    );
    assert_eq!(store.history(1).unwrap().len(), 2);

    std::fs::write(
        dir.path().join("text"),
        "not a database, though it is long enough for a header",
    )
    .unwrap();
    std::fs::write(dir.path().join("empty"), "").unwrap();
    Connection::open(dir.path().join("other"))
        .unwrap()
        .execute_batch("CREATE TABLE t (a)")
        .unwrap();
    for name in ["text", "empty", "other", "missing", ""] {
        assert_eq!(
            store.import(dir.path().join(name), &note()).unwrap_err().kind(),
            ErrorKind::NotAStore,
            "{name}"
        );
    }
    Connection::open(dir.path().join("a"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    assert_eq!(
        ProposalStore::open(dir.path().join("a")).unwrap_err().kind(),
        ErrorKind::NewerFormat
    );
}

#[test]
fn eight_processes_writing_at_once_lose_nothing() {
    const EACH: i64 = 1000;
    if let Ok(path) = std::env::var("WRITER_STORE") {
        let (store, writer) =
            (ProposalStore::open(path).unwrap(), std::env::var("WRITER").unwrap());
        let first = writer.parse::<i64>().unwrap() * EACH;
        return (first..first + EACH).for_each(|number| assert!(record(&store, number) > 0));
    }
    let dir = tempdir().unwrap();
    let start = |writer: i64| {
        let mut this_test = Command::new(std::env::current_exe().unwrap());
        this_test
            .arg("eight_processes")
            .env("WRITER_STORE", dir.path().join("db"))
            .env("WRITER", writer.to_string());
        this_test.stdout(Stdio::null()).spawn().unwrap()
    };
    for mut writer in (0..8).map(start).collect::<Vec<_>>() {
        assert!(writer.wait().unwrap().success());
    }
    let page = ProposalStore::open(dir.path().join("db"))
        .unwrap()
        .page(&Query::new().with_limit(u32::MAX));
    let times = page.unwrap().entries.into_iter().map(|entry| entry.unwrap().proposal.created_at);
    assert!(times.eq((0..8 * EACH).rev()));
}
