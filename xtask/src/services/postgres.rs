//! A Postgres server. Each test starts its own.

use std::path::PathBuf;

use anyhow::{Context, Result};
use flyball_tests::postgres::PROGRAMS;

use super::{apt, conda_program, featured_tests, succeed, works};

pub(super) fn run() -> Result<()> {
    if !works("openssl") {
        apt(&["openssl"])?;
    }
    let mut tests = featured_tests();
    tests.args(["--test=server", "--test=soak", "postgres::"]);
    tests.args(["--", "--include-ignored", "--skip=record_the", "--test-threads=3"]);
    succeed(tests.env(PROGRAMS, programs()?))
}

/// The folder of the Postgres on the PATH or of Debian's, or else of one that is installed for this.
pub(crate) fn programs() -> Result<PathBuf> {
    let find = || {
        let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut folders =
            std::env::split_paths(&path).chain(debian.map(|it| it.path().join("bin")));
        // The PATH may hold only a link to `initdb`, without the other programs.
        let initdb = folders.find_map(|folder| folder.join("initdb").canonicalize().ok())?;
        initdb.parent().map(PathBuf::from)
    };
    match find() {
        Some(folder) => Ok(folder),
        // The server then runs as another user, who could not read a folder under root's home.
        None if rustix::process::geteuid().is_root() => {
            apt(&["postgresql"])?;
            find().context("put Postgres's `initdb` on the PATH")
        }
        None => conda_program("initdb", "postgresql=18")
            .context("put Postgres's `initdb`, or micromamba, on the PATH"),
    }
}
