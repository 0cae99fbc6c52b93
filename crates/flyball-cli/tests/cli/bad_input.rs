use std::fmt::Write;

use crate::sandbox::{Sandbox, task};

const FINE: [(&str, &str); 1] = [("a", "run = 'touch a'")];

#[test]
fn a_mistyped_task_file_gets_the_cause_the_place_and_the_fix() {
    let top = |line: &str| task(&format!("checks = ['true']\n{line}"), &FINE);
    let children = |children: &[(&str, &str)]| task("checks = ['true']", children);
    let mut sandbox = Sandbox::new(&[]);
    let mut errors = String::new();
    for text in [
        top("protcet = ['tests']"),
        top("setup = 'make'"),
        top("[budget]\nusd = -1"),
        top("[budget]\nusd = 1e9"),
        top("[budget]\nusd = '$2'"),
        top("[budget]\nminutes = nan"),
        top("[budget]\nparallel = 2"),
        top("max_retries = 2"),
        top("[budget]\nrun = 'true'"),
        top("parallel = 0"),
        top("parallel\u{a0}= 2"),
        top("protect = ['[']"),
        top("copy = ['../secret']"),
        top("[loop]\nmax_retries = 0"),
        top("[loop.gates.vote]\npanel = 5"),
        top("[loop.node_overrides.quality]\ngate = 'lenient'"),
        task("checks = []", &FINE),
        task("checks = [“true”]", &FINE),
        children(&[]),
        children(&[("a", "")]),
        children(&[("../a", "run = 'true'")]),
        children(&[FINE[0], FINE[0]]),
        children(&[("a", "run = 'true'\nafter = ['z']")]),
        children(&[("a", "run = 'true'\nafter = ['b']"), ("b", "run = 'true'\nafter = ['a']")]),
        children(&FINE).replace("[[child]]", "[child]"),
    ] {
        sandbox = sandbox.task(&text);
        writeln!(errors, "{}", sandbox.run().exits(2).stderr).unwrap();
    }
    insta::assert_snapshot!(errors);
    assert_eq!(sandbox.flyball("runs --json").stdout, "[]\n");
}

#[test]
fn a_file_saved_on_windows_runs() {
    let sandbox = Sandbox::with_task(&format!(
        "\u{feff}{}",
        task("checks = ['true']", &[("a", "run = '''\ntouch a\ntouch b\n'''")])
            .replace('\n', "\r\n")
    ));
    sandbox.run().exits(0);
    assert_eq!(sandbox.branch_files(), "README a b");
}

#[test]
fn limits_on_size_are_stated() {
    let ids: Vec<_> = (0..10_001).map(|n| format!("c{n}")).collect();
    let children: Vec<_> = ids.iter().map(|id| (id.as_str(), "run = 'true'")).collect();
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    sandbox.run().exits(2).says("over the limit of 10000");
    sandbox.flyball("replay /dev/zero").exits(2).says("over the limit of 512 MiB");
    sandbox.flyball("run /dev/zero").exits(2).says("over the limit of 4 MiB");
}

#[test]
fn a_thousand_paths_can_be_protected_and_no_more() {
    let protecting = |count| {
        let paths: Vec<_> = (0..count).map(|n| format!("tests/some/module/test_{n}.py")).collect();
        Sandbox::with_task(&task(&format!("checks = ['true']\nprotect = {paths:#?}"), &FINE))
    };
    protecting(1_000).run().exits(0);
    protecting(1_001).run().exits(2).says("over 1,000 protected patterns");
}

#[test]
fn a_long_cycle_is_named_by_its_ends() {
    let ring: Vec<_> = (0..100)
        .map(|n| (format!("c{n}"), format!("run = 'true'\nafter = ['c{}']", (n + 1) % 100)))
        .collect();
    let children: Vec<_> = ring.iter().map(|(id, rest)| (id.as_str(), rest.as_str())).collect();
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    sandbox
        .run()
        .exits(2)
        .says("`c0` after `c1` after `c2` after `c3` after 93 others after `c97`");
}

#[test]
fn bad_arguments_exit_2_and_change_nothing() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &FINE));
    sandbox.flyball("run ../t.toml --id ../up").exits(2).says("not safe as an id");
    sandbox.flyball("run ../t.toml --budget -1").exits(2).says("not an amount of dollars");
    sandbox.flyball("run ../t.toml --budget 5000000").exits(2).says("million");
    sandbox.flyball("run missing.toml").exits(2).says("flyball init");
    for command in ["show", "resume", "log", "diff", "cancel", "clean"] {
        sandbox
            .flyball(&format!("{command} nope"))
            .exits(2)
            .says("no run `nope`")
            .says("flyball runs");
    }
    sandbox.git("branch flyball/taken");
    sandbox.flyball("run ../t.toml --id taken").exits(2).says("flyball/taken exists");
    sandbox.run().exits(0);
    sandbox.flyball("run ../t.toml --id t").exits(2).says("flyball resume t");
}

