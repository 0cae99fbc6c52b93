//! Tests that span crates are in `tests/`. The examples in the manual are this crate's doctests.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guides/composing.md")]
#[doc = include_str!("../../docs/guides/coworker.md")]
#[doc = include_str!("../../docs/guides/meter.md")]
#[doc = include_str!("../../docs/guides/models.md")]
#[doc = include_str!("../../docs/guides/operations.md")]
#[doc = include_str!("../../docs/guides/pools.md")]
#[doc = include_str!("../../docs/guides/reasoning.md")]
#[doc = include_str!("../../docs/guides/service.md")]
#[doc = include_str!("../../docs/guides/testing.md")]
#[doc = include_str!("../../docs/guides/tool-loop.md")]
#[doc = include_str!("../../docs/guides/tracing.md")]
#[doc = include_str!("../../docs/tutorials/rust-agent.md")]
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

/// The README, the changelog and the pages under `docs/`.
pub fn manual_pages() -> Vec<std::path::PathBuf> {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the workspace");
    let folders = ["", "docs", "docs/tutorials", "docs/guides", "docs/reference"];
    let entries = folders.into_iter().flat_map(|it| root.join(it).read_dir().expect("a folder"));
    let paths = entries.map(|entry| entry.expect("a page").path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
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
