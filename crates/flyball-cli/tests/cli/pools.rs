use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, task, wait_until};
use crate::served::Served;

/// A task whose children each reserve ten cents, and cost that.
pub(crate) fn paid_task(top: &str, children: usize) -> String {
    let child = "max_usd = 0.10\nrun = 'echo $FLYBALL_CHILD | tee $FLYBALL_CHILD >> $OUT/paid'";
    let ids: Vec<_> = (0..children).map(|n| format!("c{n}")).collect();
    let children: Vec<_> = ids.iter().map(|id| (id.as_str(), child)).collect();
    task(&format!("checks = ['true']\n{top}"), &children)
}

fn spent(sandbox: &Sandbox, pool: &str) -> Value {
    sandbox.flyball(&format!("pool show {pool} --json")).exits(0).json()["spend"]["usd"].clone()
}

#[test]
fn two_repositories_at_once_share_a_pool_and_its_spend_outlives_their_runs() {
    let sandbox = Sandbox::with_task(&paid_task("pool = 'nights'", 4));
    sandbox.git("clone --quiet . ../other");
    sandbox.flyball("pool set nights --usd 0.55 --per month").exits(0).says("$0.55 a month");

    let processes = ["run ../t.toml --json", "-C ../other run ../t.toml --json"];
    let ran =
        processes.map(|it| sandbox.spawn(it)).map(|it| Ran::from(it.wait_with_output().unwrap()));
    assert_eq!((sandbox.lines("paid").len(), spent(&sandbox, "nights")), (5, json!(0.5)));
    let stopped = ran.into_iter().find(|it| it.code != 0).unwrap().exits(4);
    let run =
        stopped.says("pool `nights` has $0.05 left of $0.55; its next period begins at").json();
    assert_eq!(
        (&run["is_ready"], &run["next"][0]),
        (&json!(false), &json!("flyball pool set nights --usd 0.65"))
    );

    // A new limit keeps the period, and what was spent.
    sandbox
        .flyball("pool set nights --usd 1")
        .exits(0)
        .says("$1.00 a month")
        .says("Left     $0.50");
    for repository in [".", "../other"] {
        let shown = sandbox.flyball(&format!("-C {repository} show t --json")).json();
        let reason = shown["reason"].as_str().unwrap_or_default();
        assert_eq!(shown["is_ready"], reason.contains("can go on now"));
        let listed = sandbox.flyball(&format!("-C {repository} runs --json")).json();
        assert_eq!(listed[0]["is_ready"], listed[0]["status"] == "out_of_budget");
        sandbox.flyball(&format!("-C {repository} resume t")).exits(0).says("Pool     nights");
        sandbox.flyball(&format!("-C {repository} clean t")).exits(0);
    }
    assert_eq!((sandbox.lines("paid").len(), spent(&sandbox, "nights")), (8, json!(0.8)));

    let sum = |args: &str| sandbox.flyball(&format!("spend --json {args}")).exits(0).json();
    assert_eq!(
        sum("--by pool")["rows"],
        json!([{"key": "nights", "spend": {"usd": 0.8, "tokens": 0}}])
    );
    assert_eq!(sum("--by repository")["rows"].as_array().unwrap().len(), 2);
    assert_eq!(sum("--by run --here --since 1h")["spend"]["usd"], 0.4);
    assert_eq!(sum("--since 2999-01-01")["rows"], json!([]));
    sandbox.flyball("pool remove nights").exits(0);
    sandbox.flyball("-C .. spend --by model --pool nights").exits(0).says("(commands)  $0.80");
}

#[test]
fn a_pool_that_is_missing_or_out_of_reach_spends_nothing() {
    let sandbox = Sandbox::with_task(&paid_task("budget = { usd = 1 }", 1));
    sandbox.flyball("run ../t.toml --pool nights").exits(2).says("no pool has been made yet");
    sandbox.flyball("pool set nights --usd 1").exits(0);
    for command in ["run ../t.toml --pool nihgts", "pool show nihgts", "spend --pool nihgts"] {
        sandbox.flyball(command).exits(2).says("the pools are `nights`");
    }
    std::fs::write(sandbox.path("state/flyball/pools.db"), "not a database").unwrap();
    sandbox.flyball("run ../t.toml --pool nights").exits(1).says("pools.db");
    assert_eq!(
        (sandbox.lines("paid").len(), sandbox.flyball("runs --json").json()),
        (0, json!([]))
    );
    // A run in no pool does not need them, and a resume later brings the index up to date.
    sandbox.run().exits(0);
    std::fs::remove_file(sandbox.path("state/flyball/pools.db")).unwrap();
    sandbox.flyball("resume t").exits(0);
    assert_eq!(sandbox.flyball("spend --json").json()["spend"]["usd"], 0.1);
}

#[test]
fn bad_settings_of_a_pool_change_nothing() {
    let sandbox = Sandbox::new(&[]);
    for (args, says) in [
        ("a --usd -1", "--usd"),
        ("a --usd 1 --per night", "use day, week or month"),
        ("a --usd 1 --zone Berlin", "such as Europe/Berlin"),
        ("a\u{1b}[2J --usd 1", "no control character"),
    ] {
        sandbox.flyball(&format!("pool set {args}")).exits(2).says(says);
    }
    sandbox.flyball("spend --since soon").exits(2).says("12h or 7d");
    assert_eq!(sandbox.flyball("pool list --json").exits(0).json(), json!([]));
}

#[test]
fn a_killed_run_keeps_its_hold_and_a_fork_stays_in_the_pool() {
    let hangs_once = "max_usd = 0.30\nrun = 'mkdir $OUT/hung && sleep 600; touch a'";
    let top = "checks = ['true']\npool = 'p'\nbudget = { mode = 'unlimited' }";
    let sandbox = Sandbox::with_task(&task(top, &[("a", hangs_once)]));
    sandbox.flyball("pool set p --usd 0.70").exits(0);
    let mut driver = sandbox.spawn("run ../t.toml");
    wait_until(|| sandbox.path("hung").exists());
    driver.kill().and_then(|()| driver.wait()).unwrap();
    assert_eq!(spent(&sandbox, "p"), 0.3);
    sandbox.flyball("resume t").exits(0);
    assert_eq!(spent(&sandbox, "p"), 0.6);

    sandbox.flyball("fork t --at a:implement").exits(0);
    sandbox.flyball("resume t-fork").exits(4).says("only if that limit is raised");
    assert_eq!(spent(&sandbox, "p"), 0.6);
}

#[test]
fn the_page_plots_each_pool_against_its_limit() {
    let sandbox = Sandbox::with_task(&paid_task("pool = '<b>'", 3));
    sandbox.flyball("pool set <b> --usd 0.25 --per week").exits(0);
    sandbox.run().exits(4);
    let served = Served::new(&sandbox);
    assert!(served.get("").contains("flyball pool set '&lt;b&gt;' --usd 0.35"));
    let page = served.get("spend");
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>"), "{page}");
    assert!(page.contains(r#"y="20.0" height="80.0""#) && page.contains("M0 0.0H310"), "{page}");
}
