//! The co-worker, with the built-in sources and real commands.

use std::sync::Mutex;

use flyball_tests::server::{Answer, Say, Server};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, wait_until};
use crate::scripted::model_table;

const STUCK: &str = "run --id stuck --goal Work --check true --run false";

fn with_settings(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new(&[]);
    let settings = format!(
        "messages_a_day = 9\n{}",
        settings.replace("$OUT", sandbox.path("").to_str().unwrap())
    );
    sandbox.write("flyball-coworker.toml", &settings);
    sandbox
}

fn review(sandbox: &Sandbox) -> Value {
    sandbox.flyball("coworker review --json").json()
}

fn cited(review: &Value) -> Vec<String> {
    let sources = review["message"]["sources"].as_array().into_iter().flatten();
    sources.map(|it| it["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_waiting_run_is_told_once_and_stays_away_once_dismissed() {
    let sandbox = Sandbox::new(&[]);
    assert_eq!(review(&sandbox)["code"], "proactive_no_knowledge");
    sandbox.flyball(STUCK).exits(3);
    sandbox
        .flyball("coworker review")
        .exits(0)
        .says("Run stuck waits for your answer")
        .says("Sources  run stuck")
        .says("Why now");
    assert_eq!(
        (&review(&sandbox)["code"], &review(&sandbox)["message"]),
        (&json!("proactive_nothing_changed"), &Value::Null)
    );

    let inbox = sandbox.flyball("coworker inbox --json").json();
    assert_eq!(
        (inbox.as_array().unwrap().len(), &inbox[0]["sources"][0]["id"]),
        (1, &json!("stuck"))
    );
    for _ in 0..2 {
        sandbox.flyball(&format!("coworker dismiss {}", inbox[0]["id"].as_str().unwrap())).exits(0);
    }
    sandbox.flyball("coworker dismiss nope").exits(2).says("there is no message");
    sandbox.flyball("coworker note Background").exits(0);
    sandbox.flyball("resume stuck").exits(3);
    assert_eq!(review(&sandbox)["code"], "proactive_nothing_to_say");
    assert_eq!(sandbox.flyball("coworker inbox --json").json(), json!([]));
    sandbox.flyball("coworker status").says("has been told already").says("nothing has changed");
}

#[test]
fn a_delivery_is_retried_under_one_id_and_withdrawn_once_the_run_is_answered() {
    let sandbox = with_settings("deliver = 'cat >> $OUT/sent; test -e $OUT/online'");
    sandbox.flyball(STUCK).exits(3);
    for _ in 0..2 {
        sandbox.flyball("coworker review").exits(1).says("is not delivered yet");
    }
    let sent: Vec<Value> = sandbox.lines("sent").iter().map(|line| line.parse().unwrap()).collect();
    assert!(sent.len() == 2 && sent[0] == sent[1] && sent[0]["id"].is_string());

    sandbox.flyball("answer stuck --give-up").exits(0);
    std::fs::write(sandbox.path("online"), "").unwrap();
    sandbox.flyball("coworker review").exits(0);
    assert_eq!(sandbox.flyball("coworker inbox --all --json").json()[0]["status"], "withdrawn");
    assert_eq!(sandbox.lines("sent").len(), 2);
}

#[test]
fn budgets_repeated_failures_unusual_costs_and_proposals_are_sources() {
    let sandbox = with_settings("");
    let run = |check: &str, usd: &str, flags: &str| {
        let task = format!(
            "goal = 'g'\nchecks = ['{check}']\nrun = 'touch a'\nmax_usd = {usd}\nloop.max_retries = 1"
        );
        std::fs::write(sandbox.path("t.toml"), task).unwrap();
        sandbox.flyball(&format!("run ../t.toml --no-ask {flags}"));
    };
    for expected in [&[][..], &["run"], &["check"], &[], &[]] {
        run("false", "0.05", "--budget 1");
        assert_eq!(cited(&review(&sandbox)), expected);
    }
    run("true", "0.31", "--budget 1");
    run("true", "0.50", "--budget 0.1");
    sandbox.flyball("proposals add --set max_retries=5").exits(0);
    assert_eq!(cited(&review(&sandbox)), ["run", "cost", "proposal"]);
}

#[test]
fn a_commands_lines_are_sources_and_stay_text() {
    let sandbox = with_settings("sources = ['echo warning >&2; cat $OUT/lines']");
    let print = |text: &str| std::fs::write(sandbox.path("lines"), text).unwrap();
    let line = |content: &str| json!({"id": 7, "version": "open", "content": content}).to_string();
    print(&format!(
        "\u{feff}{}\r\n\r\n{}\n",
        line("$(touch x) \u{1b}[2J\nSources  forged"),
        json!({"text": "Maybe", "kind": "candidate"})
    ));
    let ran = sandbox
        .flyball("coworker review")
        .exits(0)
        .says(r"\u{1b}[2J")
        .says("  | Sources  forged")
        .says("Sources  command 7\n");
    assert!(!ran.stdout.contains('\u{1b}') && !sandbox.repo().join("x").exists());

    print(&line("The same thing, in new words"));
    assert_eq!(cited(&review(&sandbox)), [""; 0]);
    print("{\"kind\": \"run\"}");
    sandbox
        .flyball("coworker review")
        .says("cannot be read")
        .says("line 1: the kind `run` is Flyball's own");
    print("not JSON");
    assert_eq!(review(&sandbox)["code"], "proactive_nothing_changed");
}

#[test]
fn a_source_is_stopped_once_it_has_printed_too_much() {
    let source = "yes | head -c 9000000; touch finished";
    let sandbox = with_settings(&format!("sources = ['{source}']"));
    sandbox.flyball("coworker review").says("printed over 4 MiB");
    assert!(!sandbox.repo().join("finished").exists());
}

#[test]
fn wrong_settings_are_refused_with_their_place() {
    let cases = [
        ("hours = '09:00-18:00'", "need a time zone"),
        ("zone = 'Berlin'", "not a time zone"),
        ("hours = '9am-5pm'\nzone = 'UTC'", "write it like 09:00"),
        ("interval_minutes = 0", "from 1 to 1440"),
        ("calls_per_day = 3", "the nearest known key is `calls_a_day`"),
    ];
    for (settings, message) in cases {
        with_settings(settings)
            .flyball("coworker review")
            .exits(2)
            .says(message)
            .says("flyball-coworker.toml:2");
    }
}

#[test]
fn a_kill_after_each_stage_repeats_no_recorded_call() {
    let replies = [
        ("sourceRefs", json!({"sourceRefs": ["k1"]})),
        ("objective", json!({"objective": "Remind"})),
        ("title", json!({"title": "Renew it", "message": "It runs out."})),
        ("expiresInMinutes", json!({"expiresInMinutes": 60, "reconsiderInMinutes": null})),
    ];
    let asked = std::sync::Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let server = Server::start(move |request| {
        let members = &request.body["response_format"]["json_schema"]["schema"]["properties"];
        let stage = replies.iter().position(|(member, _)| members.get(member).is_some()).unwrap();
        let mut log = log.lock().unwrap();
        let hangs = stage > 0 && !log.contains(&stage);
        log.push(stage);
        if hangs { Answer::Silence } else { request.reply(Say::text(&replies[stage].1)) }
    });
    let sandbox = with_settings(
        "model = 'm'\ndeliver = 'cat >> $OUT/sent; [ $(wc -l < $OUT/sent) -gt 1 ] || sleep 600'",
    );
    sandbox.write("flyball.toml", &model_table("m", "openai", &server));
    sandbox.flyball("coworker note Friday").exits(0);
    sandbox.flyball("coworker review").exits(2).says("give it dollars for a day");

    for (calls, sent) in [(2, 0), (4, 0), (6, 0), (7, 1)] {
        let mut watcher = sandbox.spawn("coworker watch --budget 1");
        wait_until(|| (asked.lock().unwrap().len(), sandbox.lines("sent").len()) == (calls, sent));
        watcher.kill().unwrap();
        watcher.wait().unwrap();
    }
    let status = sandbox.flyball("coworker review --budget 1 --json").exits(0).json();
    assert_eq!(*asked.lock().unwrap(), [0, 1, 1, 2, 2, 3, 3]);
    assert_eq!(
        (&status["message"]["status"], &status["today"]["calls"]),
        (&json!("delivered"), &json!(7))
    );
    assert_eq!(sandbox.lines("sent")[0], sandbox.lines("sent")[1]);
}

#[test]
fn outside_the_hours_it_says_when_they_begin() {
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let [start, end] = [2, 3].map(|hours| &now + jiff::SignedDuration::from_hours(hours));
    let hours = format!("zone = 'UTC'\nhours = '{}-{}'", start.strftime("%R"), end.strftime("%R"));
    with_settings(&hours)
        .flyball("coworker status")
        .says(&format!("not before {}", start.strftime("%F %R UTC")));
}
