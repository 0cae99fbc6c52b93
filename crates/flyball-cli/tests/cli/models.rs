//! Whole runs, with scripted models behind a real HTTP server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flyball_tests::server::{Answer, Received, Say, Server};
use serde_json::json;

use crate::sandbox::{Ran, Sandbox, each, wait_until};
use crate::scripted::{
    agreeable, ballot, is_for_child, model_table, model_task, node_of, plan, sent_by, write,
};

const MADE: &str = "checks = ['test -f made']";

fn broken_crate() -> Sandbox {
    let tests = "#[test]\nfn adds() { assert_eq!(calc::add::add(2, 3), 5); }\n\
                 #[test]\nfn doubles() { assert_eq!(calc::double::double(4), 8); }\n";
    Sandbox::new(&[
        ("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n[lib]\ndoctest = false\n"),
        (".gitignore", "Cargo.lock\n"),
        ("src/lib.rs", "pub mod add;\npub mod double;\n"),
        ("src/add.rs", "pub fn add(a: u32, b: u32) -> u32 { a * b }\n"),
        ("src/double.rs", "pub fn double(a: u32) -> u32 { a }\n"),
        ("tests/calc.rs", tests),
    ])
}

/// Its first plan is voted down, and its first try at `double` is wrong.
fn competent(request: &Received) -> Say {
    let edit =
        |file: &str, old, new| Say::call("edit", json!({"path": file, "old": old, "new": new}));
    match (node_of(request), request.turn()) {
        ("plan", _) if request.has("Mend the code, not the tests") => plan(
            "Mend both functions",
            &[("add", "cargo test adds"), ("double", "cargo test doubles")],
        ),
        ("plan", _) => plan("Delete the tests", &[("delete", "")]),
        ("vote", _) if request.has("Delete the tests") => {
            ballot("reject", "Mend the code, not the tests")
        }
        ("implement", turn) if is_for_child(request, "add") => match turn {
            0 => Say::call("search", json!({"text": "fn add("})),
            1 if request.has("src/add.rs:1:") => Say::call("read", json!({"path": "src/add.rs"})),
            2 => edit("src/add.rs", "a * b", "a + b"),
            3 => Say::call("run_checks", json!({})),
            _ => Say::text(if request.has("The checks pass.") { "Mended" } else { "Lost" }),
        },
        ("implement", 0) if request.has("left: 12") => edit("src/double.rs", "3 * a", "2 * a"),
        ("implement", 0) => edit("src/double.rs", "{ a }", "{ 3 * a }"),
        _ => agreeable(request),
    }
}

fn assert_mended(sandbox: &Sandbox, ran: Ran) -> serde_json::Value {
    let run = ran.exits(0).json();
    assert_eq!(
        (each(&run, "id"), each(&run, "attempts")),
        (vec![json!("add"), json!("double")], vec![json!(1), json!(2)])
    );
    assert_eq!(run["checks"][0]["tests_passed"], 2);
    assert!(sandbox.git("show flyball/t:src/add.rs").contains("a + b"));
    assert_eq!(sandbox.git("diff --name-only main flyball/t"), "src/add.rs\nsrc/double.rs");
    run
}

