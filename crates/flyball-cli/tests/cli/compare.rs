//! `flyball compare`, with scripted workers of known skill and price.

use serde_json::{Value, json};

use crate::history::CHECK;
use crate::sandbox::{Sandbox, wait_until};
use crate::scripted::{implementer, model_table, write};

fn results(compared: &Value) -> Value {
    let contenders = compared["contenders"].as_array().unwrap().iter();
    contenders.map(|it| json!([it["solved"], it["tried"], it["spend"]["usd"]])).collect()
}

#[test]
fn it_recovers_the_order_of_the_workers_and_predicts_the_cost_of_escalating() {
    let sandbox = Sandbox::with_cases(6);
    let strong = sandbox.scripted_worker("strong", "0.50", "true");
    let cheap = sandbox.scripted_worker("cheap", "0.01", "[ $((n % 2)) = 0 ]");
    // It needs a second attempt at feature 3, and never manages feature 1.
    let middle = sandbox.scripted_worker(
        "middle",
        "0.10",
        "[ $n != 1 ] && [ $n != 3 -o -e tried ] || ! touch tried",
    );
    let workers = ["--run", &strong, "--run", &cheap, "--run", &middle];
    let compared =
        sandbox.flyball_with("compare --budget 10 --max-usd 0.50 --json", &workers).exits(0).json();
    assert_eq!(results(&compared), json!([[6, 6, 3.0], [3, 6, 0.09], [5, 6, 0.8]]), "{compared:#}");
    assert_eq!((&compared["cheapest"], &compared["spend"]["usd"]), (&json!(1), &json!(3.89)));

    let (best, paid) = (&compared["orders"][0], sandbox.lines("paid").len());
    assert_eq!(
        best,
        &json!({"contenders": [1, 2, 0], "solved": 6, "spend": {"usd": 1.36, "tokens": 0}})
    );
    sandbox
        .flyball_with("compare --budget 10 --max-usd 0.50", &workers)
        .says("2, then 3, then 1  6            $1.36")
        .says("3 of 6 (19 to 81%)")
        .says("had finished before");
    assert_eq!(sandbox.lines("paid").len(), paid);

    // The lines that it prints are now run for real.
    let sandbox = sandbox.task(&format!(
        "goal = 'Any'\nchecks = ['true']\n{}",
        compared["task_file_lines"].as_str().unwrap()
    ));
    let real = sandbox.flyball("compare --budget 10 --task ../t.toml --json").exits(0).json();
    assert_eq!(results(&real), json!([[best["solved"], 6, best["spend"]["usd"]]]));

    let page = crate::served::Served::new(&sandbox).get("comparisons");
    assert_eq!((page.matches("<svg").count(), page.matches("<circle").count()), (2, 4), "{page}");
}

#[test]
fn it_keeps_to_its_budget_and_goes_on_after_a_stop_or_a_kill() {
    let sandbox = Sandbox::with_cases(2);
    let hang = format!("{{ [ ! -e {} ] || sleep 600; }}", sandbox.path("hang").display());
    let (one, other) = (
        sandbox.scripted_worker("one", "0.10", &hang),
        sandbox.scripted_worker("other", "0.10", "true"),
    );
    let compare = |budget| {
        let mut command =
            sandbox.command(&format!("compare --max-usd 0.10 --json --budget {budget}"));
        command.args(["--run", &one, "--run", &other]);
        command
    };
    let run = |budget| crate::sandbox::Ran::from(compare(budget).output().unwrap());
    assert_eq!(results(&run("0.25").exits(4).json()), json!([[1, 1, 0.1], [1, 1, 0.1]]));

    std::fs::write(sandbox.path("hang"), "").unwrap();
    let mut flyball = compare("1").spawn().unwrap();
    wait_until(|| sandbox.lines("paid").len() == 3);
    run("1").exits(2).says("a comparison is running");
    flyball.kill().and_then(|()| flyball.wait()).unwrap();
    std::fs::remove_file(sandbox.path("hang")).unwrap();

    // The attempt that was cut off is charged at its bound, and made again.
    assert_eq!(results(&run("1").exits(0).json()), json!([[2, 2, 0.3], [2, 2, 0.2]]));
    assert_eq!(sandbox.lines("paid"), ["one 2", "other 2", "one 1", "one 1", "other 1"]);
}

