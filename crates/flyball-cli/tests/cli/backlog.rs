//! A Markdown list as a backlog, night after night.

use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, each, wait_until};

const WORKER: &str =
    "echo $FLYBALL_CHILD >> ../paid; read -r verb name; touch $name; test $verb = Make";

fn with_list(list: &str) -> Sandbox {
    let sandbox = Sandbox::new(&[]);
    std::fs::write(sandbox.path("TODO.md"), list).unwrap();
    sandbox
}

fn night(sandbox: &Sandbox, flags: &str) -> Ran {
    let worker = WORKER.replace("..", sandbox.path("").to_str().unwrap());
    let args = format!(
        "run --backlog ../TODO.md --check true --max-usd 0.25 --no-ask --json {flags} --run"
    );
    sandbox.flyball_with(&args, &[&worker])
}

fn files(sandbox: &Sandbox, run: &Value) -> String {
    sandbox
        .git(&format!("ls-tree --name-only {}", run["branch"].as_str().unwrap()))
        .replace('\n', " ")
}

#[test]
fn items_are_taken_in_order_until_the_money_ends_and_none_is_paid_for_twice() {
    let list = "- [x] Make old\n- [ ] Make a\n- [ ] Fail b\n- [ ] Make c (after: fail)\n- [ ] Make d\n- [ ] Make e\n";
    let sandbox = with_list(list);
    let first = night(&sandbox, "--budget 1").exits(4).json();
    assert_eq!(each(&first, "status"), ["done", "failed", "skipped", "done", "out_of_budget"]);
    assert_eq!((files(&sandbox, &first), sandbox.lines("paid").len()), ("README a d".into(), 4));

    let second = night(&sandbox, "--budget 1")
        .exits(0)
        .says("make-a is left out: it has passed in run backlog-");
    let second = second
        .says("fail-b is left out: it failed")
        .says("make-c is left out: it comes after fail-b")
        .says("ends it");
    assert_eq!(files(&sandbox, &second.json()), "README e");
    sandbox.flyball(&format!("resume {} --budget 9", first["id"].as_str().unwrap())).exits(130);

    let third = night(&sandbox, "--budget 1").exits(0).json();
    assert_eq!((&third["id"], third["left_out"].as_array().unwrap().len()), (&json!(null), 5));
    assert_eq!(sandbox.lines("paid"), ["make-a", "fail-b", "fail-b", "make-d", "make-e"]);

    assert_eq!(
        each(&night(&sandbox, "--budget 1 --again").exits(1).json(), "id"),
        ["fail-b", "make-c"]
    );
    std::fs::write(
        sandbox.path("TODO.md"),
        list.replace("Fail b", "Make b").replace("fail", "make b"),
    )
    .unwrap();
    assert_eq!(files(&sandbox, &night(&sandbox, "--budget 1").exits(0).json()), "README b c");
}