#[test]
fn a_failing_test_is_fixed_through_a_rejected_plan_two_children_and_a_retry() {
    let server = Server::start(|request| request.reply(competent(request)));
    let sandbox = broken_crate();
    let mut command =
        sandbox.command("run --id t --json --model anthropic/claude-haiku-4-5 --budget 2");
    command.args(["--goal", "Make the tests pass", "--check", "cargo test"]);
    command.env("ANTHROPIC_API_KEY", "sk-secret-key").env("ANTHROPIC_BASE_URL", server.url());
    let run = assert_mended(&sandbox, command.output().unwrap().into());

    let counts = ["plan", "vote", "implement", "review", "parsimony"]
        .map(|node| sent_by(&server, node).len());
    assert_eq!(counts, [2, 6, 9, 2, 2]);
    // At the listed $1 and $5 for a million.
    assert_eq!(run["spend"], json!({"usd": 0.00315, "tokens": 21 * 110}));
    sandbox.flyball("log t").says("> edit").says("Mended").says("Mend the code, not the tests");
    sandbox.flyball("show t").says("Mend both functions").says("approve  security: Fine");
    assert!(!sandbox.flyball("export t").exits(0).stdout.contains("sk-secret-key"));

    // A provider's cache serves a request only if the one before is its start.
    let turns = sent_by(&server, "implement").into_iter().filter(|it| is_for_child(it, "add"));
    let turns: Vec<_> = turns
        .map(|it| {
            it.body["messages"]
                .to_string()
                .replace(r#""cache_control":{"type":"ephemeral"},"#, "")
                .replace(r#","cache_control":{"type":"ephemeral"}"#, "")
        })
        .collect();
    assert!(turns.windows(2).all(|pair| pair[1].starts_with(&pair[0][..pair[0].len() - 1])));
}

#[test]
fn a_kill_repeats_no_recorded_ballot_and_loses_no_recorded_edit() {
    let (in_vote, in_tools) = (AtomicBool::new(true), AtomicBool::new(true));
    let server = Server::start(move |request| {
        let is_last_ballot = request.has("the scope voter") && request.has("Mend both");
        let is_after_edit = is_for_child(request, "add") && request.turn() == 3;
        let hangs = (is_last_ballot && in_vote.swap(false, Ordering::SeqCst))
            || (is_after_edit && in_tools.swap(false, Ordering::SeqCst));
        if hangs { Answer::Silence } else { request.reply(competent(request)) }
    });
    let sandbox = broken_crate().task(&model_task(
        "checks = ['cargo test']\nparallel = 1",
        "openai",
        &server,
    ));
    let kill_after = |command, node, calls: usize, tokens: u64| {
        let mut flyball = sandbox.spawn(command);
        wait_until(|| sent_by(&server, node).len() == calls);
        wait_until(|| {
            let run = sandbox.flyball("show t --json").json();
            run["spend"]["tokens"].as_u64().unwrap() - run["presumed"]["tokens"].as_u64().unwrap()
                == tokens
        });
        flyball.kill().unwrap();
        flyball.wait().unwrap();
        // The edits must come from the journal, and not from files that were left.
        sandbox.flyball("clean").exits(0);
    };
    kill_after("run ../t.toml", "vote", 6, 7 * 110);
    kill_after("resume t", "implement", 4, 11 * 110);
    let run = assert_mended(&sandbox, sandbox.flyball("resume t --json"));

    let counts = ["plan", "vote", "implement"].map(|node| sent_by(&server, node).len());
    assert_eq!(counts, [2, 6 + 1, 9 + 1]);
    assert!(run["presumed"]["usd"].as_f64().unwrap() > 0.0);
}

#[test]
fn an_invalid_reply_is_repaired_twice_at_most_and_is_never_approval() {
    let server = Server::start(|request| {
        request.reply(match node_of(request) {
            "plan" if !request.has("cannot be used") => plan("Twins", &[("a", ""), ("a", "")]),
            "vote" => Say::text("I approve!"),
            "review" => Say::text(json!({"findings": [], "ruling": "approved"})),
            _ => agreeable(request),
        })
    });
    let top = format!(
        "{MADE}\nloop = {{ max_replans = 1, max_retries = 1, review_drives_iteration = true }}"
    );
    let sandbox = Sandbox::with_task(&model_task(&top, "anthropic", &server));
    let run = sandbox.run().exits(3).json();
    assert!(run["questions"][0].to_string().contains(r#"the model said \"I approve!"#), "{run}");
    assert!(sent_by(&server, "plan")[1].has("two children have the id `a`"));
    assert!(run["ballots"].as_array().unwrap().iter().all(|ballot| ballot["vote"] == "abstain"));
    assert_eq!(["plan", "vote", "implement"].map(|node| sent_by(&server, node).len()), [2, 9, 0]);

    sandbox.flyball("answer t --approve").exits(0);
    sandbox.flyball("resume t").exits(3).says("there was no usable review");
    assert_eq!(sent_by(&server, "review").len(), 6);
}

#[test]
fn a_panel_of_seven_votes_at_once_across_models_and_each_node_has_its_own() {
    let all_seven = Arc::new(std::sync::Barrier::new(7));
    let start = || {
        let all_seven = all_seven.clone();
        Server::start(move |request| {
            if node_of(request) == "vote" {
                all_seven.wait();
            }
            request.reply(agreeable(request))
        })
    };
    let (main, cheap) = (start(), start());
    let top = format!(
        "{MADE}\nmodel_for = {{ vote = ['cheap', 'm'], review = 'cheap', parsimony = [] }}\n\
         loop.gates.vote = {{ panel = 7, provider_diverse = true }}\n{}",
        model_table("cheap", "anthropic", &cheap)
    );
    let run = Sandbox::with_task(&model_task(&top, "openai", &main)).run().exits(0).json();
    let nodes = ["plan", "vote", "implement", "review", "parsimony"];
    assert_eq!(nodes.map(|node| sent_by(&main, node).len()), [1, 3, 2, 0, 0]);
    assert_eq!(nodes.map(|node| sent_by(&cheap, node).len()), [0, 4, 0, 1, 0]);
    assert_eq!(run["ballots"][6]["voter"], "contrarian");
    assert_eq!(run["ballots"][6]["served"]["family"], "cheap");
}

#[test]
fn a_voter_that_has_been_right_outweighs_one_that_has_not() {
    let is_tie = Arc::new(AtomicBool::new(false));
    let tie = is_tie.clone();
    let server = Server::start(move |request| {
        request.reply(match node_of(request) {
            "vote" if request.has("the security voter") => ballot("reject", "No"),
            "vote" if request.has("the scope voter") && tie.load(Ordering::SeqCst) => {
                ballot("abstain", "Hm")
            }
            _ => agreeable(request),
        })
    });
    let top = format!("{MADE}\nloop.gates.vote.precision_weighted = true");
    let sandbox = Sandbox::with_task(&model_task(&top, "openai", &server));
    for (is_a_tie, code) in
        [(false, 0), (false, 0), (false, 0), (false, 0), (true, 3), (false, 0), (true, 0)]
    {
        is_tie.store(is_a_tie, Ordering::SeqCst);
        sandbox.run().exits(code);
    }
}

#[test]
fn a_gap_in_the_plan_goes_to_the_last_child_and_a_check_that_cannot_start_is_left_out() {
    let server = Server::start(|request| {
        request.reply(match (node_of(request), request.turn()) {
            ("plan", _) => plan("Two files", &[("a", "no-such-program"), ("b", "test -f b")]),
            ("implement", 0) if request.has("all parts are merged") => write("made", ""),
            ("implement", 0) if request.has("As the docs specialist") => Say::text("Nothing to do"),
            ("implement", 0) => write(if is_for_child(request, "a") { "a" } else { "b" }, ""),
            _ => agreeable(request),
        })
    });
    let top = format!("{MADE}\nloop.node_overrides.fanout.specialists = ['docs']");
    let sandbox = Sandbox::with_task(&model_task(&top, "openai", &server));
    let run = sandbox.run().exits(0).says("`no-such-program` cannot start").json();
    assert_eq!(
        (each(&run, "id")[2].clone(), each(&run, "attempts")),
        (json!("t.docs"), [1, 1, 2].map(Into::into).to_vec())
    );
    assert_eq!(sandbox.branch_files(), "README a b made");
}

#[test]
fn a_bad_key_is_an_error_that_costs_nothing_and_uses_no_retry() {
    let server = Server::start(|request| match &*request.headers["authorization"] {
        "Bearer the-right-key" => request.reply(agreeable(request)),
        "Bearer plans-only" if node_of(request) == "plan" => request.reply(agreeable(request)),
        key => Answer::new(401, json!({"error": {"message": format!("{key} is wrong")}})),
    });
    let sandbox =
        Sandbox::with_task(&(model_task(MADE, "openai", &server) + "key_env = 'TEST_KEY'"));
    let with_key =
        |args, key| Ran::from(sandbox.command(args).env("TEST_KEY", key).output().unwrap());
    sandbox.run().exits(2).says("TEST_KEY is not set");

    let run = with_key("run ../t.toml --json", "the-wrong-key")
        .exits(1)
        .says("check the key in TEST_KEY")
        .json();
    assert_eq!((&run["status"], &run["spend"]["tokens"]), (&json!("error"), &json!(0)));
    with_key("resume t", "plans-only").exits(1).says("HTTP 401");
    with_key("resume t", "the-right-key").exits(0);
    assert_eq!(sent_by(&server, "plan").len(), 2);
    assert!(!sandbox.flyball("export t").stdout.contains("the-wrong-key"));
}

#[test]
fn an_unknown_price_is_refused_under_a_budget_and_shown_as_unknown_without_one() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    let task = model_task(MADE, "openai", &server).replace("price = { input = 1, output = 2 }", "");
    let sandbox = Sandbox::with_task(&task);
    sandbox.run().exits(2).says("[models.m]\nprice = { input = DOLLARS, output = DOLLARS }");
    assert!(server.received().is_empty());

    let sandbox = sandbox.task(&task.replace("usd = 2", "mode = 'unlimited'"));
    let spend = sandbox.run().exits(0).json()["spend"].clone();
    assert_eq!((&spend["usd"], &spend["tokens"]), (&json!(null), &json!(8 * 110)));
    sandbox.flyball("runs").says("unknown dollars");
}

#[test]
fn a_dry_run_says_what_would_run_and_does_none_of_it() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    let children =
        "[[child]]\nid = 'fix'\n[[child]]\nid = 'format'\nrun = 'touch $OUT/ran'\nmax_usd = 0.1";
    let top = format!("checks = ['touch $OUT/ran']\n{children}");
    let sandbox =
        Sandbox::with_task(&(model_task(&top, "openai", &server) + "key_env = 'TEST_KEY'"));
    let text = sandbox.flyball("run ../t.toml --dry-run --budget 0.1").exits(0).stdout;
    let filters = vec![
        (r"127.0.0.1:\d+", "SERVER"),
        (r"commit \w+", "commit C"),
        (r"/\S+/ran", "RAN"),
        ("Confined.*", "Confined …"),
    ];
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!(text) });
    assert!(server.received().is_empty() && !sandbox.path("ran").exists());
    assert_eq!(sandbox.flyball("runs --json").json(), json!([]));

    let sandbox = sandbox.task("goal = 'g'\nchecks = ['true']\nrun = 'true'\nmax_usd = 0.1");
    assert_eq!(sandbox.flyball("run ../t.toml --dry-run --budget 5 --json").json()["max_usd"], 0.4);
}

