//! The soak test at a small size. Its paid server is scripted.

use std::process::Command;

fn soak(store: &str) {
    let mut soak = Command::new(env!("CARGO_BIN_EXE_xtask"));
    assert!(soak.args(["soak", store, "--runs=200"]).status().unwrap().success());
}

#[test]
fn six_processes_on_sqlite_pass_no_pool_and_repeat_no_call() {
    soak("sqlite");
}

#[cfg(feature = "postgres")]
mod postgres {
    #[test]
    #[ignore = "needs Postgres: `cargo xtask services postgres`"]
    fn three_hosts_pass_no_pool_and_repeat_no_call() {
        super::soak("postgres");
    }
}
