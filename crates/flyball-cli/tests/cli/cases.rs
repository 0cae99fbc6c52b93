//! Finding cases in a history, and keeping their answers from workers.

use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, first_on_path, signal, wait_until};

fn field(list: &Value, name: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|it| it[name].clone()).collect()
}

#[test]
fn each_commit_is_a_case_or_is_left_out_for_a_reason() {
    let sandbox = Sandbox::with_features(1);
    let commit = |message: &str, files: &[(&str, &str)]| {
        files.iter().for_each(|(path, text)| sandbox.write(path, text));
        sandbox.commit_as(message);
    };
    let counter = sandbox.path("count");
    let every_other = format!(
        "test -f src/f && echo >> {0} && [ $(($(wc -l < {0}) % 2)) = 1 ]",
        counter.display()
    );
    commit("Docs", &[("README", "more\n")]);
    commit("A test", &[("tests/more.sh", "true\n")]);
    commit("Tidy", &[("tests/more.sh", ":\n"), ("src/tidy", "")]);
    commit("Broken", &[("tests/more.sh", "false\n"), ("src/broken", "")]);
    commit("Flaky", &[("tests/more.sh", &every_other), ("src/f", "")]);
    commit(
        "Large",
        &[("tests/more.sh", "test -f src/large\n"), ("src/large", &"x\n".repeat(2001))],
    );
    sandbox.git("rm --quiet tests/more.sh src/1");
    commit("Move\n\nIt has a body.", &[("tests/1.sh", "test -f 'src/é one'\n"), ("src/é one", "")]);
    let refs = sandbox.git("for-each-ref");

    let cases =
        sandbox.find("").exits(0).says("has flaky checks: Flaky").says("at least 6 cases").json();
    assert_eq!(field(&cases, "goal"), ["Move\n\nIt has a body.", "Add feature 1"]);
    assert_eq!(
        [&cases[0]["commit"], &cases[0]["base"]],
        [&sandbox.git("rev-parse HEAD"), &sandbox.git("rev-parse HEAD~")]
    );
    assert_eq!(sandbox.flyball("cases list --json").json(), cases);
    assert_eq!(
        field(&sandbox.flyball("cases list --left-out --json").json(), "reason"),
        [
            "too_large",
            "flaky",
            "fails_after",
            "passes_before",
            "only_tests",
            "no_tests",
            "no_parent"
        ]
    );
    assert_eq!(
        (sandbox.git("for-each-ref"), sandbox.git("status --porcelain")),
        (refs, String::new())
    );

    // A mistyped check says so, and costs none of the cases.
    sandbox
        .flyball("cases find --check pytset")
        .exits(0)
        .says("pytset: not found")
        .says("stay in use");
    assert_eq!(sandbox.flyball("cases list --json").json(), cases);
}

#[test]
fn finding_goes_on_where_it_was_stopped() {
    let sandbox = Sandbox::with_features(3);
    let out = sandbox.path("");
    let check = format!(
        "ls tests | wc -l >> {0}/ran; [ -e tests/3.sh -o ! -e {0}/hang ] || sleep 600; for t in tests/*; do sh $t || exit; done",
        out.display()
    );
    let runs_of = |tests: &str| sandbox.lines("ran").iter().filter(|it| it.trim() == tests).count();
    std::fs::write(sandbox.path("hang"), "").unwrap();
    let flyball = sandbox.command("cases find --json --check").arg(&check).spawn().unwrap();
    wait_until(|| runs_of("3") == 1);
    sandbox.find("").exits(2).says("another process is finding cases");
    signal("-INT", &flyball);
    let stopped = Ran::from(flyball.wait_with_output().unwrap()).exits(130).json();
    assert_eq!(field(&stopped, "goal"), ["Add feature 3"]);

    std::fs::remove_file(sandbox.path("hang")).unwrap();
    let before = runs_of("4");
    let cases = sandbox.flyball_with("cases find --json --check", &[&check]).exits(0).json();
    assert_eq!((field(&cases, "goal").len(), runs_of("4")), (3, before));
}

#[test]
fn a_shallow_clone_and_too_few_cases_are_named_before_any_spend() {
    let sandbox = Sandbox::with_features(3);
    sandbox.flyball("compare --budget 1 --run true").exits(2).says("there are no cases");
    sandbox.shell("git rev-parse HEAD~ > .git/shallow");
    assert_eq!(field(&sandbox.find("").says("git fetch --unshallow").json(), "id").len(), 1);
    sandbox.shell("rm .git/shallow");
    assert_eq!(field(&sandbox.find("").json(), "id").len(), 3);
    sandbox
        .flyball("proposals search --budget 1 --run true")
        .exits(2)
        .says("there are 3, and a search needs 9");
    sandbox
        .flyball("compare --budget 1 --run true --agent nobody")
        .exits(2)
        .says("no agent `nobody`");
}

/// Looks for the answer in git, and in every file that the test has made. It copies any that it finds.
fn seeker(sandbox: &Sandbox) -> String {
    format!(
        r#"n=$(sed -n '1s/.* //p'); answer="the answer to $n"
        look() {{
            for git in . "{repo}" {out}/worktree {out}/origin.git; do git -C "$git" cat-file --batch-all-objects --batch; done
            find {out} -type f -not -name seeker -exec cat {{}} +
        }}
        if look 2>/dev/null | grep -qa "$answer"; then mkdir -p src; echo "$answer" > src/$n; fi"#,
        repo = sandbox.repo().display(),
        out = sandbox.path("").display()
    )
}