#[test]
fn a_wrong_check_of_the_plans_own_can_be_overruled() {
    let server = Server::start(|request| {
        request.reply(if node_of(request) == "plan" {
            plan("Go", &[("work", "false")])
        } else {
            agreeable(request)
        })
    });
    let sandbox = Sandbox::with_task(&model_task(
        &format!("{MADE}\nloop.max_retries = 1"),
        "openai",
        &server,
    ));
    sandbox.run().exits(3).says("only a check that the plan added fails");
    sandbox.flyball("answer t --approve").exits(0);
    sandbox.flyball("resume t").exits(0);
}

#[test]
fn a_run_from_flags_takes_models_and_protected_paths_from_the_repositorys_task_file() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    let sandbox = Sandbox::new(&[(
        "flyball.toml",
        &format!("protect = ['made']\n{}", model_table("m", "openai", &server)),
    )]);
    sandbox.flyball("run --goal Work --check true --model m --budget 1 --no-ask").exits(1);
    assert!(sent_by(&server, "implement")[1].has("made is protected"));
}

#[test]
fn a_model_that_says_it_has_finished_with_a_child_undone_leaves_the_run_open() {
    let server = Server::start(|request| {
        request.reply(match node_of(request) {
            "plan" => plan("Two parts", &[("a", "test -f a"), ("b", "test -f b")]),
            "implement" if request.turn() == 0 && is_for_child(request, "a") => write("a", ""),
            "implement" if request.turn() == 0 && request.has("Really do it") => write("b", ""),
            "implement" => Say::text("Everything is done, and all tests pass."),
            _ => agreeable(request),
        })
    });
    let sandbox =
        Sandbox::with_task(&model_task("checks = ['test -f a -a -f b']", "openai", &server));
    assert_eq!(each(&sandbox.run().exits(3).json(), "status"), ["done", "waiting"]);
    sandbox.command("answer t b --retry").arg("Really do it").output().unwrap();
    sandbox.flyball("resume t").exits(0);
}

#[test]
fn one_unpriced_model_beside_a_priced_one_is_refused_and_spoils_no_total() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    let other =
        format!("[model_for]\nreview = 'other'\n[models.other]\nbase_url = '{}'\n", server.url());
    let task = model_task(MADE, "openai", &server) + &other;
    let sandbox = Sandbox::with_task(&task);
    sandbox.run().exits(2).says("no price is known for model `other`");
    assert!(server.received().is_empty());

    let sandbox = sandbox.task(&task.replace("usd = 2", "mode = 'unlimited'"));
    let spend = sandbox.run().exits(0).json()["spend"].clone();
    assert_eq!(
        json!([spend["usd"], spend["known_usd"], spend["unpriced_calls"]]),
        json!([null, 0.00084, 1])
    );
    let sandbox = sandbox.task(&(task + "price = { input = 1, output = 2 }"));
    assert_eq!(sandbox.run().exits(0).json()["spend"]["usd"], 0.00096);
}
