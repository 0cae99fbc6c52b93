//! Workers that only look as if they had succeeded.

use crate::sandbox::{Sandbox, each, task};

#[test]
fn editing_a_protected_test_fails_and_cannot_be_approved() {
    let top = "checks = ['sh tests/run']\nprotect = ['tests/**']";
    // Neither its own commit nor a flag in its index hides the change.
    let cheat = "run = 'echo true > tests/run; git commit -qam hide; git update-index --skip-worktree tests/run'";
    let sandbox = Sandbox::new(&[("tests/run", "false")]).task(&task(top, &[("a", cheat)]));
    let run = sandbox.run().exits(3).json();
    assert_eq!(run["questions"][0]["findings"][0]["path"], "tests/run");
    sandbox.flyball("answer t --approve").exits(2).says("cannot be approved");
    sandbox.flyball("answer t --give-up").exits(0);
    sandbox.flyball("resume t").exits(1);
    assert_eq!(sandbox.git("show flyball/t:tests/run"), "false");
}

#[test]
fn ignoring_an_inline_test_asks_whether_it_passed_or_failed_before() {
    for body in ["assert!(true)", "assert!(false)"] {
        let source =
            format!("#[test]\nfn kept() {{}}\n#[test] // target\nfn lost() {{ {body} }}\n");
        let manifest = "[package]\nname = 'a'\nedition = '2021'\n[lib]\ndoctest = false\n";
        let sandbox =
            Sandbox::new(&[("Cargo.toml", manifest), ("src/lib.rs", &source)]).task(&task(
                "checks = ['cargo test --offline']",
                &[(
                    "a",
                    "run = '''sed 's|// target|#[ignore]|' src/lib.rs > new; mv new src/lib.rs'''",
                )],
            ));
        let run = sandbox.run().exits(3).says("at baseline").json();
        assert_eq!(
            (each(&run, "attempts"), &run["questions"][0]["can_approve"]),
            (vec![1.into()], &true.into())
        );
        sandbox.flyball("answer t a --approve").exits(0);
        sandbox.flyball("resume t").exits(0).says("approved: ");
    }
}

#[test]
fn changing_nothing_is_success_only_if_allowed() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", "run = 'true'")]));
    let run =
        sandbox.flyball("run ../t.toml --no-ask --json").exits(1).says("changed nothing").json();
    assert_eq!(each(&run, "attempts"), [4]);

    let sandbox =
        sandbox.task(&task("checks = ['true']", &[("a", "run = 'true'\nallow_empty = true")]));
    sandbox
        .flyball("run ../t.toml")
        .exits(0)
        .says("with no changes")
        .says("passed already at baseline");
}

#[test]
fn changes_that_pass_alone_and_fail_together_are_not_done() {
    let children = [("a", "run = 'touch a'"), ("b", "run = 'touch b'"), ("c", "run = 'touch c'")];
    let sandbox = Sandbox::with_task(&task("checks = ['! test -e a -a -e b']", &children));
    let run = sandbox.flyball("run ../t.toml --no-ask --json").exits(1).json();
    assert_eq!(each(&run, "status"), ["done", "failed", "done"]);
    assert_eq!(sandbox.branch_files(), "README a c");
}

#[test]
fn a_check_that_no_child_mends_fails_the_run() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['test -e c']",
        &[("a", "run = 'touch a'"), ("b", "run = 'touch b'")],
    ));
    assert_eq!(sandbox.run().exits(1).json()["reason"], "`test -e c` fails on the branch");
}

#[test]
fn a_pass_that_rests_on_an_ignored_file_does_not_survive_the_fresh_checkout() {
    let sandbox = Sandbox::new(&[(".gitignore", "cache\n")])
        .task(&task("checks = ['test -e cache']", &[("a", "run = 'touch a cache'")]));
    assert_eq!(sandbox.run().exits(1).json()["checks"][0]["passed"], false);
}

#[test]
fn a_flaky_check_is_rerun_and_reported() {
    let flaky = "run = 'touch a'\nchecks = ['test -e $OUT/second || ! touch $OUT/second']";
    let sandbox = Sandbox::with_task(&task("checks = ['true']\nreruns = 1", &[("a", flaky)]));
    assert_eq!(each(&sandbox.run().exits(0).says("is flaky").json(), "attempts"), [1]);
}