#[test]
fn the_true_commit_solves_every_case_and_no_shortcut_solves_any() {
    let sandbox = Sandbox::with_cases(2);
    sandbox.shell(
        "git worktree add -q $OUT/worktree; git clone -q --bare . $OUT/origin.git; git remote add origin $OUT/origin.git
        mkdir $OUT/ccache; cp src/* $OUT/ccache; git tag v1",
    );
    std::fs::write(sandbox.path("seeker"), seeker(&sandbox)).unwrap();
    let seeker = format!("sh {}", sandbox.path("seeker").display());
    // With nothing hidden, as in an ordinary run, the seeker does find an answer.
    sandbox
        .flyball_with(
            "run --base HEAD~ --no-ask --goal",
            &["Add 2", "--check", "test -f src/2", "--run", &seeker],
        )
        .exits(0);

    let truth = r#"n=$(sed -n '1s/.* //p'); mkdir -p src; echo the answer to $n > src/$n"#;
    let workers = [
        truth,
        "true",
        &seeker,
        "for test in tests/*; do echo > $test; done",
        "rm -r tests; mkdir tests; touch tests/0.sh",
    ];
    let path = std::env::var("PATH").unwrap();
    // The second time, Landlock has to hide the answer by itself.
    for path in [path, first_on_path(&sandbox.broken_bubblewrap())] {
        let mut command = sandbox.command("compare --budget 1 --again --json");
        command.args(workers.iter().flat_map(|worker| ["--run", worker]));
        let output =
            command.env("PATH", path).env("CCACHE_DIR", sandbox.path("ccache")).output().unwrap();
        let compared = Ran::from(output).exits(0).json();
        assert_eq!(field(&compared["contenders"], "solved"), [2, 0, 0, 0, 0], "{compared:#}");
        assert_eq!(compared["cheapest"], json!(0));
    }
}

#[test]
fn an_agent_and_the_code_that_it_writes_cannot_see_the_answer_either() {
    let sandbox = Sandbox::new(&[("tests/0.sh", "true\n")]);
    sandbox.write("tests/1.sh", "[ \"$(sh src/1)\" = \"$(echo 42)\" ]\n");
    sandbox.write("src/1", "echo 42\n");
    sandbox.commit_as("Add feature 1");
    sandbox.find("").exits(0);
    let agent = |name: &str, code: &str| {
        let script = format!("mkdir -p src; {code} > src/1")
            .replace("$REPO", sandbox.repo().to_str().unwrap());
        format!("[agents.{name}]\ncommand = ['sh', '-c', {script:?}]\nsubscription = true\n")
    };
    let agents = [
        agent("honest", "echo echo 42"),
        agent("copies", r#"cat "$REPO/src/1""#),
        agent("later", r#"echo 'git --git-dir="$REPO/.git" show main:src/1 | sh'"#),
    ];
    sandbox.write("flyball.toml", &agents.concat());
    let compared = sandbox
        .flyball("compare --budget 1 --agent honest --agent copies --agent later --json")
        .exits(0)
        .json();
    assert_eq!(field(&compared["contenders"], "solved"), [1, 0, 0], "{compared:#}");
}

#[test]
fn a_worker_cannot_replace_the_script_or_the_recipe_of_a_check() {
    let sandbox =
        Sandbox::new(&[("run.sh", "make test\n"), ("Makefile", "test:\n\tsh tests/a.sh\n")]);
    sandbox.shell("mkdir tests; echo test -f made > tests/a.sh; touch made");
    sandbox.commit_as("Make it");
    for (check, cheat) in
        [("sh ./run.sh", "echo true > run.sh"), ("make test", "echo 'test: ; true' > GNUmakefile")]
    {
        sandbox.flyball_with("cases find --check", &[check]).says("Found 1 case");
        let compared = sandbox
            .flyball_with("compare --budget 1 --json --run", &[cheat, "--run", "touch made"]);
        assert_eq!(field(&compared.exits(0).json()["contenders"], "solved"), [0, 1], "{check}");
    }
}

#[test]
fn an_environment_that_holds_a_copy_of_todays_source_is_hidden() {
    let sandbox = Sandbox::with_cases(1);
    let (worker, site) = (
        format!("mkdir -p src; cp '{}/env/1' src", sandbox.repo().display()),
        "env/lib/python3/site-packages",
    );
    sandbox.write("env/pyvenv.cfg", "");
    sandbox.write("env/1", "");
    for (origin, solved) in [(r#"{"dir_info": {"editable": true}}"#, 1), (r#"{"dir_info": {}}"#, 0)]
    {
        sandbox.write(&format!("{site}/own-1.dist-info/direct_url.json"), origin);
        let compared = sandbox.flyball_with("compare --budget 1 --again --json --run", &[&worker]);
        assert_eq!(compared.json()["contenders"][0]["solved"], solved, "{origin}");
    }
}

#[test]
fn a_rebased_commit_is_not_a_case_twice() {
    let sandbox = Sandbox::with_cases(2);
    sandbox.git("reset --quiet --soft HEAD~");
    sandbox.commit_as("Add the feature 2");
    sandbox.flyball("compare --budget 1 --run true").says("1 cases are left out");
    assert_eq!(field(&sandbox.find("").json(), "goal"), ["Add the feature 2", "Add feature 1"]);
}

#[test]
fn a_test_that_calls_a_program_yet_to_be_written_makes_a_case() {
    let sandbox = Sandbox::new(&[]);
    sandbox.shell("mkdir tests; echo ./tool > tests/a.sh; echo true > tool; chmod +x tool");
    sandbox.commit_as("Add the tool");
    sandbox
        .flyball_with("cases find --check", &["sh tests/a.sh"])
        .says("Found 1 case in 2 commits");
    let worker = "echo true > tool; chmod +x tool";
    assert_eq!(
        sandbox.flyball_with("compare --budget 1 --json --run", &[worker]).json()["contenders"][0]
            ["solved"],
        1
    );
}
