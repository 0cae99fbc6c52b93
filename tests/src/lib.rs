//! Tests that span crates are in `tests/`. The examples in the manual are this crate's doctests.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/composing.md")]
#[doc = include_str!("../../docs/coworker.md")]
#[doc = include_str!("../../docs/meter.md")]
#[doc = include_str!("../../docs/models.md")]
#[doc = include_str!("../../docs/operations.md")]
#[doc = include_str!("../../docs/pools.md")]
#[doc = include_str!("../../docs/reasoning.md")]
#[doc = include_str!("../../docs/service.md")]
#[doc = include_str!("../../docs/testing.md")]
#[doc = include_str!("../../docs/tool-loop.md")]
#[doc = include_str!("../../docs/tracing.md")]
struct Manual;

#[cfg(feature = "browser")]
pub mod browser;
pub mod fixture;
pub mod fuzz;
#[cfg(unix)]
pub mod gitea;
pub mod pools;
#[cfg(unix)]
pub mod postgres;
pub mod proxy;
pub mod server;
pub mod temporal;

/// The README and the pages under `docs/`.
pub fn manual_pages() -> Vec<std::path::PathBuf> {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages =
        root.join("docs").read_dir().expect("the docs").map(|entry| entry.expect("a page").path());
    pages
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([root.join("README.md")])
        .collect()
}

/// Whether a process runs, and is no zombie.
pub fn is_alive(pid: &str) -> bool {
    // A small Linux system has no `ps`.
    let state = if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.rsplit(')').next().unwrap_or_default().to_owned()
    } else {
        let ps = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output();
        String::from_utf8_lossy(&ps.expect("ps").stdout).into_owned()
    };
    state.trim().chars().next().is_some_and(|state| state != 'Z')
}

/// A port on loopback that nothing listens on.
pub fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0");
    listener.and_then(|it| it.local_addr()).expect("a port").port()
}