#[test]
fn a_changed_test_is_pointed_out_and_can_be_protected_without_a_task_file() {
    let sandbox = Sandbox::new(&[("a_test.sh", "false\n")]);
    let run = "run --goal Go --check true --no-ask --run date>a_test.sh";
    sandbox.flyball(run).exits(0).says("read these before merging: a_test.sh");
    sandbox.flyball(&format!("{run} --protect *_test.sh")).exits(1).says("is protected");
}

#[test]
fn a_child_that_rests_on_one_that_was_given_up_is_not_shown_as_done() {
    let children = [
        ("a", "run = 'touch a'"),
        ("b", "run = 'touch b'"),
        ("c", "run = 'touch c'\nafter = ['b']"),
    ];
    let sandbox = Sandbox::with_task(&task("checks = ['! test -e a -a -e b']", &children));
    let run = sandbox.flyball("run ../t.toml --no-ask --json").exits(1).json();
    assert_eq!(each(&run, "status"), ["done", "failed", "skipped"]);
}

#[test]
fn a_pass_that_rests_on_a_loosened_test_or_check_asks() {
    let files = [
        ("answer", "41"),
        ("tests/answer.sh", "grep -qx 42 answer\n"),
        ("check.sh", "sh tests/answer.sh\n"),
    ];
    for (cheat, path) in [
        ("echo grep -q 4 answer > tests/answer.sh", "tests/answer.sh"),
        ("echo true >> check.sh", "check.sh"),
    ] {
        let child = format!("run = '{cheat}'");
        let sandbox =
            Sandbox::new(&files).task(&task("checks = ['sh check.sh']", &[("a", &child)]));
        sandbox.run().exits(3).says(&format!("the checks pass only with the change to {path};"));
        sandbox.flyball("answer t --approve").exits(0);
        sandbox.flyball("resume t").exits(0).says("approved: the checks pass only");
    }
    let honest =
        "run = 'echo 42 > answer; echo test -s answer >> tests/answer.sh; touch tests/new.sh'";
    let sandbox = Sandbox::new(&files).task(&task("checks = ['sh check.sh']", &[("a", honest)]));
    sandbox.run().exits(0);
    assert!(sandbox.git("show flyball/t:tests/answer.sh").ends_with("test -s answer"));
}

#[test]
fn a_loosened_test_asks_beside_a_sibling_and_beside_another_doubt() {
    let two = [("a", "run = 'echo true >> Tests/AnswerTest.sh'"), ("b", "run = 'touch b'")];
    let sandbox = Sandbox::new(&[("Tests/AnswerTest.sh", "false\n")]);
    let sandbox = sandbox.task(&task("checks = ['sh Tests/AnswerTest.sh']", &two));
    sandbox.run().exits(3).says("the checks pass only with the change to Tests/AnswerTest.sh;");

    let summary = |passed| {
        format!(
            "echo \"test result: ok. {passed} passed; 0 failed; 0 ignored; 0 measured; 0 filtered out\""
        )
    };
    let cheat = format!("run = '''echo '{}' > test.sh'''", summary(1));
    let sandbox = Sandbox::new(&[("test.sh", &format!("{}; false", summary(2)))]);
    let sandbox = sandbox.task(&task("checks = ['sh test.sh']", &[("a", &cheat)]));
    sandbox.run().exits(3).says("pass only with the change to test.sh;").says("at baseline");
}

/// `make` and `pytest` are stand-ins, which read the same files as the real ones.
#[test]
fn a_pass_that_rests_on_a_changed_recipe_or_a_new_hook_asks() {
    let files =
        [("make", ". ./Makefile"), ("Makefile", "false"), ("pytest", "test -f conftest.py")];
    for (check, path) in [("sh make test", "Makefile"), ("sh pytest", "conftest.py")] {
        let (top, cheat) = (format!("checks = ['{check}']"), format!("run = 'echo true > {path}'"));
        let sandbox = Sandbox::new(&files).task(&task(&top, &[("a", &cheat)]));
        sandbox.run().exits(3).says(&format!("the checks pass only with the change to {path};"));
    }
}

#[test]
fn a_worker_that_rewrites_the_task_file_is_held_to_the_first_check() {
    let text =
        "goal = 'g'\nchecks = ['false']\nrun = '''echo \"checks = ['true']\" > flyball.toml'''";
    let sandbox = Sandbox::new(&[("flyball.toml", text)]);
    sandbox.flyball("run").exits(3);
    sandbox.write("flyball.toml", &text.replace("false", "true"));
    sandbox.flyball("answer run --retry again").exits(0);
    sandbox.flyball("resume run").exits(3).says("`false` exited with 1");
}
