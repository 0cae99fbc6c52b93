use flyball::engine::{Recording, Replayed, SystemClock};
use flyball::workbench::{Environment, Repository, Workbench};
use serde_json::json;

use crate::sandbox::{Sandbox, each, task};

fn paying(work: &str) -> String {
    format!(
        "run = 'echo $FLYBALL_CHILD >> $OUT/paid; echo more >> $FLYBALL_CHILD; {work}'\nmax_usd = 0.10"
    )
}

#[test]
fn a_fork_changes_settings_pays_only_for_what_is_new_and_outlives_its_original() {
    let top = "checks = ['true']\nparallel = 1\n[budget]\nusd = 1\n[loop]\nmax_retries = 1";
    let sandbox = Sandbox::with_task(&task(
        top,
        &[("a", &paying("true")), ("b", &paying("test $FLYBALL_ATTEMPT = 3"))],
    ));
    let original = sandbox.flyball("run ../t.toml --no-ask --json").exits(1).json();

    sandbox.flyball("fork t --at nowhere").exits(2).says("never started `nowhere`");
    sandbox.flyball("fork t --at plan --set max_retrys=2").exits(2).says("max_retries");
    sandbox
        .flyball("fork t --at b:implement:2 --set max_retries=2 --budget 0.20")
        .exits(0)
        .says("flyball resume t-fork");
    assert_eq!(sandbox.flyball("show t --json").json(), original);
    sandbox.flyball("clean t").exits(0);
    sandbox.git("branch -D flyball/t");
    sandbox.git("gc --quiet --prune=now");

    let fork = sandbox.flyball("resume t-fork --json").exits(0).json();
    assert_eq!((&fork["spend"]["usd"], &fork["inherited"]["usd"]), (&json!(0.2), &json!(0.2)));
    assert_eq!(each(&fork, "attempts"), [1, 3]);
    assert_eq!(sandbox.lines("paid"), ["a", "b", "b", "b", "b"]);
    assert_eq!(sandbox.git("diff --name-only main flyball/t-fork"), "a\nb");
}

#[tokio::test]
async fn an_exported_run_replays_without_running_a_worker() {
    let children = [("a", &*paying("echo said-by-a")), ("b", &paying("test $FLYBALL_ATTEMPT = 2"))];
    let sandbox = Sandbox::with_task(&task("checks = ['true']\n[budget]\nusd = 1", &children));
    let run = sandbox.run().exits(0).json();
    let exported = sandbox.flyball("export t").exits(0).stdout;
    std::fs::write(sandbox.path("t.jsonl"), &exported).unwrap();
    assert_eq!(
        sandbox.flyball("replay ../t.jsonl --json").exits(0).json()["children"],
        run["children"]
    );
    sandbox.flyball("replay ../t.jsonl --log").exits(0).says("  said-by-a");
    sandbox.flyball("replay ../t.toml").exits(2).says("not a recording");

    let repository =
        Repository::open(sandbox.repo(), Environment::new(std::env::vars_os())).await.unwrap();
    let workbench = Workbench::new(repository, sandbox.path("replay"));
    let replayed = exported
        .parse::<Recording>()
        .unwrap()
        .replay(&workbench.nodes(&flyball::workbench::Models::new()), SystemClock::new())
        .await
        .unwrap();
    let Replayed::Same(replayed) = replayed else { panic!("{replayed:?}") };
    assert_eq!(
        json!(flyball::runtime::RunView::of(replayed.report()).unwrap())["commit"],
        run["commit"]
    );
    assert_eq!(sandbox.lines("paid").len(), 3);
}