#[test]
fn a_model_only_implements_and_contenders_keep_the_order_given() {
    let sandbox = Sandbox::with_cases(1);
    let server = implementer(|request| {
        assert!(request.has("every test file"));
        request.reply(match request.turn() {
            0 => write("tests/1.sh", "true\n"),
            1 => write("src/1", "\n"),
            _ => flyball_tests::server::Say::text("Finished"),
        })
    });
    sandbox.write("flyball.toml", &model_table("m", "openai", &server));
    let compared = sandbox
        .flyball("compare --budget 1 --run true --model m --run false --json")
        .exits(0)
        .json();
    let names: Vec<_> = compared["contenders"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["solved"]]))
        .collect();
    assert_eq!(json!(names), json!([["true", 0], ["m", 1], ["false", 0]]));
    assert_eq!(
        (server.received().len(), &compared["task_file_lines"]),
        (3, &json!("model_for.implement = \"m\"\n"))
    );
}

#[test]
fn an_edit_of_the_task_file_does_not_change_a_contender_halfway() {
    let sandbox = Sandbox::with_cases(2);
    let task = |name| {
        let worker = sandbox.scripted_worker(name, "0.10", "true");
        sandbox.write(
            "t.toml",
            &format!("goal = 'Any'\nchecks = ['true']\nmax_usd = 0.10\nrun = '{worker}'"),
        );
    };
    task("first");
    sandbox.flyball("compare --task t.toml --budget 0.10").exits(4);
    task("second");
    sandbox.flyball("compare --task t.toml --budget 1").exits(0).says("Comparison 1");
    sandbox.flyball("compare --task t.toml --budget 1").exits(0).says("Comparison 2");
    assert_eq!(sandbox.lines("paid"), ["first 2", "first 1", "second 2", "second 1"]);
}

#[test]
fn an_outage_stops_it_and_costs_at_most_one_case() {
    let sandbox = Sandbox::with_features(4);
    let setup = format!("test ! -e {}", sandbox.path("outage").display());
    sandbox.flyball_with("cases find --check", &[CHECK, "--setup", &setup]).says("Found 4 cases");
    let worker = sandbox.scripted_worker("worker", "0", "true");
    let compare = || sandbox.flyball_with("compare --budget 1 --json --run", &[&worker]);
    std::fs::write(sandbox.path("outage"), "").unwrap();
    assert_eq!(compare().json()["status"], "error");
    std::fs::remove_file(sandbox.path("outage")).unwrap();
    assert_eq!(results(&compare().exits(0).json()), json!([[3, 3, 0.0]]));
}

#[test]
fn a_contender_that_has_solved_nothing_yet_may_still_be_the_cheapest() {
    let sandbox = Sandbox::with_cases(6);
    let dear = sandbox.scripted_worker("dear", "0.50", "true");
    let cheap = sandbox.scripted_worker("cheap", "0.01", "false");
    let compared =
        sandbox.flyball_with("compare --budget 9 --max-usd 0.50 --run", &[&dear, "--run", &cheap]);
    compared.exits(0).says("Inconclusive: contender 1");
}

#[test]
fn free_contenders_are_told_apart_by_what_they_solve() {
    let sandbox = Sandbox::with_cases(6);
    let (idle, able) = (
        sandbox.scripted_worker("idle", "0", "false"),
        sandbox.scripted_worker("able", "0", "true"),
    );
    let compared = sandbox.flyball_with("compare --budget 1 --run", &[&idle, "--run", &able]);
    compared.exits(0).says("Contender 2 has solved the most, at no cost.");
}

#[test]
fn a_cost_that_was_not_reserved_is_paid_only_once() {
    let sandbox = Sandbox::with_cases(3);
    let dear = sandbox.scripted_worker("dear", "0.50", "true");
    for _ in 0..2 {
        let compared = sandbox.flyball_with("compare --budget 10 --run", &[&dear]);
        compared.exits(1).says("begin again with --max-usd").says("0 of 0");
    }
    assert_eq!(sandbox.lines("paid").len(), 1);

    let compared = sandbox.flyball_with("compare --budget 0.05 --max-usd 0 --run", &[&dear]);
    compared.exits(4).says("the budget is used up");
    assert_eq!(sandbox.lines("paid").len(), 2);
}
