//! A store of one's own: all runs in one JSON file, for one process. It is short, not fast.
//!
//! It cannot tell whether a driver is alive, so a new one takes over and the epoch fences off the old.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use flyball_engine::store::{Lease, Store};
use flyball_engine::{Error, ErrorKind, Result, async_trait};
use serde::{Deserialize, Serialize};

struct FileStore(Mutex<PathBuf>);

#[derive(Serialize, Deserialize)]
struct All {
    /// One count for all runs, so that an id which is used again gets no epoch twice.
    epoch: u64,
    runs: Vec<Kept>,
}

impl All {
    fn run(&mut self, id: &str) -> Result<&mut Kept> {
        let unknown = || Error::new(ErrorKind::UnknownRun, format!("there is no run `{id}`"));
        self.runs.iter_mut().find(|run| run.id == id).ok_or_else(unknown)
    }

    fn lease(&mut self, id: &str) -> Result<Lease> {
        self.epoch += 1;
        self.run(id)?.epoch = self.epoch;
        Ok(Lease::new(self.epoch, ()))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    id: String,
    epoch: u64,
    summary: String,
    entries: Vec<String>,
    signals: Vec<String>,
}

fn storage(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, error)
}

impl FileStore {
    /// Reads all runs, and if `change` succeeds, replaces the file in one step.
    fn with_all<T>(&self, change: impl FnOnce(&mut All) -> Result<T>) -> Result<T> {
        let path = self.0.lock().map_err(storage)?;
        let before = if path.exists() {
            fs::read(&*path).map_err(storage)?
        } else {
            br#"{"epoch": 0, "runs": []}"#.to_vec()
        };
        let mut all = serde_json::from_slice(&before)
            .map_err(|error| Error::new(ErrorKind::Corrupt, error))?;
        let result = change(&mut all)?;
        let (after, new) = (serde_json::to_vec(&all).map_err(storage)?, path.with_extension("new"));
        if after != before {
            let sync = |path: &std::path::Path| fs::File::open(path)?.sync_all();
            let replaced = fs::write(&new, after)
                .and_then(|()| sync(&new))
                .and_then(|()| fs::rename(&new, &*path));
            replaced.and_then(|()| path.parent().map_or(Ok(()), sync)).map_err(storage)?;
        }
        Ok(result)
    }

    fn with<T>(&self, id: &str, change: impl FnOnce(&mut Kept) -> Result<T>) -> Result<T> {
        self.with_all(|all| change(all.run(id)?))
    }
}

fn require(holds: bool, kind: ErrorKind, why: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(kind, why)) }
}

#[async_trait]
impl Store for FileStore {
    async fn create(&self, id: &str, entry: String, summary: String) -> Result<Lease> {
        self.with_all(|all| {
            require(all.run(id).is_err(), ErrorKind::RunExists, "the id is taken")?;
            all.runs.push(Kept { id: id.into(), summary, entries: vec![entry], ..Kept::default() });
            all.lease(id)
        })
    }

    async fn claim(&self, id: &str) -> Result<Lease> {
        self.with_all(|all| all.lease(id))
    }

    async fn append(
        &self,
        id: &str,
        epoch: u64,
        entry: String,
        summary: Option<String>,
    ) -> Result<()> {
        self.with(id, |run| {
            require(epoch == run.epoch, ErrorKind::Busy, "another driver has taken over")?;
            run.entries.push(entry);
            summary.into_iter().for_each(|summary| run.summary = summary);
            Ok(())
        })
    }

    async fn entries(&self, id: &str) -> Result<Vec<String>> {
        self.with(id, |run| Ok(run.entries.clone()))
    }

    async fn post(&self, id: &str, position: usize, signal: String) -> Result<()> {
        self.with(id, |run| {
            require(
                position == run.signals.len(),
                ErrorKind::Conflict,
                "another signal came first",
            )?;
            run.signals.push(signal);
            Ok(())
        })
    }

    async fn signals(&self, id: &str, skip: usize) -> Result<Vec<String>> {
        self.with(id, |run| Ok(run.signals.iter().skip(skip).cloned().collect()))
    }

    async fn is_leased(&self, id: &str) -> Result<bool> {
        self.with(id, |_| Ok(true))
    }

    async fn list(&self) -> Result<Vec<(String, String)>> {
        self.with_all(|all| {
            Ok(all.runs.iter().map(|run| (run.id.clone(), run.summary.clone())).collect())
        })
    }

    async fn delete(&self, id: &str, epoch: u64) -> Result<()> {
        self.with_all(|all| {
            require(epoch == all.run(id)?.epoch, ErrorKind::Busy, "another driver has taken over")?;
            all.runs.retain(|run| run.id != id);
            Ok(())
        })
    }
}

fn main() -> Result<(), flyball_engine::BoxError> {
    let dir = tempfile::tempdir()?;
    let store = FileStore(Mutex::new(dir.path().join("runs.json")));
    Ok(flyball_testkit::block_on(flyball_testkit::check_store(store))?)
}

#[test]
fn conforms() {
    main().unwrap();
}
