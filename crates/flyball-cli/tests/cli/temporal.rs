//! Worker processes in folders of their own, a bare repository between them, and a real server.

use std::process::{Child, Stdio};

use flyball_tests::free_port;
use flyball_tests::server::Server;
use flyball_tests::temporal::{ADDRESS, DevServer, PROGRAM, setting};
use serde_json::json;

use crate::sandbox::{Ran, Sandbox, each, is_alive, task, wait_until};
use crate::scripted::{agreeable, model_task, sent_by};

struct Fleet {
    sandbox: Sandbox,
    place: String,
    workers: Vec<Child>,
}

impl Fleet {
    fn new(sandbox: Sandbox, address: &str) -> Self {
        sandbox.git("init --quiet --bare ../remote.git");
        let queue = format!("cli-{}", fastrand::u64(..));
        let place = format!("--temporal {address} --queue {queue} --remote ../remote.git");
        Self { sandbox, place, workers: Vec::new() }
    }

    /// Its repository starts empty.
    fn hire(&mut self, name: &str) {
        self.sandbox.git(&format!("init --quiet ../{name}"));
        let args =
            format!("-C ../{name} --checkouts ../{name}-work worker --slots 2 {}", self.place);
        let mut worker = self.sandbox.command(&args);
        worker.env("FLYBALL_POOLS", self.sandbox.path("state/flyball/pools.db"));
        self.workers.push(worker.stderr(Stdio::inherit()).spawn().unwrap());
    }

