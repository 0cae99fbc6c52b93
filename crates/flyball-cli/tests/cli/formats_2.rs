//! A repository as release 1.1 of the program has left it opens, reads the same, and goes on.

use flyball_tests::fixture;
use flyball_tests::server::{Answer, Server};
use serde_json::{Value, json};

use crate::formats::{assert_has, flyball};
use crate::github;
use crate::history::CHECK;
use crate::meter::{ASK, with_server};
use crate::sandbox::{Ran, Sandbox, each, wait_until};
use crate::scripted::{agreeable, model_table, model_task, node_of, sent_by};
use crate::search::drafter;

/// A model's address is stored, so each scripted server needs the same port each time.
const MODEL_PORT: u16 = 23918;
const DRAFTER_PORT: u16 = 23919;

const STATE: [&str; 6] = [
    "runs.db",
    "proposals.db",
    "trials/runs.db",
    "cases/1.json",
    "comparisons/1.json",
    "searches/1.json",
];
const USER_STATE: [&str; 2] = ["pools.db", "meter.db"];
const READINGS: [&str; 10] = [
    "runs",
    "show night",
    "show night-rev",
    "show modelled",
    "cases list",
    "cases list --left-out",
    "proposals list --all",
    "proposals show 1",
    "proposals show 2",
    "spend",
];

/// The command `good` does any task for a cent, `fussy` only if it is told how, and `idle` never.
const COMPARE: &str =
    "compare --cases 2 --max-usd 0.01 --run $OUT/idle --run $OUT/good --json --budget";
const SEARCH: &str =
    "proposals search --model m --rounds 2 --max-usd 0.01 --run $OUT/fussy --json --budget";

