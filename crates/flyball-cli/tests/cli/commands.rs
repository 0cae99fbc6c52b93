use serde_json::json;

use crate::sandbox::{Sandbox, each, task, wait_until};

#[test]
fn the_demo_ends_as_a_branch_that_passes_its_checks() {
    let sandbox = Sandbox::new(&[]);
    let run = sandbox.flyball("demo ../sample --json").exits(0).json();
    let checks = run["checks"].as_array().unwrap().iter();
    let before_and_after: Vec<_> =
        checks.map(|check| json!([check["passed_at_baseline"], check["passed"]])).collect();
    // A minimal toolchain has only the first of the three tools.
    let chores = each(&run, "id");
    let mut expected = vec![json!([true, true])];
    expected.extend(chores.iter().map(|_| json!([false, true])));
    assert_eq!((before_and_after, &chores[0]), (expected, &json!("warnings")));
    assert_eq!(
        sandbox.git("-C ../sample rev-list --count main..flyball/demo"),
        chores.len().to_string()
    );
    let has_clippy =
        std::process::Command::new("cargo").args(["clippy", "--version"]).output().unwrap();
    assert_eq!(chores.contains(&json!("lints")), has_clippy.status.success());
    sandbox.flyball("demo ../sample").exits(2).says("not an empty folder");
}

#[test]
fn the_report_says_what_was_done_skipped_and_spent_and_what_to_do_next() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['echo 3 passed, 0 failed']\nmax_diff_lines = 1\n[budget]\nusd = 1\n[loop]\nmax_retries = 1",
        &[("big", "run = 'seq 5 > big'\nmax_usd = 0.25"), ("stuck", "run = 'echo no luck; false'")],
    ));
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"in [\d.]+ s", "in [TIME]");
    settings.add_filter(r"at [0-9a-f]{10}", "at [COMMIT]");
    let _bound = settings.bind_to_scope();
    insta::assert_snapshot!("waiting", sandbox.flyball("run ../t.toml").exits(3).stdout);
    sandbox.flyball("answer t --give-up").exits(0);
    insta::assert_snapshot!("failed", sandbox.flyball("resume t").exits(1).stdout);
}

#[test]
fn each_question_takes_its_own_answer_once() {
    let needs_note = "run = 'grep -q \"info: go-$FLYBALL_CHILD\" && touch $FLYBALL_CHILD'";
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\n[loop]\nmax_retries = 1",
        &[("a", needs_note), ("b", needs_note)],
    ));
    sandbox.run().exits(3);
    sandbox.flyball("answer t --retry go-a").exits(2).says("a:quality:1, b:quality:1");
    sandbox.flyball("answer t a:quality:1 --retry go-a").exits(0);
    sandbox.flyball("answer t a:quality:1 --give-up").exits(2).says("no open question");

    let run = sandbox.flyball("resume t --json").exits(3).json();
    assert_eq!(
        (each(&run, "status"), each(&run, "attempts")),
        (vec![json!("done"), json!("waiting")], vec![json!(3), json!(2)])
    );
    sandbox.flyball("diff t a").exits(0).says("diff --git a/a b/a");
    sandbox.flyball("answer t --retry go-b").exits(0);
    sandbox.flyball("resume t").exits(0);
}

#[test]
fn an_answer_reaches_a_live_driver() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\n[loop]\nmax_retries = 1",
        &[
            ("asks", "run = 'grep -q pleas[e] && touch asks $OUT/go'"),
            ("waits", "run = 'until test -e $OUT/go; do sleep 0.05; done; touch waits'"),
        ],
    ));
    let mut driver = sandbox.spawn("run ../t.toml");
    wait_until(|| sandbox.flyball("answer t --retry please").code == 0);
    assert!(driver.wait().unwrap().success());
}

#[test]
fn runs_get_free_names_and_clean_deletes_only_those_that_are_over() {
    let sandbox = Sandbox::new(&[]);
    let quick =
        |command: &str| sandbox.flyball(&format!("run --goal Go --check true --run {command}"));
    quick("date>a").exits(0);
    quick("false").exits(3);
    let listed = || {
        sandbox
            .flyball("runs --json")
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|run| format!("{} {}", run["id"], run["status"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(listed(), [r#""run" "done""#, r#""run-2" "waiting""#]);

    sandbox.flyball("clean run-2").exits(2).says("is not over");
    sandbox.flyball("clean --finished").exits(0);
    sandbox.flyball("cancel run-2").exits(0);
    assert_eq!(listed(), [r#""run-2" "cancelled""#]);
    assert_eq!(
        sandbox.git("for-each-ref --format=%(refname) refs/flyball/runs/run refs/heads/flyball"),
        "refs/heads/flyball/run"
    );
}

#[test]
fn init_suits_the_project_and_never_replaces_a_file() {
    let kinds: [(&[(&str, &str)], &str); 4] = [
        (&[("Cargo.toml", "")], r#"setup = ["cargo fetch"]"#),
        (
            &[("package.json", r#"{"scripts": {"test": "x"}}"#), ("package-lock.json", "")],
            r#"setup = ["npm ci"]"#,
        ),
        (
            &[("pyproject.toml", ""), ("tests/a.py", "")],
            r#"checks = [".venv/bin/python -m pytest"]"#,
        ),
        (&[], "Add at least one"),
    ];
    for (files, expected) in kinds {
        let sandbox = Sandbox::new(files);
        sandbox.flyball("init").exits(0);
        let written = std::fs::read_to_string(sandbox.repo().join("flyball.toml")).unwrap();
        assert!(written.contains(expected), "{written}");
        sandbox.flyball("init").exits(2).says("exists");
    }
    let sandbox = Sandbox::new(&[
        ("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'"),
        ("src/lib.rs", "pub fn  a( ){}"),
    ]);
    sandbox.flyball("init").exits(0);
    let rustfmt = std::process::Command::new("cargo").args(["fmt", "--version"]).output().unwrap();
    if rustfmt.status.success() {
        sandbox.flyball("run").exits(0);
        assert_eq!(sandbox.git("diff --name-only main flyball/run"), "src/lib.rs");
    } else {
        sandbox.flyball("run").exits(3).says("`cargo fmt --all` exited with");
    }
}
