//! Faults of the machine, and slips around it, cost no work and no retry.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use flyball_tests::server::Server;
use serde_json::json;

use crate::sandbox::{Ran, Sandbox, each, first_on_path, is_alive, signal, task, wait_until};
use crate::scripted::{agreeable, model_task, sent_by};

/// The worker notes that it has run, and waits for the file `go`.
const WAITS: &str = "run = 'echo $$ >> $OUT/runs; until test -e $OUT/go; do echo >> $OUT/ticks; sleep 0.05; done; touch a $OUT/finished'";

/// Makes a `git` in `bin` that cannot add files once there is a file `full`.
const FAILING_GIT: &str = r#"mkdir ../bin; cat > ../bin/git <<END
#!/bin/sh
case " \$* " in *" add "*) test -e '$OUT/full' && { echo 'fatal: unable to write: No space left on device' >&2; exit 128; } esac
exec '$(command -v git)' "\$@"
END
chmod +x ../bin/git"#;

fn started(top: &str) -> (Sandbox, std::process::Child) {
    let sandbox = Sandbox::with_task(&task(&format!("checks = ['true']\n{top}"), &[("a", WAITS)]));
    let flyball = sandbox.spawn("run ../t.toml --json");
    wait_until(|| !sandbox.lines("ticks").is_empty());
    (sandbox, flyball)
}

fn wait_until_still(sandbox: &Sandbox) {
    wait_until(|| {
        let ticks = sandbox.lines("ticks").len();
        std::thread::sleep(Duration::from_millis(700));
        ticks == sandbox.lines("ticks").len()
    });
}

#[test]
fn time_for_which_the_driver_is_suspended_counts_against_no_limit() {
    let (sandbox, flyball) = started("command_minutes = 0.1\nbudget.minutes = 0.2");
    signal("-STOP", &flyball);
    sandbox.shell("touch ../go; sleep 12");
    signal("-CONT", &flyball);
    let run = Ran::from(flyball.wait_with_output().unwrap()).exits(0).json();
    assert_eq!((each(&run, "attempts"), sandbox.lines("runs").len()), (vec![json!(1)], 1));
}

#[test]
fn ctrl_z_suspends_the_workers_too_and_they_go_on_with_the_run() {
    let (sandbox, flyball) = started("");
    signal("-TSTP", &flyball);
    wait_until_still(&sandbox);
    sandbox.shell("touch ../go; sleep 0.3; test ! -e ../finished");
    signal("-CONT", &flyball);
    Ran::from(flyball.wait_with_output().unwrap()).exits(0);
    assert_eq!(sandbox.lines("runs").len(), 1);
}

#[test]
fn the_workers_of_a_suspended_run_end_when_it_is_cancelled_or_killed() {
    for (stop, cancels) in [("-TSTP", true), ("-STOP", true), ("-TSTP", false)] {
        let (sandbox, mut flyball) = started("");
        signal(stop, &flyball);
        if cancels {
            std::thread::sleep(Duration::from_millis(200));
            sandbox.flyball("cancel t").exits(0);
        } else {
            wait_until_still(&sandbox);
            flyball.kill().unwrap();
        }
        wait_until(|| !is_alive(&sandbox.lines("runs")[0]));
        assert_eq!(flyball.wait().unwrap().code(), cancels.then_some(130));
    }
}

/// `real_tools.rs` has a disk that is really full.
#[test]
fn work_that_git_cannot_store_is_kept_and_committed_later_at_no_cost() {
    let worker = "run = 'echo >> $OUT/runs; echo paid > a; touch $OUT/full'\nmax_usd = 0.5";
    let sandbox =
        Sandbox::with_task(&task("checks = ['test -f a']\nbudget.usd = 0.5", &[("a", worker)]));
    sandbox.shell(FAILING_GIT);
    let run = sandbox.run_with_programs(&sandbox.path("bin")).exits(1).says("No space left").json();
    assert_eq!(run["status"], "error");
    let mut again = sandbox.command("resume t");
    Ran::from(again.env("PATH", first_on_path(&sandbox.path("bin"))).output().unwrap())
        .exits(1)
        .says("it is kept in");

    sandbox.flyball("clean").exits(0);
    let run = sandbox.flyball("resume t --json").exits(0).json();
    assert_eq!((each(&run, "attempts"), &run["spend"]["usd"]), (vec![json!(1)], &json!(0.5)));
    assert_eq!(
        (sandbox.lines("runs").len(), sandbox.git("show flyball/t:a")),
        (1, "paid".to_owned())
    );
    assert_eq!(sandbox.path("checkouts").read_dir().unwrap().count(), 0);
}

#[test]
fn a_worker_that_failed_on_a_full_disk_goes_on_from_its_files() {
    let worker = "run = 'test -e half && exec mv half whole; touch half $OUT/full; exit 1'";
    let sandbox = Sandbox::with_task(&task("checks = ['test -f whole']", &[("a", worker)]));
    sandbox.shell(FAILING_GIT);
    sandbox.run_with_programs(&sandbox.path("bin")).exits(1).says("it is kept in");
    assert_eq!(each(&sandbox.flyball("resume t --json").exits(0).json(), "attempts"), [1]);
}

