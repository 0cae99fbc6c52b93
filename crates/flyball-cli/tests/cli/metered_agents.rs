//! Agents behind the meter. The agent is a script, and so is its model.

use std::sync::atomic::{AtomicBool, Ordering};

use flyball_tests::server::{Answer, Say, Server};
use serde_json::{Value, json};

use crate::meter::{ASK, KEY, with_server};
use crate::sandbox::{Ran, Sandbox, each};
use crate::served::Served;

/// Its check wants the file `made`. `$1` is `again` if the agent is to go on with its conversation.
fn with_agent(top: &str, script: &str) -> Sandbox {
    let sandbox = Sandbox::with_task(&format!(
        "goal = 'g'\nchecks = ['test -f made']\nagent = 'mine'\n{top}
        [agents.mine]
        command = ['bash', '$OUT/agent']
        keys = ['OPENAI_API_KEY']
        meter = {{ resume = ['again'], private.NOTES = '{{home}}/notes', prices.m = {{ input = 1, output = 10 }} }}"
    ));
    std::fs::write(sandbox.path("agent"), format!("{ASK}{script}")).unwrap();
    sandbox
}

/// Each reply uses its whole cap, which is about 16 cents.
fn wordy() -> Server {
    Server::start(|request| request.reply_using(Say::text("Hi"), 10, request.cap()))
}

fn flyball(sandbox: &Sandbox, server: &Server, args: &str) -> Ran {
    with_server(sandbox, server, args).env("MY_COPY", KEY).output().unwrap().into()
}

fn finding(run: &Value) -> &str {
    run["children"][0]["findings"][0]["message"].as_str().unwrap()
}

#[test]
fn when_the_money_runs_out_the_files_and_the_conversation_are_kept_for_a_resume() {
    let script = r#"
        if [ "$1" = again ]; then ask m && cat half "$NOTES" > made; exit; fi
        echo files > half; echo talk > "$NOTES"
        while ask m; do :; done
        sleep 600"#;
    let (sandbox, server) = (with_agent("", script), wordy());
    let ran = flyball(&sandbox, &server, "run ../t.toml --budget 0.20 --json").exits(4);
    let run = ran.says("goes through the meter").json();
    assert!(run["spend"]["usd"].as_f64() <= Some(0.2) && run["presumed"]["usd"] == 0.0, "{run}");
    flyball(&sandbox, &server, "resume t").exits(4);
    assert_eq!(server.received().len(), 2);
    sandbox.flyball("diff t").says("+files");

    let run = flyball(&sandbox, &server, "resume t --budget 1 --json").exits(0).json();
    assert_eq!(
        (each(&run, "attempts"), sandbox.git("show flyball/t:made")),
        (vec![json!(1)], "files\ntalk".into())
    );
    let line = "request to m: $0.16385 and 16394 tokens charged";
    assert_eq!(
        sandbox.flyball("log t").stdout.matches(line).count(),
        2,
        "{}",
        sandbox.flyball("log t").stdout
    );
    assert!(Served::new(&sandbox).get("runs/t/children/work").contains(line));
}

#[test]
fn with_its_conversation_gone_it_goes_on_from_the_files_alone() {
    let script =
        r#"[ -z "$1" ] || exit; if [ -f half ]; then touch made; else touch half; ask m; fi"#;
    let (sandbox, server) = (with_agent("", script), wordy());
    flyball(&sandbox, &server, "run ../t.toml --budget 0.001").exits(4);
    sandbox.flyball("clean").exits(0);
    let run = flyball(&sandbox, &server, "resume t --budget 1 --json").exits(0).json();
    assert_eq!(each(&run, "attempts"), [1]);
}

#[test]
fn max_usd_is_a_hard_cap_on_an_attempt_and_the_checks_judge_what_is_left() {
    let script = r#"[ "$FLYBALL_ATTEMPT" = 1 ] && touch half || touch made; while ask m; do :; done; exit 1"#;
    let (sandbox, server) = (with_agent("max_usd = 0.20", script), wordy());
    let run = flyball(&sandbox, &server, "run ../t.toml --budget 9 --json")
        .exits(0)
        .says("for one attempt was used up")
        .json();
    assert!((0.36..=0.4).contains(&run["spend"]["usd"].as_f64().unwrap()), "{run}");
    assert_eq!(each(&run, "attempts"), [2]);

    let sandbox = with_agent("max_usd = 0.001", script);
    flyball(&sandbox, &server, "run ../t.toml --budget 9")
        .exits(1)
        .says("first request needs $0.01");
}

