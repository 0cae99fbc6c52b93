//! What a worker is given, and what it cannot disturb.

use std::os::unix::fs::PermissionsExt;

use crate::sandbox::{Ran, Sandbox, task};

#[test]
fn the_users_files_index_branches_config_stash_and_hooks_are_left_alone() {
    let rowdy = "run = '''git stash pop; git config user.name Intruder; git branch -f main; git checkout -qb other; \
                 touch a; git add a; git commit -qm mine; git gc -q --prune=now'''";
    let sandbox = Sandbox::with_task(&task("checks = ['! test -e staged']", &[("a", rowdy)]));
    sandbox.write("README", "stashed");
    sandbox.git("-c user.name=Test -c user.email=test@localhost stash");
    sandbox.write("staged", "");
    sandbox.git("add staged");
    sandbox.write("README", "edited");
    sandbox.git("config commit.gpgSign true");
    for hook in ["reference-transaction", "post-checkout", "pre-commit"] {
        sandbox.write(&format!(".git/hooks/{hook}"), "#!/bin/sh\nexit 1\n");
        std::fs::set_permissions(
            sandbox.repo().join(".git/hooks").join(hook),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    let state = || {
        let files = [".git/config", ".git/index", ".git/HEAD", "README"]
            .map(|file| std::fs::read(sandbox.repo().join(file)).unwrap());
        (files, sandbox.git("stash list"), sandbox.git("rev-parse main"))
    };

    let before = state();
    sandbox.run().exits(0).says("does not see uncommitted changes");
    assert_eq!(state(), before);
    assert_eq!(sandbox.git("branch --format=%(refname:short)"), "flyball/t\nmain");
    assert_eq!(sandbox.branch_files(), "README a");
    assert_eq!(sandbox.path("checkouts").read_dir().unwrap().count(), 0);
}

#[test]
fn a_worker_gets_its_briefing_and_a_minimal_environment_and_secrets_are_masked() {
    let worker = "run = '''cat > $OUT/stdin; touch a; echo $FLYBALL_RUN $FLYBALL_CHILD $FLYBALL_MAX_USD $SECRET ${OTHER:-unset}; \
                  test $FLYBALL_ATTEMPT = 2'''\nmax_usd = 0.1";
    let sandbox =
        Sandbox::new(&[("flyball-playbook.toml", "[guidance]\nimplement = 'Keep it small.'")])
            .task(&task(
                "checks = ['true']\npass_env = ['SECRET']\n[budget]\nusd = 1",
                &[("a", worker)],
            ));
    Ran::from(
        sandbox
            .command("run ../t.toml")
            .env("SECRET", "hunter2")
            .env("OTHER", "leak")
            .output()
            .unwrap(),
    )
    .exits(0);

    let briefing = sandbox.lines("stdin");
    assert_eq!(briefing[..6], ["Do a", "", "Guidance:", "Keep it small.", "", "Findings so far:"]);
    assert_eq!(briefing[7], "t a 0.10 [SECRET] unset");
    let stored = std::fs::read(sandbox.repo().join(".git/flyball/runs.db")).unwrap();
    assert!(!stored.windows(7).any(|bytes| bytes == b"hunter2"));
}

#[test]
fn checkouts_are_set_up_once_and_reused_and_what_setup_makes_is_not_committed() {
    let worker = "run = 'test -e installed && cp .env $FLYBALL_CHILD'";
    let top = "checks = ['test -e installed']\nsetup = ['touch installed; echo >> $OUT/setups']\ncopy = ['.env']\nparallel = 1";
    let sandbox = Sandbox::new(&[(".gitignore", ".env\n")])
        .task(&task(top, &[("a", worker), ("b", worker), ("c", worker)]));
    sandbox.run().exits(2).says("to copy");
    sandbox.write(".env", "local");
    sandbox.run().exits(0);
    assert_eq!(sandbox.branch_files(), ".gitignore README a b c");
    assert_eq!(sandbox.lines("setups").len(), 2, "one to work in, and the fresh one");
}

#[test]
fn nothing_is_spent_if_setup_or_a_check_cannot_run_and_resume_tries_again() {
    let children = [("a", "run = 'touch a $OUT/worked'")];
    for top in ["checks = ['$OUT/tool']", "checks = ['true']\nsetup = ['$OUT/tool']"] {
        let sandbox = Sandbox::with_task(&task(top, &children));
        assert_eq!(sandbox.run().exits(1).says("no work was started").json()["status"], "error");
        assert!(!sandbox.path("worked").exists());
        std::os::unix::fs::symlink("/usr/bin/true", sandbox.path("tool")).unwrap();
        sandbox.flyball("resume t").exits(0);
    }
}

#[test]
fn a_checkout_that_cannot_be_made_never_falls_back_to_the_users() {
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &[("a", "run = 'touch a'")]));
    std::fs::write(sandbox.path("checkouts"), "a file is in the way").unwrap();
    sandbox.run().exits(1).says("Not a directory");
    assert_eq!(sandbox.git("status --porcelain"), "");
}

