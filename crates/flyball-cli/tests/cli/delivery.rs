//! However a run stops, what has passed is on its branch, and its report can be trusted.

use serde_json::json;

use crate::sandbox::{Sandbox, each, paid, task};

fn chores(top: &str, scripts: &[(&str, &str)]) -> Sandbox {
    let children: Vec<_> = scripts.iter().map(|(id, script)| (*id, paid(script))).collect();
    let children: Vec<_> = children.iter().map(|(id, rest)| (*id, rest.as_str())).collect();
    Sandbox::with_task(&task(&format!("parallel = 1\n{top}"), &children))
}

#[test]
fn three_chores_under_a_budget_for_two_leave_a_checked_branch_and_more_money_adds_the_third() {
    let top = "checks = ['ls >> $OUT/checked']";
    let sandbox = chores(top, &[("a", "touch a"), ("b", "touch b"), ("c", "touch c")]);
    let run = sandbox.flyball("run ../t.toml --budget 0.50 --json").exits(4).json();
    assert_eq!(
        (sandbox.branch_files(), &run["checks"][0]["passed"]),
        ("README a b".into(), &json!(true))
    );
    assert_eq!(
        (run["commit"].as_str().unwrap(), &run["spend"]["usd"]),
        (&*sandbox.git("rev-parse flyball/t"), &json!(0.5))
    );
    assert_eq!(each(&run, "attempts"), [1, 1, 0]);
    assert!(sandbox.lines("checked").ends_with(&["README", "a", "b"].map(String::from)));
    sandbox.flyball("show").says("with 2 of 3 children so far");
    assert!(!sandbox.flyball("diff t").says("a/b b/b").stdout.contains("Not merged"));

    let checked = sandbox.lines("checked");
    sandbox.flyball("revise t --redo c=Now").exits(2).says("both runs would pay for it");
    sandbox.flyball("resume t").exits(4);
    assert_eq!(sandbox.lines("checked"), checked);
    let run = sandbox.flyball("resume t --budget 0.75 --json").exits(0).json();
    assert_eq!(
        (sandbox.branch_files(), &run["spend"]["usd"]),
        ("README a b c".into(), &json!(0.75))
    );
    assert_eq!(sandbox.lines("paid"), ["a", "b", "c"]);
}

#[test]
fn a_child_that_waits_holds_back_no_other_and_one_that_does_not_fit_is_left_out_with_the_reason() {
    let scripts = [
        ("a", "echo a >> README"),
        ("asks", "touch broken"),
        ("conflicts", "echo b >> README"),
        ("left", "touch left"),
        ("right", "touch right"),
    ];
    let sandbox =
        chores("checks = ['test ! -e broken && ! ls left right']\nbudget.usd = 9", &scripts);
    sandbox.run().exits(3);
    assert_eq!(sandbox.branch_files(), "README left");
    sandbox
        .flyball("show t")
        .says("conflicts is left out: the change conflicts with earlier children in README")
        .says("right is left out: the change fails on a fresh checkout");
    assert_eq!(sandbox.lines("paid"), ["a", "asks", "asks", "conflicts", "left", "right"]);
    sandbox.flyball("show t").says("a retry changed nothing");
    sandbox.flyball("answer t --approve").exits(2).says("cannot be approved");
    sandbox.flyball("cancel t").exits(0).says("flyball revise t");
    sandbox.flyball("show t").says("Branch   flyball/t at");
}

#[test]
fn a_branch_that_is_checked_out_or_has_other_work_is_never_moved() {
    let sandbox =
        chores("checks = ['true']", &[("a", "touch a"), ("b", "touch b"), ("c", "touch c")]);
    sandbox.flyball("run ../t.toml --budget 0.25").exits(4);
    sandbox.git("switch --quiet flyball/t");
    sandbox.flyball("resume t --budget 0.50").exits(4).says("is checked out in");
    sandbox.write("mine", "");
    sandbox.commit();
    sandbox.git("switch --quiet main");
    sandbox.flyball("resume t --budget 0.75").exits(1).says("holds other work");
    assert_eq!(sandbox.branch_files(), "README a mine");
    sandbox.git("branch --move flyball/t mine");
    sandbox.flyball("resume t").exits(0);
    assert_eq!((sandbox.branch_files(), sandbox.lines("paid").len()), ("README a b c".into(), 3));
}

