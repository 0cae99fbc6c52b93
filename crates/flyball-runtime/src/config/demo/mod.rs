//! A small Rust repository with real faults, and an ordinary task that mends them.

mod task;

use std::path::Path;

use flyball_workbench::{Environment, Repository};

use super::init::TASK_FILE;
use crate::{Error, Result};

const FILES: &[(&str, &str)] = &[
    (".gitignore", "/target\n/Cargo.lock\n"),
    ("Cargo.toml", include_str!("Cargo.toml.in")),
    ("src/lib.rs", include_str!("lib.rs.in")),
    ("src/stats.rs", include_str!("stats.rs.in")),
    ("src/words.rs", include_str!("words.rs.in")),
    ("tests/tally.rs", include_str!("tally.rs.in")),
];

/// Makes the sample repository in a folder that is missing or empty. Its task is in [`TASK_FILE`].
pub async fn create_demo(dir: impl AsRef<Path>, environment: Environment) -> Result<Repository> {
    let dir = dir.as_ref();
    if dir.exists() && !dir.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::input(format!("{} is not an empty folder", dir.display()))
            .with_hint("name a new one"));
    }
    std::fs::create_dir_all(dir).map_err(|error| Error::io(dir, error))?;
    let task = task::text(dir, &environment);
    for (name, text) in FILES.iter().chain(&[(TASK_FILE, &*task)]) {
        let path = dir.join(name);
        let written = std::fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| Error::io(&path, error))?;
    }
    Ok(Repository::create(dir, environment, "Count words and summarise numbers").await?)
}