#[test]
fn endless_output_is_bounded_and_escape_codes_stay_text() {
    let noisy = r"run = '''yes | head -300000; printf '\033[2Jcleared\n'; exit 1'''";
    let sandbox =
        Sandbox::with_task(&task("checks = ['true']\n[loop]\nmax_retries = 1", &[("a", noisy)]));
    for ran in [sandbox.flyball("run ../t.toml").exits(3), sandbox.flyball("log t")] {
        let ran = ran.says(r"\u{1b}[2Jcleared");
        assert!(!ran.stdout.contains('\x1b') && !ran.stderr.contains('\x1b'));
    }
    assert!(sandbox.flyball("show t --json").stdout.len() < 100_000);
}

#[test]
fn a_repository_that_a_worker_makes_is_stored_as_files() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']",
        &[("a", "run = 'git init -q sub; git init -q sub/deep; touch sub/a sub/deep/b'")],
    ));
    sandbox.run().exits(0);
    assert_eq!(sandbox.branch_files(), "README sub/a sub/deep/b");
}

#[test]
fn an_outage_in_setup_for_the_last_check_blames_no_child() {
    let top = "checks = ['true']\nsetup = ['! test -e $OUT/outage']";
    let sandbox = Sandbox::with_task(&task(top, &[("a", "run = 'touch a $OUT/outage'")]));
    assert_eq!(sandbox.run().exits(1).json()["status"], "error");
    std::fs::remove_file(sandbox.path("outage")).unwrap();
    assert_eq!(sandbox.flyball("resume t --json").exits(0).json()["children"][0]["attempts"], 1);
}

#[test]
fn a_committed_file_cannot_be_copied_in_with_its_local_edits() {
    let sandbox =
        Sandbox::with_task(&task("checks = ['true']\ncopy = ['README']", &[("a", "run = 'true'")]));
    sandbox.run().exits(2).says("README is committed");
}

#[test]
fn a_child_whose_checkout_cannot_be_made_stops_with_the_reason() {
    let spoil = "run = 'touch a; rm ../../work-1.lock; mkdir ../../work-1.lock'";
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\nparallel = 1",
        &[("a", spoil), ("b", "run = 'touch b'")],
    ));
    let child = &sandbox.run().exits(1).json()["children"][1];
    assert!(
        child["status"] == "error" && child["reason"].as_str().unwrap().contains("Is a directory"),
        "{child}"
    );
    assert_eq!(sandbox.git("status --porcelain"), "");
}

#[test]
fn children_that_end_together_remove_only_their_own_and_keep_what_was_not_merged() {
    let children =
        [("a", "run = 'touch a'"), ("b", "run = 'touch b'"), ("c", "run = 'echo half > c; false'")];
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    std::fs::create_dir_all(sandbox.path("checkouts/mine")).unwrap();
    sandbox.flyball("run ../t.toml --no-ask").exits(1);
    sandbox.flyball("clean").exits(0);
    sandbox.git("gc --quiet --prune=now");
    let left: Vec<_> =
        sandbox.path("checkouts").read_dir().unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, ["mine"]);
    sandbox.flyball("diff t c").exits(0).says("+half");
}

#[test]
fn what_pytest_remembers_of_the_baseline_does_not_reach_the_next_check() {
    let check = "test ! -e .pytest_cache/v/lastfailed && mkdir -p .pytest_cache/v && touch .pytest_cache/v/lastfailed";
    let task = format!("goal = 'A goal'\nchecks = ['{check}']\nrun = 'touch made'");
    Sandbox::with_task(&task).run().exits(0);
}
