use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::pools::paid_task;
use crate::sandbox::{Ran, Sandbox, signal, task, wait_until};

#[track_caller]
fn await_status(sandbox: &Sandbox, run: &str, status: &str) {
    wait_until(|| sandbox.flyball(&format!("show {run} --json")).json()["status"] == status);
}

fn stop(host: std::process::Child) -> Ran {
    signal("-TERM", &host);
    Ran::from(host.wait_with_output().unwrap()).exits(0)
}

#[test]
fn a_host_takes_runs_that_are_queued_answered_or_given_room() {
    let sandbox = Sandbox::with_task(&paid_task("pool = 'p'", 2));
    sandbox.flyball("pool set p --usd 0.10").exits(0);
    sandbox.flyball("run ../t.toml --enqueue").exits(0).says("Run t: queued").says("flyball host");
    assert_eq!(sandbox.flyball("runs --json").json()[0]["is_ready"], true);
    assert_eq!(sandbox.lines("paid").len(), 0);

    let host = sandbox.spawn("host");
    await_status(&sandbox, "t", "out_of_budget");
    sandbox.flyball("pool set p --usd 1").exits(0);
    await_status(&sandbox, "t", "done");
    assert_eq!((sandbox.branch_files(), sandbox.lines("paid").len()), ("README c0 c1".into(), 2));

    let needs_a_note = "run = 'grep -q pleas[e] && touch a'";
    let top = "checks = ['test -f a']\nloop = { max_retries = 1 }";
    let sandbox = sandbox.task(&task(top, &[("a", needs_a_note)]));
    sandbox.flyball("run ../t.toml --id asks").exits(3);
    sandbox.flyball("answer asks --retry please").exits(0);
    await_status(&sandbox, "asks", "done");
    stop(host).says("Run t: out of budget, at $0.10").says("Run asks: done");
}

#[test]
fn a_host_lets_a_call_finish_at_sigterm_and_the_next_recovers_from_a_kill() {
    let waits = |file: &str| {
        format!(
            "max_usd = 0.10\nrun = 'echo {file} >> $OUT/began; until test -e $OUT/{file}; do sleep 0.05; done; touch {file}'"
        )
    };
    let children = [("a", &*waits("a")), ("b", &format!("after = ['a']\n{}", waits("b")))];
    let sandbox = Sandbox::with_task(&task("checks = ['true']\nbudget = { usd = 1 }", &children));
    sandbox.flyball("run ../t.toml --enqueue").exits(0);

    let mut host = sandbox.spawn("host --grace 600");
    wait_until(|| sandbox.lines("began") == ["a"]);
    signal("-TERM", &host);
    let log = BufReader::new(host.stderr.as_mut().unwrap()).lines();
    assert!(log.map(Result::unwrap).any(|line| line.starts_with("Stopping")));
    std::fs::write(sandbox.path("a"), "").unwrap();
    Ran::from(host.wait_with_output().unwrap()).exits(0).says("Run t: queued");
    assert_eq!(sandbox.lines("began"), ["a"]);

    let mut host = sandbox.spawn("host");
    wait_until(|| sandbox.lines("began") == ["a", "b"]);
    host.kill().and_then(|()| host.wait()).unwrap();
    let host = sandbox.spawn("host");
    wait_until(|| sandbox.lines("began") == ["a", "b", "b"]);
    std::fs::write(sandbox.path("b"), "").unwrap();
    await_status(&sandbox, "t", "done");
    stop(host);
    assert_eq!(sandbox.flyball("show t --json").json()["spend"]["usd"], json!(0.3));
}
