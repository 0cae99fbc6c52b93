use serde_json::{Value, json};

use crate::sandbox::{Sandbox, each, task};

fn paying(usage: &str) -> String {
    format!(
        "run = '''echo x > $FLYBALL_CHILD; echo $FLYBALL_CHILD >> $OUT/paid; echo '{usage}' > $FLYBALL_USAGE'''"
    )
}

#[test]
fn forty_children_under_fifty_cents_pay_for_sixteen_and_resume_pays_for_the_rest() {
    let child = paying(r#"{"usd": 0.03, "tokens": 100}"#) + "\nmax_usd = 0.03";
    let ids: Vec<_> = (0..40).map(|n| format!("c{n}")).collect();
    let children: Vec<_> = ids.iter().map(|id| (id.as_str(), child.as_str())).collect();
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\nparallel = 8\n[budget]\nusd = 0.50",
        &children,
    ));

    let run = sandbox.run().exits(4).json();
    assert_eq!(
        (&run["status"], &run["spend"]),
        (&json!("out_of_budget"), &json!({"usd": 0.48, "tokens": 1600}))
    );
    let paid = each(&run, "spend").into_iter().filter(|spend| spend["usd"] != 0.0);
    assert_eq!(paid.collect::<Vec<_>>(), vec![json!({"usd": 0.03, "tokens": 100}); 16]);
    assert_eq!(run["next"], json!(["flyball resume t --budget 1.20"]));

    sandbox.flyball("resume t").exits(4).says("the next call needs $0.03, and $0.02 is left");
    assert_eq!(sandbox.lines("paid").len(), 16);

    let run = sandbox.flyball("resume t --budget 1.20 --json").exits(0).json();
    assert_eq!(run["spend"], json!({"usd": 1.2, "tokens": 4000}));
    assert_eq!(each(&run, "attempts"), [1; 40]);
    assert_eq!(sandbox.lines("paid").len(), 40);
    assert_eq!(sandbox.git("rev-list --count main..flyball/t"), "40");
}

#[test]
fn what_an_attempt_is_charged() {
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\n[budget]\nusd = 5",
        &[
            ("free", "run = 'touch free'"),
            ("silent", "run = 'touch silent'\nmax_usd = 0.10"),
            ("garbled", &(paying("{usd") + "\nmax_usd = 0.20")),
            ("negative", &(paying(r#"{"usd": -1}"#) + "\nmax_usd = 0.30")),
            ("cheap", &(paying(r#"{"usd": 0.01}"#) + "\nmax_usd = 0.40")),
            ("overrun", &(paying(r#"{"usd": 0.75, "tokens": 12.0}"#) + "\nmax_usd = 0.50")),
        ],
    ));
    let run = sandbox
        .run()
        .exits(1)
        .says("more than the `max_usd`")
        .says("usage report is unreadable")
        .json();
    let dollars: Vec<_> = each(&run, "spend").iter().map(|spend| spend["usd"].clone()).collect();
    assert_eq!(dollars, [0.0, 0.1, 0.2, 0.3, 0.01, 0.75]);
    assert_eq!((&run["spend"]["usd"], &run["presumed"]["usd"]), (&json!(1.36), &json!(0.6)));
    assert_eq!(each(&run, "status"), ["done", "done", "done", "done", "done", "failed"]);
}

#[test]
fn a_childs_own_budget_ends_its_retries_and_spares_its_sibling() {
    let failing = "run = 'echo more >> a; exit 1'\nmax_usd = 0.10\nbudget = { usd = 0.25 }";
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\n[budget]\nusd = 5",
        &[("a", failing), ("b", "run = 'touch b'")],
    ));
    let run = sandbox.run().exits(1).says("own budget ran out").json();
    assert_eq!(run["spend"]["usd"], 0.2);
    assert_eq!(sandbox.branch_files(), "README b");
}

#[test]
fn spending_needs_a_limit_or_leave_to_go_without() {
    let children = [("a", "run = 'touch a'\nmax_usd = 0.10")];
    let sandbox = Sandbox::with_task(&task("checks = ['true']", &children));
    sandbox.run().exits(2).says("no limit in dollars");
    let sandbox =
        sandbox.task(&task("checks = ['true']\n[budget]\nusd = 0\nmode = 'unlimited'", &children));
    assert_eq!(sandbox.run().exits(0).json()["spend"]["usd"], 0.1);
}

#[test]
fn the_time_limit_stops_a_run_until_it_is_raised() {
    let slow_once = r#"run = """echo try >> $OUT/tries; test -e $OUT/go || sleep 600
        touch a; echo '{"usd": 0.03}' > $FLYBALL_USAGE"""
        max_usd = 0.10"#;
    let sandbox = Sandbox::with_task(&task(
        "checks = ['true']\n[budget]\nminutes = 0.1\nusd = 1",
        &[("a", slow_once)],
    ));
    // The dollars that were spent, those among them that were presumed, and the worker's starts.
    let totals = |run: Value| {
        json!([run["spend"]["usd"], run["presumed"]["usd"], sandbox.lines("tries").len()])
    };
    assert_eq!(totals(sandbox.run().exits(4).says("time limit").json()), json!([0.1, 0.1, 1]));
    std::fs::write(sandbox.path("go"), "").unwrap();
    assert_eq!(totals(sandbox.flyball("resume t --json").exits(4).json()), json!([0.1, 0.1, 1]));
    let run = sandbox.flyball("resume t --minutes 10 --json").exits(0).json();
    assert_eq!(totals(run), json!([0.13, 0.1, 2]));
}
