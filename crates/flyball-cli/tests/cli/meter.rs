//! `flyball meter`. The model is scripted.

use std::process::Command;

use flyball_tests::server::{Answer, Say, Server};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, wait_until};

pub(crate) const KEY: &str = "made-up-key-0123456789";

/// For bash: `ask MODEL` sends a chat with no cap, prints the answer, and succeeds if that is a reply.
pub(crate) const ASK: &str = r#"
ask() {
  local place=${OPENAI_BASE_URL#http://} body="{\"model\":\"$1\",\"user\":\"a private prompt\"}" answer
  local host=${place%%/*}
  exec 3<>"/dev/tcp/${host/://}" || return
  printf 'POST /%s/chat/completions HTTP/1.0\r\nauthorization: Bearer %s\r\ncontent-length: %s\r\n\r\n%s' \
    "${place#*/}" "$OPENAI_API_KEY" ${#body} "$body" >&3
  answer=$(cat <&3); echo "$answer" >&2
  [[ $answer == HTTP/1.?\ 200* ]]
}
"#;

/// A command whose only providers are this server, and whose home is the sandbox.
pub(crate) fn with_server(sandbox: &Sandbox, server: &Server, args: &str) -> Command {
    let mut command = sandbox.command(args);
    for (name, _) in std::env::vars_os() {
        let is_providers = ["_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_API_BASE"];
        if is_providers.iter().any(|end| name.to_string_lossy().ends_with(end)) {
            command.env_remove(name);
        }
    }
    command
        .env("HOME", sandbox.path(""))
        .envs(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|it| (it, KEY)));
    command.envs(
        ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"]
            .map(|it| (it, server.origin())),
    );
    command
}

fn meter(sandbox: &Sandbox, server: &Server, options: &str, script: &str) -> Command {
    let mut command =
        with_server(sandbox, server, &format!("meter --price m=1,10 {options} -- bash -c"));
    command.arg(format!("{ASK}{script}")).current_dir(sandbox.path(""));
    command
}

fn ran(mut command: Command) -> Ran {
    command.output().unwrap().into()
}

fn spent(sandbox: &Sandbox) -> Value {
    sandbox.flyball("spend --by model --json").exits(0).json()["rows"].clone()
}

#[test]
fn a_command_needs_no_repository_gets_no_key_and_ends_with_its_spend_and_its_own_code() {
    let (sandbox, server) =
        (Sandbox::new(&[]), Server::start(|it| it.reply_using(Say::text("Hi"), 1000, 900)));
    let script = "env; ask m; ask m; grep -rhas 'made-up-k[e]y' .; exit 7";
    let mut command = meter(&sandbox, &server, "--budget 1 --log log", script);
    command.env("MY_COPY", format!("Bearer {KEY}")).env("KEPT", "this");
    let ran = ran(command).exits(7).says("KEPT=this").says("OPENAI_API_KEY=sk-flyball-");
    assert!(!ran.stdout.contains(KEY), "{}", ran.stdout);
    assert!(ran.stderr.ends_with("MODEL  REQUESTS  TOKENS  SPENT\nm      2         3800    $0.02\nSpent $0.02 of $1.00.\n"), "{}", ran.stderr);
    assert_eq!(spent(&sandbox), json!([{"key": "m", "spend": {"usd": 0.02, "tokens": 3800}}]));
    let log = sandbox.lines("log");
    assert!(log.len() == 4 && !log.concat().contains("private"), "{log:?}");
}

#[test]
fn a_refusal_for_money_exits_4_and_a_pool_is_budget_enough() {
    let (sandbox, server) =
        (Sandbox::new(&[]), Server::start(|it| it.reply_using(Say::text("Hi"), 10, it.cap())));
    sandbox.flyball("pool set p --usd 0.30").exits(0);
    let options = "--pool p --json --log log --prompts";
    let summary = ran(meter(&sandbox, &server, options, "while ask m; do :; done"))
        .exits(4)
        .says("pool `p` has")
        .json();
    assert_eq!((&summary["models"]["m"]["requests"], &summary["refused"]), (&json!(2), &json!(1)));
    assert_eq!(
        sandbox.flyball("pool show p --json").json()["spend"]["usd"],
        summary["spend"]["usd"]
    );
    assert!(sandbox.lines("log")[0].contains("a private prompt"));
}