#[test]
fn a_folder_that_is_no_repository_or_has_no_commit_is_refused() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &FINE));
    sandbox
        .flyball("-C .. run ../t.toml")
        .exits(2)
        .says("not in a git repository")
        .says("git init");
    sandbox.git("init --quiet ../empty");
    sandbox.flyball("-C ../empty run ../t.toml").exits(2).says("has no commit");
}

#[test]
fn a_damaged_or_newer_database_is_refused_untouched() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &FINE));
    sandbox.run().exits(0);
    sandbox.run().exits(0);
    let path = sandbox.repo().join(".git/flyball/runs.db");
    let change = |sql: &str| rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    let is_refused = |why: &str| {
        let before = std::fs::read(&path).unwrap();
        sandbox.flyball("resume t").exits(2).says(why).says("nothing was changed");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    };

    change("UPDATE entries SET entry = replace(entry, 'A goal', 'A goat') WHERE key = 1");
    is_refused("entry 0 of its journal is damaged");
    sandbox.flyball("show t-2").exits(0);
    sandbox.flyball("clean t").exits(2).says("pass --force");
    sandbox.flyball("clean t --force").exits(0);
    change("PRAGMA user_version = 99");
    is_refused("format 99");
    std::fs::write(&path, "not a database, and longer than a header of one would be").unwrap();
    is_refused("not a database");
}

#[test]
fn a_disk_that_fills_up_stops_the_run_and_resume_finishes_it() {
    let ids: Vec<_> = (0..12).map(|n| format!("c{n}")).collect();
    let children: Vec<_> =
        ids.iter().map(|id| (id.as_str(), "run = 'touch $FLYBALL_CHILD'")).collect();
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    // A cap on the size of files fails writes as a full disk does, and needs no privileges.
    let mut capped = std::process::Command::new("sh");
    capped.args([
        "-c",
        "trap '' XFSZ; ulimit -f 250; exec \"$0\" run ../t.toml",
        env!("CARGO_BIN_EXE_flyball"),
    ]);
    capped.current_dir(sandbox.repo()).env("FLYBALL_CHECKOUTS", sandbox.path("checkouts"));
    capped.env("FLYBALL_POOLS", sandbox.path("pools.db"));
    crate::sandbox::Ran::from(capped.output().unwrap()).exits(1).says("free some space");
    sandbox.flyball("resume t").exits(0);
    assert_eq!(sandbox.git("rev-list --count main..flyball/t"), "12");
}

#[test]
fn a_worker_that_cannot_start_is_charged_once_and_uses_no_retry() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\nbudget.usd = 2",
        &[("a", "run = '. $OUT/script; touch a'\nmax_usd = 0.5")],
    ));
    std::fs::write(sandbox.path("script"), "exec ./mistyped").unwrap();
    let run = sandbox.run().exits(1).says("the worker cannot start").json();
    assert_eq!((&run["status"], &run["spend"]["usd"]), (&"error".into(), &0.5.into()));
    std::fs::write(sandbox.path("script"), "").unwrap();
    assert_eq!(sandbox.flyball("resume t --json").exits(0).json()["children"][0]["attempts"], 1);
}

#[test]
fn a_task_that_cannot_mean_what_it_says_gets_notes() {
    let top = "checks = ['true']\nprotect = ['REAMDE', 'README']\nbudget.usd = 0.5\nagent = 'own'\nagents.own.command = ['true']";
    let sandbox = Sandbox::with_task(&task(top, &[("a", "run = 'touch a'\nmax_usd = 1")]));
    let notes = sandbox.flyball("run ../t.toml --dry-run --json").exits(0).json()["notes"].take();
    let notes: Vec<_> = notes.as_array().unwrap().iter().filter_map(|it| it.as_str()).collect();
    assert_eq!(
        notes.into_iter().filter(|it| !it.starts_with("confined")).collect::<Vec<_>>(),
        [
            "an attempt reserves $1.00, which is more than the budget",
            "the agent is not used, as every child has a `run`",
            "the protected pattern `REAMDE` matches no committed file"
        ]
    );
}

#[test]
fn a_command_from_flags_has_a_bound_and_the_repositorys_protected_paths() {
    let sandbox = Sandbox::new(&[("flyball.toml", "protect = ['made']"), ("work", "touch made")]);
    let mut run =
        sandbox.command("run --goal g --check true --budget 0.15 --max-usd 0.1 --json --run");
    let ran = crate::sandbox::Ran::from(run.arg("sh work").output().unwrap());
    assert_eq!(ran.exits(4).says("this path is protected").json()["spend"]["usd"], 0.1);
}