    fn flyball(&self, args: &str) -> Ran {
        self.sandbox.flyball(&format!("{args} {}", self.place))
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for worker in &mut self.workers {
            let _ = worker.kill();
            let _ = worker.wait();
        }
    }
}

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn a_task_outlasts_a_killed_worker_and_a_restarted_server() {
    let paid = |id: &str, script: &str| {
        format!(
            "max_usd = 0.10\nrun = '''echo {id} $FLYBALL_KEY $$ $PWD >> $OUT/calls; {script}; \
             echo '{{\"usd\": 0.03}}' > $FLYBALL_USAGE'''"
        )
    };
    let hangs_once = "mkdir $OUT/hung && sleep 600; cat a b > c";
    let sandbox = Sandbox::with_task(&task(
        "checks = ['test \"$(cat d)\" = \"$(printf \"a\\nb\\nd\")\"']\nbudget = { usd = 0.30 }\nparallel = 2",
        &[
            ("a", &paid("a", "echo a > a")),
            ("b", &paid("b", "echo b > b")),
            ("c", &format!("after = ['a', 'b']\n{}", paid("c", hangs_once))),
            ("d", &format!("after = ['c']\n{}", paid("d", "(cat c; echo d) > d"))),
        ],
    ));
    let mut server = DevServer::start(setting(PROGRAM), &sandbox.path(""));
    let mut fleet = Fleet::new(sandbox, &server.address());
    fleet.hire("one");
    fleet.hire("two");
    let client =
        fleet.sandbox.spawn(&format!("run ../t.toml --json --heartbeat 8 {}", fleet.place));

    wait_until(|| fleet.sandbox.path("hung").exists());
    let hung = fleet.sandbox.lines("calls").pop().unwrap();
    let (victim, survivor) = if hung.contains("one-work") { (0, "two") } else { (1, "one") };
    fleet.workers[victim].kill().unwrap();
    server.restart();
    let run =
        Ran::from(client.wait_with_output().unwrap()).exits(0).says("stopped answering").json();

    let calls = fleet.sandbox.lines("calls");
    let mut calls: Vec<Vec<_>> = calls.iter().map(|line| line.split(' ').collect()).collect();
    calls.sort_by_key(|call| call[0]);
    assert_eq!(calls.iter().map(|call| call[0]).collect::<String>(), "abccd");
    assert_eq!(calls[2][1], calls[3][1], "the call in doubt keeps its key");
    assert!(calls[3][3].contains(&format!("{survivor}-work")) && !is_alive(calls[2][2]));
    assert_eq!((&run["spend"]["usd"], &run["presumed"]["usd"]), (&json!(0.22), &json!(0.1)));
    assert_eq!(each(&run, "attempts"), [1, 1, 1, 1]);

    let git = |args| fleet.sandbox.git(args);
    assert_eq!(fleet.sandbox.branch_files(), "README a b c d");
    assert_eq!(
        (git("show flyball/t:d"), git("rev-list --count main..flyball/t")),
        ("a\nb\nd".into(), "4".into())
    );
    let on_remote = git("-C ../remote.git for-each-ref --format=%(refname)");
    assert!(on_remote.lines().all(|name| name.starts_with("refs/flyball/runs/t/")), "{on_remote}");
    assert_eq!(git("-C ../one branch") + &git("-C ../two branch"), "");

    fleet.flyball("clean t").exits(0);
    assert_eq!(git("-C ../remote.git for-each-ref"), "");
}

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn a_run_is_answered_refunded_read_and_cancelled_from_the_command_line() {
    let needs_a_note = "max_usd = 0.10\nrun = 'grep -q pleas[e] && touch a'";
    let top = "checks = ['test -f a']\nbudget = { usd = 0.25 }\nloop = { max_retries = 1 }";
    let sandbox = Sandbox::with_task(&task(top, &[("a", needs_a_note)]));
    let mut fleet = Fleet::new(sandbox, &setting(ADDRESS));
    fleet.flyball("run ../t.toml").exits(1).says("no worker answers on queue `cli-");
    fleet.hire("one");

    fleet.flyball("run ../t.toml").exits(3).says("--retry 'NOTE' --temporal 127.0.0.1");
    fleet.flyball("-C ../one worker").exits(2).says("has a worker already");
    fleet.flyball("answer t --approve").exits(2).says("cannot be approved");
    fleet.flyball("answer t --retry please").exits(0);
    // On another queue the run looks gone, but its commits are still needed.
    let astray = format!("clean t {}", fleet.place.replace("cli-", "other-"));
    fleet.sandbox.flyball(&astray).exits(2).says("pass --force");
    assert_ne!(fleet.sandbox.git("-C ../remote.git for-each-ref"), "");
    fleet.flyball("resume t").exits(4).says("--budget 0.3");
    fleet.flyball("resume t --budget 0.3 --detach").exits(0);
    wait_until(|| fleet.flyball("show t --json").exits(0).json()["status"] == "done");
    fleet.flyball("show t").exits(0).says("flyball resume t --temporal");
    fleet.flyball("diff t").exits(0).says("diff --git a/a b/a");
    fleet.sandbox.git("branch flyball/t");
    fleet.flyball("resume t").exits(1).says("holds other work");
    fleet.sandbox.git("branch -D flyball/t");
    // The result must not go with the refs.
    fleet.flyball("clean t").exits(0);
    assert_eq!(fleet.sandbox.branch_files(), "README a");
    fleet.flyball("resume t").exits(0);
    fleet.flyball("log t").exits(0).says("was answered");
    fleet.sandbox.flyball("show t").exits(2).says("there is no run `t`");

    assert_eq!(fleet.flyball("run ../t.toml --json").exits(3).json()["id"], "t-2");
    assert_eq!(fleet.flyball("cancel t-2 --json").exits(0).json()["status"], "cancelled");
    fleet.flyball("resume t-2").exits(130);
    fleet.sandbox.flyball(&astray.replace("clean t", "clean t-2 --force")).exits(0);
    assert_eq!(fleet.sandbox.git("-C ../remote.git for-each-ref"), "");
}

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn a_scripted_model_plans_votes_and_implements_across_workers() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    let sandbox = Sandbox::with_task(&model_task("checks = ['test -f made']", "openai", &server));
    let mut fleet = Fleet::new(sandbox, &setting(ADDRESS));
    fleet.hire("one");
    fleet.hire("two");
    fleet.flyball("run ../t.toml").exits(0);
    assert_eq!(fleet.sandbox.branch_files(), "README made");
    assert_eq!(["plan", "implement", "review"].map(|node| sent_by(&server, node).len()), [1, 2, 1]);
}

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn a_worker_with_another_remote_is_named_and_the_id_stays_free() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", "run = 'touch a'")]));
    let mut fleet = Fleet::new(sandbox, &setting(ADDRESS));
    fleet.hire("one");
    fleet.sandbox.git("init --quiet --bare ../other.git");
    let astray = format!("run ../t.toml --id t {}", fleet.place.replace("remote.git", "other.git"));
    fleet.sandbox.flyball(&astray).exits(2).says("cannot serve the run: a commit of run `t`");
    fleet.flyball("run ../t.toml --id t").exits(0);
}

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn what_is_missing_is_named() {
    let top = "checks = ['true']\ncopy = ['.env']";
    let sandbox = Sandbox::with_task(&task(top, &[("a", "run = 'touch a'")]));
    let (address, nobody) = (setting(ADDRESS), format!("127.0.0.1:{}", free_port()));
    sandbox
        .flyball(&format!("show t --temporal {nobody}"))
        .exits(1)
        .says("no Temporal server answers");
    sandbox.flyball(&format!("run ../t.toml --temporal {address}")).exits(2).says("--remote");
    let unreadable = sandbox.flyball(&format!("worker --temporal {address} --remote ../nowhere"));
    unreadable.exits(2).says("the remote cannot be read");

    let mut fleet = Fleet::new(sandbox, &address);
    fleet.hire("one");
    fleet.flyball("run ../t.toml").exits(2).says("cannot serve the run: there is no file");
    assert_eq!(fleet.sandbox.git("-C ../remote.git for-each-ref"), "");
    fleet
        .sandbox
        .flyball("run ../t.toml --queue any")
        .exits(2)
        .says("--queue is for a run on Temporal");
}

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn workers_keep_a_run_within_the_pool_that_they_share() {
    let mut fleet =
        Fleet::new(Sandbox::with_task(&crate::pools::paid_task("", 3)), &setting(ADDRESS));
    fleet.sandbox.flyball("pool set p --usd 0.25").exits(0);
    fleet.hire("one");
    fleet.flyball("run ../t.toml --id t --pool q").exits(2).says("the pools are `p`");
    fleet.flyball("run ../t.toml --id t --pool p").exits(4).says("pool `p` has $0.05 left");
    assert_eq!(fleet.sandbox.lines("paid").len(), 2);
}
