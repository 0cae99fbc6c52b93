//! Trials on cases, and `proposals search`. A scripted model drafts, and scripted commands work.

use flyball_tests::server::{Answer, Received, Say, Server};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::scripted::model_table;

/// A model that proposes the first of these rules which its records do not mention.
pub(crate) fn drafter(rules: &'static [&str]) -> impl Fn(&Received) -> Answer + use<> {
    move |request| {
        let rule = rules.iter().find(|rule| !request.has(rule)).unwrap_or(&"Nothing");
        request.reply(Say::text(match request.turn() {
            2 => json!({"summary": rule, "confidence": 0.5, "guidance": rule, "guidance_for": "implement", "max_retries": 3}),
            3 => json!({"plan": "Try it"}),
            _ => json!({"summary": "The features are missing"}),
        }))
    }
}

fn search(sandbox: &Sandbox, worker: &str, budget: &str) -> crate::sandbox::Ran {
    let flags = format!(
        "proposals search --model m --rounds 2 --max-usd 0.01 --json --budget {budget} --run"
    );
    sandbox.flyball_with(&flags, &[worker])
}

fn verdict(search: &Value) -> Value {
    let (proposal, trial) = (&search["proposal"], &search["proposal"]["trials"][0]);
    json!([
        proposal["change"]["playbook"]["guidance"]["implement"],
        trial["effect"],
        trial["gained"],
        proposal["status"]
    ])
}

#[test]
fn a_search_finds_a_rule_that_helps_and_rejects_one_that_fits_only_the_cases_it_saw() {
    let (sandbox, server) =
        (Sandbox::with_cases(9), Server::start(drafter(&["Smile", "Use-mkdir"])));
    sandbox.write("flyball.toml", &model_table("m", "openai", &server));
    let worker = sandbox.scripted_worker("general", "0.01", r#"echo "$input" | grep -q Use-mkdir"#);

    // It stops for want of money, and then pays for nothing twice.
    search(&sandbox, &worker, "0.10").exits(4).says("kept for the trial");
    let found = search(&sandbox, &worker, "2").exits(0).json();
    assert_eq!(verdict(&found), json!(["Use-mkdir", "better", 6, "pending_review"]));
    assert_eq!(
        (&found["drafts"][0]["result"], &found["drafts"][1]["solved"]),
        (&json!("no_help"), &json!(3))
    );
    assert_eq!((sandbox.lines("paid").len(), server.received().len()), (6 + 6 + 3 + 12 + 6, 8));
    let has_seen =
        |number: &u32| server.received().iter().any(|it| it.has(&format!("Add feature {number}")));
    assert_eq!((1..=9).filter(has_seen).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(
        search(&sandbox, &worker, "2").says("had finished before").json()["spend"],
        found["spend"]
    );
    sandbox.flyball("proposals apply 1").exits(2).says("is not approved");

    let server = Server::start(drafter(&["Remember-these"]));
    sandbox.write("flyball.toml", &model_table("m", "openai", &server));
    let worker = sandbox.scripted_worker(
        "narrow",
        "0",
        r#"[ $n -gt 3 ] || echo "$input" | grep -q Remember"#,
    );
    let overfit = search(&sandbox, &worker, "2").exits(0).json();
    assert_eq!(verdict(&overfit), json!(["Remember-these", "inconclusive", 0, "rejected"]));
}

#[test]
fn a_trial_on_cases_finds_a_saving_and_stops_as_soon_as_it_knows() {
    let sandbox = Sandbox::with_cases(14);
    let usd = r#"$(echo "$input" | grep -q Briefly && echo 0.05 || echo 0.10)"#;
    let worker = sandbox.scripted_worker("worker", usd, "true");
    sandbox.flyball("proposals add --guidance implement=Briefly").exits(0);
    sandbox.flyball("proposals trial 1 --budget 5").exits(2).says("pass --model, --agent or --run");

    sandbox.write(
        "flyball.toml",
        &format!("goal = 'Any'\nchecks = ['true']\nrun = '{worker}'\nmax_usd = 0.10\n"),
    );
    sandbox.flyball("proposals trial 1").exits(2).says("pass --budget");
    let trial = sandbox.flyball("proposals trial 1 --budget 5 --json").exits(0).json();
    assert_eq!(
        json!([
            trial["effect"],
            trial["advantage"],
            trial["both"],
            trial["tasks"],
            trial["spend"]["usd"]
        ]),
        json!(["better", "costs_less", 13, 14, 1.95])
    );
    sandbox
        .flyball("proposals approve 1")
        .says("to within 25 points")
        .says("stopped after 13 of 14");
    sandbox.flyball("proposals apply 1").exits(0);
}

#[test]
fn a_task_file_that_cannot_give_its_worker_says_why() {
    let sandbox = Sandbox::with_cases(1);
    sandbox.write("flyball.toml", "checks = ['true']\nrun = 'true'\n");
    sandbox.flyball("proposals search --budget 1").exits(2).says("gives no worker").says("goal");
}