#[test]
fn a_slip_starts_nothing_and_names_its_cure() {
    let (sandbox, server) = (Sandbox::new(&[]), Server::start(|_| Answer::new(500, "")));
    for (args, says) in [
        ("meter -- touch ran", "--budget"),
        ("meter --budget -1 -- touch ran", "not an amount"),
        ("meter --budget 1 --price m=1 -- touch ran", "my-model=0.50,2"),
        ("meter --pool nihgts -- touch ran", "no pool `nihgts`"),
        ("meter --budget 1 --log no/log -- touch ran", "no/log"),
        ("meter --budget 1 -- no-such-program", "cannot run `no-such-program`"),
    ] {
        ran(with_server(&sandbox, &server, args)).exits(2).says(says);
    }
    assert!(!sandbox.repo().join("ran").exists());
    ran(meter(&sandbox, &server, "--budget 1", "ask new"))
        .exits(1)
        .says("no price is known for model `new`");
    ran(meter(&sandbox, &server, "--budget 1", "true"))
        .exits(0)
        .says("No request came through")
        .says("--price names `m`");
    assert_eq!(server.received().len(), 0);
    ran(meter(&sandbox, &server, "--budget 1 --price openai/new=1,1", "ask new")).says("HTTP 500");
}

#[test]
fn a_signal_goes_to_the_command_and_a_kill_charges_the_request_in_flight() {
    let (sandbox, server) = (Sandbox::new(&[]), Server::start(|_| Answer::Silence));
    let script = "trap 'exit 9' TERM; touch ready; while :; do sleep 0.05; done";
    let process = meter(&sandbox, &server, "--budget 1", script).spawn().unwrap();
    wait_until(|| sandbox.path("ready").exists());
    kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
    Ran::from(process.wait_with_output().unwrap()).exits(9).says("Spent $0.00");

    let mut process = meter(&sandbox, &server, "--budget 1", "ask m").spawn().unwrap();
    wait_until(|| !server.received().is_empty());
    process.kill().and_then(|()| process.wait()).unwrap();
    ran(meter(&sandbox, &server, "--budget 1", "true")).exits(0);
    assert!(spent(&sandbox)[0]["spend"]["usd"].as_f64() > Some(0.16));
}

#[test]
#[ignore = "needs the official Python packages: cargo xtask services python"]
fn the_official_packages_of_three_providers_work_through_the_meter_with_tools_and_streams() {
    let sandbox = Sandbox::new(&[]);
    let server = Server::start(|request| match request.turn() {
        0 => request.reply(Say::call("add", json!({"a": 1, "b": 2}))),
        _ => request.reply(Say::text("Grüße, it is 3")),
    });
    let python = std::env::var("FLYBALL_TEST_PYTHON").unwrap();
    let mut command = with_server(&sandbox, &server, "meter --budget 5 --json --");
    command.arg(python).arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/metered_clients.py"));
    let summary = ran(command).exits(0).json();
    let requests = ["claude-sonnet-5-6", "gemini-2.5-flash", "gpt-5.4-mini"]
        .map(|it| summary["models"][it]["requests"].clone());
    assert_eq!(
        (requests, &summary["spend"]["tokens"]),
        ([json!(4), json!(4), json!(8)], &json!(16 * 110))
    );
}

#[test]
fn a_budget_after_the_command_is_refused_and_not_passed_on() {
    Sandbox::new(&[]).flyball("meter --pool daily true --budget 1").exits(2).says("-- <COMMAND>");
}