#[test]
fn a_test_that_only_speaks_of_a_quota_is_no_fault_of_the_machine() {
    let top = "checks = ['test -f a || ! echo Disk quota exceeded']";
    Sandbox::with_task(&task(top, &[("a", "run = 'touch a'")])).run().exits(0);
}

#[test]
fn a_reply_that_arrives_while_the_driver_is_suspended_is_used() {
    let (is_stopped, planned) = (Arc::new(Barrier::new(2)), AtomicBool::new(false));
    let barrier = is_stopped.clone();
    let server = Server::start(move |request| {
        if !planned.swap(true, Ordering::SeqCst) {
            barrier.wait();
        }
        request.reply(agreeable(request))
    });
    let task = model_task("checks = ['test -f made']", "openai", &server) + "timeout_seconds = 4";
    let sandbox = Sandbox::with_task(&task);
    let flyball = sandbox.spawn("run ../t.toml --json");
    wait_until(|| !server.received().is_empty());
    signal("-STOP", &flyball);
    is_stopped.wait();
    std::thread::sleep(Duration::from_secs(5));
    signal("-CONT", &flyball);
    let run = Ran::from(flyball.wait_with_output().unwrap()).exits(0).json();
    assert_eq!((&run["presumed"]["tokens"], sent_by(&server, "plan").len()), (&json!(0), 1));
}

#[test]
fn a_file_that_git_objects_to_is_still_the_works_fault() {
    let worker = "run = 'touch a; rm -rf git~1; test $FLYBALL_ATTEMPT = 2 || { mkdir git~1; touch git~1/x; }'";
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", worker)]));
    assert_eq!(each(&sandbox.run().exits(0).json(), "attempts"), [2]);
}

#[test]
fn a_repository_that_moves_under_a_run_keeps_its_work_and_its_checkouts() {
    let (sandbox, flyball) = started("");
    sandbox.shell(r#"mv "$PWD" ../moved; touch $OUT/go; mkdir "$OUT/my répo""#);
    Ran::from(flyball.wait_with_output().unwrap()).exits(1);
    sandbox.shell("cp -R ../moved ../copied");
    sandbox.flyball("-C ../moved show t").exits(0);
    sandbox.flyball("-C ../copied clean").exits(0).says("nothing to remove");

    let run = sandbox.flyball("-C ../moved resume t --json").exits(0).json();
    assert_eq!((each(&run, "attempts"), sandbox.lines("runs").len()), (vec![json!(1)], 1));
    assert_eq!(sandbox.path("checkouts").read_dir().unwrap().count(), 0);
}

#[test]
fn a_deleted_branch_is_reported_as_deleted_with_the_way_back() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", "run = 'touch a'")]));
    assert_eq!(sandbox.run().exits(0).json()["branch_is_deleted"], false);
    sandbox.git("branch -D flyball/t");
    sandbox.flyball("show t").says("flyball/t was deleted");
    assert!(!sandbox.flyball("show t --markdown").stdout.contains("on the branch"));
    sandbox.shell(sandbox.flyball("resume t --json").json()["next"][1].as_str().unwrap());
    assert_eq!(sandbox.branch_files(), "README a");
}

#[test]
fn runs_that_start_together_get_different_ids() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", "run = 'touch a'")]));
    let runs = ["", "", "", " --state ../other", " --state ../other"]
        .map(|state| sandbox.spawn(&format!("run ../t.toml --json{state}")));
    let mut ids = runs
        .map(|run| Ran::from(run.wait_with_output().unwrap()).exits(0).json()["id"].to_string());
    ids.sort();
    assert_eq!(ids.concat(), r#""t""t-2""t-3""t-4""t-5""#);
}

#[test]
fn a_mistyped_state_folder_is_not_made_by_a_command_that_only_reads() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", "run = 'touch a'")]));
    sandbox.flyball("--state ../state run ../t.toml").exits(0).says("made the new state folder");
    for command in ["runs", "show t", "resume t", "clean", "proposals list", "coworker inbox"] {
        sandbox
            .flyball(&format!("--state ../stat {command}"))
            .exits(2)
            .says("no state folder ../stat");
    }
    assert!(!sandbox.path("stat").exists());
}

#[test]
fn a_new_fork_says_that_it_has_not_started() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", "run = 'touch a'")]));
    sandbox.run().exits(0);
    sandbox.flyball("fork t --at a:implement").exits(0).says("Run t-fork: not started");
    sandbox.flyball("runs").exits(0).says("not started");
    sandbox.flyball("resume t-fork").exits(0).says("Run t-fork: done");
}

#[test]
fn clean_and_a_driver_that_is_starting_keep_out_of_each_others_way() {
    let sandbox = Sandbox::with_task(&task("checks = ['false']", &[("a", "run = 'touch a'")]));
    sandbox.run().exits(3);
    let lock = std::fs::File::open(sandbox.repo().join(".git/flyball/ids/t")).unwrap();
    lock.lock_shared().unwrap();
    sandbox.flyball("clean").exits(0).says("nothing to remove");

    lock.lock().unwrap();
    let mut resume = sandbox.spawn("resume t");
    std::thread::sleep(Duration::from_secs(1));
    assert!(resume.try_wait().unwrap().is_none());
    drop(lock);
    assert_eq!(resume.wait().unwrap().code(), Some(3));
    sandbox.flyball("clean").exits(0).says("Removed the checkouts of t");
}