#[test]
fn an_item_that_is_merged_stays_done_when_its_run_is_forgotten_and_lets_the_next_one_start() {
    let sandbox = with_list("1. Make a\n2. Make b (after: make a)\n");
    let first = night(&sandbox, "--budget 0.25").exits(4).json();
    night(&sandbox, "--budget 1").exits(0).says("it comes after make-a, which is not merged");
    sandbox.git("switch --quiet --create squashed");
    sandbox.git(&format!("merge --quiet --squash {}", first["branch"].as_str().unwrap()));
    sandbox.commit();
    night(&sandbox, "--budget 1 --dry-run")
        .exits(0)
        .says("make-a is left out: it is merged")
        .says(r#""id": "make-b""#);
    sandbox.git("switch --quiet main");
    sandbox.git(&format!("merge --quiet {}", first["branch"].as_str().unwrap()));
    sandbox.flyball(&format!("cancel {}", first["id"].as_str().unwrap())).exits(0);
    sandbox.flyball("clean --finished").exits(0);
    let second = night(&sandbox, "--budget 1").exits(0).says("make-a is left out: it is merged");
    assert_eq!(
        (files(&sandbox, &second.json()), sandbox.lines("paid").len()),
        ("README a b".into(), 2)
    );
}

#[test]
fn an_items_text_is_only_a_goal_and_a_bad_list_is_refused_at_its_line() {
    let sandbox = with_list("- Make $(touch${IFS}../ran) `touch ../ran`\n  check: touch ../ran\n");
    sandbox.write("flyball.toml", "goal = 'g'\nchecks = ['true']\nrun = 'cat > told'");
    sandbox.flyball("run --backlog ../TODO.md --id t").exits(0);
    assert!(
        sandbox.git("show flyball/t:told").starts_with("Make $(touch")
            && !sandbox.path("ran").exists()
    );

    std::fs::write(sandbox.path("TODO.md"), "- [ ] One\n-[ ] Two\n").unwrap();
    sandbox.flyball("run --backlog ../TODO.md").exits(2).says("TODO.md:2");
    std::fs::write(sandbox.path("TODO.md"), "- A (after: b)\n- B (after: a)\n- C\n").unwrap();
    let run = sandbox
        .flyball("run --backlog ../TODO.md --json")
        .exits(0)
        .says("an item that comes after it");
    assert_eq!(each(&run.json(), "id"), ["c"]);
    sandbox.flyball("run --backlog label:chore").exits(2).says("git remote add origin URL");
    sandbox.flyball("publish t").exits(2).says("has no remote `origin`");
}

#[test]
fn what_passed_in_a_night_that_was_killed_is_on_its_branch_once_the_next_has_taken_over() {
    let sandbox = with_list("- One\n- Two\n");
    let worker = format!(
        "touch $FLYBALL_CHILD; test -e one || ! mkdir {} || sleep 600",
        sandbox.path("begun").display()
    );
    let mut night = sandbox.command("run --backlog ../TODO.md --check true --run");
    let mut first = night.arg(&worker).spawn().unwrap();
    wait_until(|| sandbox.path("begun").exists());
    first.kill().and_then(|()| first.wait()).unwrap();
    Ran::from(night.output().unwrap()).exits(0).says("what has passed is on its branch");
    let runs = sandbox.flyball("runs --json").json();
    assert_eq!(
        [files(&sandbox, &runs[0]), files(&sandbox, &runs[1])],
        ["README one", "README two"]
    );
    assert_eq!(
        (&runs[0]["status"], &runs[0]["result"]),
        (&json!("cancelled"), &json!("to review"))
    );
}

#[test]
fn a_night_with_a_mistyped_check_or_command_can_be_run_again() {
    for (check, command, code) in
        [("test -f nosuch", "date > $FLYBALL_CHILD", 1), ("true", "false", 3)]
    {
        let sandbox = with_list("- [ ] Make a\n- [ ] Make b\n");
        let run = |flags: &str, check, command| {
            let args = format!("run --backlog ../TODO.md --json{flags} --check");
            sandbox.flyball_with(&args, &[check, "--run", command])
        };
        run(" --id typo", check, command).exits(code);
        sandbox.flyball("summary").says(if code == 1 {
            "fails on the branch"
        } else {
            "exited with 1"
        });
        let mended = |flags| run(flags, "true", "date > $FLYBALL_CHILD").exits(0);
        assert_eq!(mended("").says("pass --again").json()["id"], Value::Null);
        assert_eq!(each(&mended(" --again").json(), "status"), ["done", "done"]);
    }
}

#[test]
fn a_flag_that_is_missing_is_named() {
    let sandbox = with_list("- [ ] Make a\n");
    for (args, hint) in [
        ("run --backlog ../TODO.md --run true", "pass --check"),
        ("run ../TODO.md", "--backlog"),
        ("run --backlog ../TODO.md --check true", "--run"),
    ] {
        sandbox.flyball(args).exits(2).says(hint);
    }
}