#[test]
fn a_report_vouches_for_a_commit_and_says_what_has_moved() {
    let sandbox = chores(
        "checks = ['true']\nbudget.usd = 1",
        &[("a", "seq 3 > a; echo I was not sure of the window")],
    );
    sandbox.git("switch --quiet --create private");
    sandbox.write("secret", "");
    sandbox.commit();
    sandbox.flyball("run ../t.toml --base nowhere").exits(2).says("there is no commit `nowhere`");
    let ran = sandbox.flyball("run ../t.toml --base main").exits(0).says("Base     main at");
    ran.says("+3 -0 in a").says("it says: I was not sure of the window");
    assert_eq!(sandbox.branch_files(), "README a");
    sandbox.flyball("show t a").says("+3 -0  a").says("not sure");
    sandbox.flyball("diff t --stat").says("a      +3     -0       a");
    assert!(!sandbox.flyball("log t a").says("implement started").stdout.contains("integrate"));
    sandbox.flyball("log t b").exits(2).says("no child `b`");
    sandbox.flyball("runs").says("1/1   flyball/t  to review  A goal");

    let result = sandbox.git("rev-parse flyball/t");
    sandbox.git("branch --force flyball/t private");
    sandbox.git("branch --force main private");
    let report =
        sandbox.flyball("show t").says("which is not checked").says("it has gained 1 commit since");
    report.says(&format!("git merge {result:.12}")).says("revise t --onto main");
    sandbox.flyball("show t --markdown").says("which they say nothing about").says(&result[..10]);

    sandbox.git("switch --quiet main");
    sandbox
        .git(&format!("-c user.name=T -c user.email=t@localhost merge --quiet --squash {result}"));
    sandbox.commit();
    assert_eq!(sandbox.flyball("runs --json").json()[0]["result"], "merged");
}

#[test]
fn before_anything_has_passed_each_patch_is_named() {
    let sandbox = chores("checks = ['test ! -e a']\nbudget.usd = 1", &[("a", "touch a")]);
    sandbox.run().exits(3);
    sandbox.flyball("diff t").says("# Not merged: child a, which has not passed\ndiff --git");
}

#[test]
fn a_run_knows_its_repository_and_the_summary_has_those_of_all() {
    let (ours, theirs) =
        (chores("checks = ['true']", &[("a", "touch a"), ("b", "touch b")]), Sandbox::new(&[]));
    let state = format!("--state {}", ours.path("shared").display());
    let there = |args: &str| {
        ours.flyball_with(&format!("{state} {args} -C"), &[theirs.repo().to_str().unwrap()])
    };
    ours.flyball(&format!("{state} run ../t.toml --budget 0.25")).exits(4);
    there("run --id theirs --goal Tidy --check true --run date>made").exits(0);
    for command in [
        "show theirs",
        "diff theirs",
        "log theirs",
        "clean theirs",
        "revise theirs",
        "export theirs",
    ] {
        ours.flyball(&format!("{state} {command}")).exits(2).says("belongs to the repository");
    }
    ours.flyball(&format!("{state} clean --finished")).exits(0);
    assert_eq!(there("runs --json").json().as_array().unwrap().len(), 1);

    let summary = ours
        .flyball("summary --deliver cat>../told")
        .exits(0)
        .says("2 runs, for $0.25; 1 is not over.");
    let summary = summary
        .says("t: out of budget; 1 of 2 passed, for $0.25; flyball/t: to review")
        .says("theirs: done");
    let told: serde_json::Value = serde_json::from_str(&ours.lines("told")[0]).unwrap();
    assert_eq!(told["message"], summary.says("resume t --budget 0.50").stdout);
    ours.flyball("summary --deliver").exits(2).says("there is no delivery command");
}