#[test]
fn the_meters_record_and_not_the_agents_wording_says_why_it_stopped() {
    static IS_DOWN: AtomicBool = AtomicBool::new(true);
    let server = Server::start(|it| match IS_DOWN.swap(false, Ordering::SeqCst) {
        true => Answer::new(429, r#"{"error":{"message":"Come back later"}}"#),
        false => it.reply(Say::text("Hi")),
    });
    let script = r#"
        ask m 2>/dev/null || exit 0
        [ "$FLYBALL_ATTEMPT" = 2 ] && touch made || { echo 'Rate limit: quota, 401'; exit 1; }"#;
    let sandbox = with_agent("", script);
    let run = flyball(&sandbox, &server, "run ../t.toml --budget 1 --json")
        .exits(1)
        .says("m: HTTP 429: Come back later")
        .json();
    assert_eq!((&run["status"], &run["spend"]["usd"]), (&json!("error"), &json!(0.0)));
    let run = flyball(&sandbox, &server, "resume t --json").exits(0).json();
    assert!(each(&run, "attempts") == [2] && finding(&run).contains("Rate limit"), "{run}");

    for (script, says) in
        [("ask new", "no price is known for model `new`"), ("exit 2", "before its first request")]
    {
        flyball(&with_agent("", script), &server, "run ../t.toml --budget 1").exits(1).says(says);
    }
}

#[test]
fn no_agent_starts_without_a_budget_and_none_can_find_the_key() {
    let script =
        "ask m; { env; cat /proc/*/environ; grep -rah made-up-k.y ~; } > made 2>/dev/null; true";
    let (sandbox, server) =
        (with_agent("pass_env = ['OPENAI_API_KEY', 'MY_COPY']", script), wordy());
    flyball(&sandbox, &server, "run ../t.toml").exits(2).says("no limit in dollars");
    flyball(&sandbox, &server, "run ../t.toml --budget 1").exits(0);
    let found = sandbox.git("show flyball/t:made");
    assert!(found.contains("OPENAI_API_KEY=sk-flyball-") && !found.contains(KEY), "{found}");
}

#[test]
fn the_meter_is_its_only_way_out_or_the_run_says_that_it_is_not() {
    let (server, other) = (wordy(), Server::start(|_| Answer::new(200, "")));
    let port = other.origin().rsplit(':').next().unwrap().to_owned();
    let script = format!(
        "ask m && {{ (exec 4<>/dev/tcp/127.0.0.1/{port}) && echo open || echo shut; }} > made"
    );
    for (confine, is_named) in [
        ("", false),
        (&*format!("confine.reach = ['localhost:{port}']"), true),
        ("confine.reach = ['*']", true),
    ] {
        let sandbox = with_agent(confine, &script);
        let ran = flyball(&sandbox, &server, "run ../t.toml --budget 1").exits(0);
        let is_noted = ran.stderr.contains("the meter is not the agent's only way out");
        assert_eq!(sandbox.git("show flyball/t:made") == "open", is_named || is_noted, "{confine}");
        assert!(is_noted || !confine.contains('*'));
    }
    flyball(&with_agent("confine.reach = ['https://a.test']", ""), &server, "run ../t.toml")
        .exits(2)
        .says("write it like pypi.org");
}

#[test]
fn an_agent_that_has_got_round_the_meter_is_charged_what_it_reports_and_is_stopped() {
    let sandbox = with_agent("", r#"touch made; echo '{"usd": 0.25}'"#);
    let task = std::fs::read_to_string(sandbox.path("t.toml")).unwrap();
    let sandbox = sandbox.task(&format!("confine.reach = ['*']\n{task}\nreport.usd = '$[*].usd'"));
    let run = flyball(&sandbox, &wordy(), "run ../t.toml --budget 1 --json").exits(1).json();
    assert_eq!((&run["spend"]["usd"], each(&run, "attempts")), (&json!(0.25), vec![json!(1)]));
}
