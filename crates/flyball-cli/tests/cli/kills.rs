use std::collections::HashSet;
use std::process::Stdio;
use std::time::Duration;

use crate::sandbox::{Ran, Sandbox, each, is_alive, signal, task, wait_until};

/// Children that pay, start processes of their own, depend on each other, conflict and retry.
fn busy_task() -> String {
    let worker = |work: &str| {
        format!(
            "max_usd = 0.02\nrun = '''echo $$ >> $OUT/pids; sleep 600 & echo $! >> $OUT/pids
             echo $FLYBALL_CHILD >> $OUT/paid; sleep 0.1; {work}
             echo '{{\"usd\": 0.01}}' > $FLYBALL_USAGE'''"
        )
    };
    let own_file = worker("echo $FLYBALL_CHILD >> $FLYBALL_CHILD");
    let shared_file = worker("echo $FLYBALL_CHILD >> README");
    task(
        "checks = ['test -f README']\nsetup = ['touch made-by-setup']\nparallel = 3\n[budget]\nusd = 100",
        &[
            ("a", &own_file),
            ("b", &format!("{own_file}\nafter = ['a']")),
            ("c", &shared_file),
            ("d", &shared_file),
            ("e", &format!("{own_file}\nchecks = ['test $(wc -l < e) = 2']")),
            ("f", &format!("{own_file}\nafter = ['b', 'e']")),
        ],
    )
}

#[test]
fn kill_9_at_random_moments_loses_no_finished_work_and_leaves_no_process() {
    let undisturbed = Sandbox::with_task(&busy_task());
    let attempts = each(&undisturbed.run().exits(0).json(), "attempts");
    let tree = undisturbed.git("rev-parse flyball/t^{tree}");

    let rounds = std::env::var("FLYBALL_KILL_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let (sandbox, mut random) =
            (Sandbox::with_task(&busy_task()), fastrand::Rng::with_seed(seed));
        let (mut finished, mut kills) = (HashSet::new(), 0);
        let run = loop {
            let shown = sandbox.flyball("show t --json");
            let (args, paid_before) = (
                if shown.code == 0 { "resume t" } else { "run ../t.toml --id t" },
                sandbox.lines("paid").len(),
            );
            if shown.code == 0 {
                let run = shown.json();
                assert!(
                    run["spend"]["usd"].as_f64().unwrap() * 100.0 + 1e-6 >= paid_before as f64,
                    "seed {seed}: {run}"
                );
                if run["status"] == "done" {
                    break run;
                }
                assert_eq!(run["status"], "interrupted", "seed {seed}: {run}");
                let done = run["children"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|child| child["status"] == "done");
                // `d` is reopened for its conflict, and rightly runs again.
                finished.extend(
                    done.map(|child| child["id"].as_str().unwrap().to_owned())
                        .filter(|id| id != "d"),
                );
            }
            let mut driver =
                sandbox.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            // The allowance grows, so that the run ends on a slow machine too.
            std::thread::sleep(Duration::from_millis(random.u64(..250 + 10 * kills)));
            driver.kill().unwrap();
            driver.wait().unwrap();
            kills += 1;
            wait_until(|| !sandbox.lines("pids").iter().any(|pid| is_alive(pid)));
            std::fs::write(sandbox.path("pids"), "").unwrap();
            let repeated: Vec<_> = sandbox
                .lines("paid")
                .into_iter()
                .skip(paid_before)
                .filter(|id| finished.contains(id))
                .collect();
            assert_eq!(repeated, [""; 0], "seed {seed}");
        };
        assert!(kills > 2, "seed {seed} was hardly disturbed");
        assert_eq!(sandbox.git("rev-parse flyball/t^{tree}"), tree, "seed {seed}");
        assert_eq!(each(&run, "attempts"), attempts, "a crash used a retry, with seed {seed}");
        sandbox.git("fsck --no-dangling");
    }
}

/// Its worker waits until `$OUT/go` exists.
fn held_task() -> Sandbox {
    let held = "run = 'echo $$ >> $OUT/pids; until test -e $OUT/go; do sleep 0.05; done; touch a'\nmax_usd = 0.10";
    Sandbox::with_task(&task("checks = ['true']\n[budget]\nusd = 1", &[("a", held)]))
}

fn stop_with(name: &str, sandbox: &Sandbox) -> Ran {
    let driver = sandbox.spawn("run ../t.toml --json");
    wait_until(|| !sandbox.lines("pids").is_empty());
    signal(name, &driver);
    driver.wait_with_output().unwrap().into()
}

#[test]
fn of_two_resumes_at_once_one_drives_and_the_other_exits_2() {
    let sandbox = held_task();
    stop_with("-KILL", &sandbox);
    let mut drivers = [sandbox.spawn("resume t"), sandbox.spawn("resume t")];
    while drivers.iter_mut().all(|driver| driver.try_wait().unwrap().is_none()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    wait_until(|| sandbox.lines("pids").len() == 2);
    assert_eq!(sandbox.flyball("runs --json").json()[0]["status"], "running");
    std::fs::write(sandbox.path("go"), "").unwrap();

    let mut ran = drivers.map(|driver| Ran::from(driver.wait_with_output().unwrap()));
    ran.sort_by_key(|ran| ran.code);
    let [winner, loser] = ran;
    winner.exits(0);
    loser.exits(2).says("another driver");
    assert_eq!(sandbox.lines("pids").len(), 2);
}

#[test]
fn ctrl_c_and_sigterm_interrupt_and_resume_goes_on() {
    for signal in ["-INT", "-TERM"] {
        let sandbox = held_task();
        let run = stop_with(signal, &sandbox).exits(130).json();
        assert_eq!(
            (run["status"].as_str(), run["presumed"]["usd"].as_f64()),
            (Some("interrupted"), Some(0.1))
        );
        assert!(!is_alive(&sandbox.lines("pids")[0]));
        std::fs::write(sandbox.path("go"), "").unwrap();
        assert_eq!(each(&sandbox.flyball("resume t --json").exits(0).json(), "attempts"), [1]);
    }
}

#[test]
fn cancel_reaches_a_live_driver_and_is_final() {
    let sandbox = held_task();
    let driver = sandbox.spawn("run ../t.toml");
    wait_until(|| !sandbox.lines("pids").is_empty());
    assert_eq!(sandbox.flyball("cancel t --json").exits(0).json()["status"], "cancelled");
    Ran::from(driver.wait_with_output().unwrap()).exits(130);
    assert!(!is_alive(&sandbox.lines("pids")[0]));
    sandbox.flyball("resume t").exits(130).says("cancelled");
    assert_eq!(sandbox.lines("pids").len(), 1);
}

#[test]
fn a_command_that_never_exits_is_ended_with_all_it_started() {
    let hanging = "run = 'sleep 600 & echo $! >> $OUT/pids; echo my last words; wait'";
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\ncommand_minutes = 0.02\n[loop]\nmax_retries = 1",
        &[("a", hanging)],
    ));
    sandbox.run().exits(3).says("ran past its time limit\\nmy last words");
    assert_eq!(
        sandbox.lines("pids").iter().map(|pid| is_alive(pid)).collect::<Vec<_>>(),
        [false, false]
    );
}
