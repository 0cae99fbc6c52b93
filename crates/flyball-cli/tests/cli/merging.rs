use crate::sandbox::{Sandbox, each, task};

const APPEND: &str = "run = 'echo $FLYBALL_CHILD >> README'";

#[test]
fn conflicting_children_are_reopened_on_the_new_base_one_at_a_time() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']",
        &[("a", APPEND), ("b", APPEND), ("c", APPEND)],
    ));
    assert_eq!(each(&sandbox.run().exits(0).json(), "attempts"), [1, 2, 2]);
    assert_eq!(sandbox.git("show flyball/t:README"), "a repository\na\nb\nc");
    assert_eq!(sandbox.git("log --format=%s main..flyball/t"), "Do c\nDo b\nDo a");
}

#[test]
fn a_child_starts_from_the_work_it_comes_after_even_if_that_conflicts() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']",
        &[("last", "run = 'cp README copy'\nafter = ['a', 'b']"), ("a", APPEND), ("b", APPEND)],
    ));
    sandbox.run().exits(0);
    assert_eq!(sandbox.git("show flyball/t:copy"), "a repository\na\nb");
}

#[test]
fn a_child_whose_dependency_failed_never_starts() {
    let children = [
        ("a", "run = 'false'"),
        ("b", "run = 'touch $OUT/b'\nafter = ['a']"),
        ("c", "run = 'touch c'"),
    ];
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    let run = sandbox.flyball("run ../t.toml --no-ask --json").exits(1).json();
    assert_eq!(each(&run, "status"), ["failed", "skipped", "done"]);
    assert!(!sandbox.path("b").exists());
    assert_eq!(sandbox.branch_files(), "README c");
}

#[test]
fn a_retry_builds_on_the_last_attempt_unless_that_touched_a_protected_path() {
    let worker = "run = 'echo $FLYBALL_ATTEMPT >> log; test $FLYBALL_ATTEMPT != 1 || rm README; test $FLYBALL_ATTEMPT = 3'";
    let sandbox =
        Sandbox::with_task(&task("checks = ['true']\nprotect = ['README']", &[("a", worker)]));
    sandbox.run().exits(0);
    assert_eq!(
        (sandbox.git("show flyball/t:log"), sandbox.branch_files()),
        ("2\n3".into(), "README log".into())
    );
}

#[test]
fn attempts_survive_garbage_collection_and_the_loss_of_every_checkout() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']",
        &[("a", "run = 'touch a'"), ("b", "run = 'false'")],
    ));
    sandbox.run().exits(3);
    sandbox.flyball("clean").exits(0).says("Removed the checkouts of t");
    sandbox.git("gc --quiet --prune=now");
    sandbox.flyball("answer t --give-up").exits(0);
    sandbox.flyball("resume t").exits(1);
    assert_eq!(sandbox.branch_files(), "README a");
}