fn write_workers(sandbox: &Sandbox) {
    for (name, condition) in
        [("good", "true"), ("fussy", r#"echo "$input" | grep -q Use-mkdir"#), ("idle", "false")]
    {
        sandbox.scripted_worker(name, "0.01", condition);
        sandbox.shell(&format!("chmod +x $OUT/{name}"));
    }
}

fn meter_one_request(sandbox: &Sandbox, server: &Server) {
    let mut meter = with_server(sandbox, server, "meter --price m=1,10 --pool nights -- bash -c");
    Ran::from(meter.arg(format!("{ASK}ask m")).output().unwrap()).exits(0);
}

/// Gives the repository a remote, and a scripted forge that has no pull request yet.
fn forge(sandbox: &Sandbox) -> Server {
    let server = Server::start(|it| match it.path.ends_with("/pulls") {
        true if it.body.is_null() => Answer::new(200, json!([])),
        true => Answer::new(201, github::request(8, 1)),
        false => Answer::new(200, json!({"default_branch": "main"})),
    });
    github::add_origin(sandbox, &server);
    server
}

fn readings(sandbox: &Sandbox) -> Value {
    let read = |args: &&str| flyball(sandbox, &format!("{args} --json")).exits(0).json();
    READINGS.iter().map(|args| (*args, read(args))).collect()
}

fn restored() -> Sandbox {
    let (sandbox, name) = (Sandbox::new(&[]), |file| format!("format-2/program/{file}"));
    fixture::copy(&name("repository.bundle"), &sandbox.path("bundle"));
    sandbox.git("fetch --quiet --update-head-ok ../bundle +refs/*:refs/*");
    sandbox.git("reset --quiet --hard");
    for file in STATE {
        fixture::copy(&name(file), &sandbox.repo().join(".git/flyball").join(file));
    }
    for file in USER_STATE {
        fixture::copy(&name(file), &sandbox.path("state/flyball").join(file));
    }
    write_workers(&sandbox);
    sandbox
}

#[test]
fn every_command_prints_the_json_that_it_did() {
    let then = fixture::read("format-2/program/readings.json").parse().unwrap();
    assert_has(&readings(&restored()), &then, "");
}

#[test]
fn a_stored_price_list_still_prices_its_models() {
    let sandbox = Sandbox::new(&[]);
    fixture::copy("format-2/program/prices.json", &sandbox.path("data/flyball/prices.json"));
    let price = sandbox.flyball("prices show openai/made-up --json").exits(0).json();
    assert_eq!((&price["input"], &price["output"]), (&json!(10.0), &json!(50.0)));
}

#[test]
fn a_backlog_goes_on_and_pays_only_for_what_is_left() {
    let sandbox = restored();
    let run = flyball(&sandbox, "resume night --budget 1 --json").exits(0).json();
    assert_eq!(each(&run, "attempts"), [2, 2]);
    assert_eq!(sandbox.lines("paid"), ["idle 11", "good 11"]);
}

#[test]
fn a_branch_that_was_published_is_known_to_be_ours() {
    let sandbox = restored();
    let _forge = forge(&sandbox);
    let pushed = sandbox.git("for-each-ref --format=%(objectname) refs/flyball/pushed");
    sandbox.git(&format!("push --quiet origin {pushed}:refs/heads/flyball/night"));
    sandbox.shell("echo '; date >> more' | tee -a $OUT/idle $OUT/good");
    flyball(&sandbox, "revise night-rev --redo add-feature-10=Again --id later").exits(0);
    github::flyball(&sandbox, "publish later", &[]).exits(0);
    assert!(!sandbox.git("ls-remote origin flyball/night").starts_with(&pushed));
}

#[test]
fn a_models_run_goes_on_at_the_turn_that_was_cut_off() {
    let sandbox = restored();
    let server = Server::start_on(MODEL_PORT, |request| request.reply(agreeable(request)));
    flyball(&sandbox, "resume modelled").exits(0);
    let sent = ["plan", "vote", "implement", "review"].map(|node| sent_by(&server, node).len());
    assert_eq!(sent, [0, 0, 1, 1]);
}

#[test]
fn the_meter_adds_to_what_its_pool_has_spent() {
    let (sandbox, server) =
        (restored(), Server::start(|request| request.reply(agreeable(request))));
    let spent =
        || flyball(&sandbox, "spend --json").exits(0).json()["spend"]["usd"].as_f64().unwrap();
    let before = spent();
    meter_one_request(&sandbox, &server);
    assert!(before >= 0.02 && spent() > before);
}

#[test]
fn a_comparison_a_trial_and_a_search_go_on() {
    let (sandbox, server) = (restored(), Server::start_on(DRAFTER_PORT, drafter(&[])));
    let compared = flyball(&sandbox, &format!("{COMPARE} 1")).exits(0).json();
    assert_eq!((&compared["number"], &compared["contenders"][1]["solved"]), (&json!(1), &json!(2)));
    assert_eq!(sandbox.lines("paid"), ["idle 8", "idle 8", "good 8"]);

    let trial = flyball(&sandbox, "proposals trial 1 --budget 1 --json").exits(0).json();
    assert_eq!((&trial["number"], &trial["both"]), (&json!(1), &json!(2)));

    let search = flyball(&sandbox, &format!("{SEARCH} 2")).exits(0).json();
    assert_eq!(search["proposal"]["trials"][0]["effect"], "better");
    assert_eq!((&search["number"], server.received().len()), (&json!(1), 0));
}

#[test]
#[ignore = "writes a fixture"]
fn record() {
    let sandbox = Sandbox::with_features(9);
    let drafting = Server::start_on(DRAFTER_PORT, drafter(&["Smile", "Use-mkdir"]));
    write_workers(&sandbox);
    let task = format!(
        "goal = 'Any'\nchecks = ['{CHECK}']\npass_env = ['OUT']\nconfine.enabled = false\n{}",
        model_table("m", "openai", &drafting)
    );
    sandbox.write("flyball.toml", &task);
    sandbox.write("TODO.md", "- [ ] Add feature 10\n- [ ] Add feature 11\n");
    sandbox.write(
        "night.toml",
        "goal = 'Any'\nchecks = ['true']\npass_env = ['OUT']\nparallel = 1\nmax_usd = 0.01\n\
         run = '$OUT/idle'\nescalate = [{ run = '$OUT/good' }]\n",
    );
    sandbox.commit();

    for (args, code) in [
        ("pool set nights --usd 20", 0),
        ("run night.toml --backlog TODO.md --id night --pool nights --budget 0.02", 4),
        ("revise night --budget 1", 0),
        ("cases find --repeats 2", 0),
        (&format!("{COMPARE} 0.03"), 4),
        ("proposals add --guidance implement=Hurry", 0),
        ("proposals trial 1 --tasks 2 --max-usd 0.01 --run $OUT/good --budget 0.03", 4),
        (&format!("{SEARCH} 0.325"), 4),
    ] {
        flyball(&sandbox, args).exits(code);
    }

    let server = Server::start_on(MODEL_PORT, |request| match (node_of(request), request.turn()) {
        ("implement", 1) => Answer::Silence,
        _ => request.reply(agreeable(request)),
    });
    let sandbox = sandbox.task(&model_task("checks = ['test -f made']", "openai", &server));
    let mut driver = sandbox.command("run ../t.toml --id modelled").spawn().unwrap();
    wait_until(|| sent_by(&server, "implement").len() == 2);
    driver.kill().and_then(|()| driver.wait()).unwrap();

    meter_one_request(&sandbox, &server);
    let _forge = forge(&sandbox);
    github::flyball(&sandbox, "publish night-rev", &[]).exits(0);
    sandbox.git("remote remove origin");

    let keep = |name, content| fixture::keep(&format!("format-2/program/{name}"), content);
    let read = |path| std::fs::read(sandbox.repo().join(path)).unwrap();
    keep("readings.json", format!("{:#}\n", readings(&sandbox)).into_bytes());
    sandbox.git("bundle create --quiet ../bundle --all");
    keep("repository.bundle", read("../bundle".to_owned()));
    for file in USER_STATE {
        keep(file, read(format!("../state/flyball/{file}")));
    }
    for file in STATE {
        keep(file, read(format!(".git/flyball/{file}")));
    }
}
