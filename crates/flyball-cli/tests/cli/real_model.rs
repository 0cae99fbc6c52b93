//! Whole runs against a real model. `cargo xtask services model` starts one and runs these.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use flyball_tests::server::{Answer, Received, Server};
use serde_json::{Map, Value};

use crate::sandbox::Sandbox;

/// What the real server has sent.
#[derive(Default)]
pub(crate) struct Counted {
    tokens: u64,
    streams: usize,
}

/// Passes requests on to the real server and its replies back as they come, and adds up its counts.
pub(crate) fn counting_proxy() -> (Server, Arc<Mutex<Counted>>) {
    let counted = Arc::new(Mutex::new(Counted::default()));
    let shared = counted.clone();
    let proxy = Server::start(move |request| {
        let (request, counted) = (request.clone(), shared.clone());
        Answer::Raw(Arc::new(move |client| relay(&request, client, &counted)))
    });
    (proxy, counted)
}

fn relay(request: &Received, mut client: &TcpStream, counted: &Mutex<Counted>) {
    let url = std::env::var("FLYBALL_TEST_URL").expect("run `cargo xtask services model`");
    let folder = tempfile::tempdir().unwrap();
    let passed = ["content-type", "authorization", "x-api-key", "anthropic-version"].iter();
    let headers =
        passed.filter_map(|name| Some(format!("{name}: {}\n", request.headers.get(*name)?)));
    std::fs::write(folder.path().join("headers"), headers.collect::<String>() + "expect:\n")
        .unwrap();
    std::fs::write(folder.path().join("body"), request.body.to_string()).unwrap();
    let mut curl = Command::new("curl");
    curl.args(["-sSNi", "--http1.1", "-H", "@headers", "--data-binary", "@body"]);
    curl.arg(format!("{}{}", url.trim_end_matches('/'), request.path.trim_start_matches("/v1")));
    let mut curl = curl.current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();

    let (mut usage, mut tokens) = (Map::new(), 0);
    for line in BufReader::new(curl.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let header = line.to_lowercase();
        // Curl has decoded the body, which now ends with the connection.
        if header.starts_with("transfer-encoding:") || header.starts_with("content-length:") {
            continue;
        }
        let event: Value = line.trim_start_matches("data:").parse().unwrap_or_default();
        for counts in [&event["usage"], &event["message"]["usage"], &event["response"]["usage"]] {
            usage.extend(counts.as_object().cloned().unwrap_or_default());
        }
        let parts = [
            "input_tokens",
            "output_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ];
        let count = |name: &str| usage.get(name).and_then(Value::as_u64);
        let total = count("total_tokens").unwrap_or(parts.into_iter().filter_map(count).sum());
        let mut counted = counted.lock().unwrap();
        counted.tokens += total - std::mem::replace(&mut tokens, total);
        counted.streams += usize::from(header.starts_with("content-type: text/event-stream"));
        // The client hangs up at the last event.
        let _ = write!(client, "{line}\r\n");
    }
    assert!(curl.wait().unwrap().success());
}

/// The table of the model `real`, at a price that is made up.
pub(crate) fn real_model_table(api: &str, proxy: &Server) -> String {
    let (url, name) = (proxy.url(), std::env::var("FLYBALL_TEST_MODEL").unwrap());
    format!(
        "[models.real]\napi = '{api}'\nbase_url = '{url}'\nname = '{name}'\nkey_env = 'FLYBALL_TEST_KEY'\n\
         price = {{ input = 1, output = 5 }}\ncontext_tokens = 8192\nmax_output_tokens = 200\ntimeout_seconds = 1800\n"
    )
}

#[expect(clippy::print_stdout, reason = "the report is for a person to read")]
fn run_from_a_goal(api: &str) {
    let (proxy, counted) = counting_proxy();
    let settings = "max_turns = 3\nloop = { max_replans = 1, max_retries = 1 }\nbudget.usd = 0.10";
    let task = format!(
        "goal = 'In the file greeting.txt, change Helo to Hello.'\nchecks = ['grep Hello greeting.txt']\n\
         model = 'real'\n{settings}\n{}",
        real_model_table(api, &proxy)
    );
    let sandbox = Sandbox::new(&[("greeting.txt", "Helo, world\n")]).task(&task);
    let mut ran = sandbox.flyball("run ../t.toml");
    // A small model's panel may never agree. The rest of the loop is to be tried all the same.
    if ran.code == 3 && sandbox.flyball("answer t --approve").code == 0 {
        println!("{}", ran.stdout);
        ran = sandbox.flyball("resume t");
    }
    println!("{}", ran.stdout);
    assert!([0, 1, 3, 4].contains(&ran.code), "{}", ran.stderr);

    let run = sandbox.flyball("show t --json").json();
    assert_ne!(run["status"], "error", "{}", run["reason"]);
    let Counted { tokens, streams } = *counted.lock().unwrap();
    assert_eq!((&run["spend"]["tokens"], streams), (&tokens.into(), proxy.received().len()));
    assert!(run["spend"]["usd"].as_f64().unwrap() <= 0.10 && run["presumed"]["tokens"] == 0);
    if run["status"] == "done" {
        assert!(sandbox.git("show flyball/t:greeting.txt").contains("Hello"));
    }
    let events = sandbox.flyball("log t --json").json();
    let charges = events.as_array().unwrap().iter().filter_map(|event| event["charge"].as_str());
    let charges: Vec<_> = charges.collect();
    assert!(charges.len() > 4 && charges.iter().all(|charge| *charge == "reported"), "{charges:?}");
    println!(
        "{api}: {} streamed calls, {} tokens, as the server counted",
        proxy.received().len(),
        run["spend"]["tokens"]
    );
}

#[test]
#[ignore = "needs a real model: cargo xtask services model"]
fn a_run_through_openais_api_records_what_the_server_counts() {
    run_from_a_goal("openai");
}

#[test]
#[ignore = "needs a real model: cargo xtask services model"]
fn a_run_through_responses_records_what_the_server_counts() {
    run_from_a_goal("responses");
}

#[test]
#[ignore = "needs a real model: cargo xtask services model"]
fn a_run_through_anthropics_api_records_what_the_server_counts() {
    run_from_a_goal("anthropic");
}

/// Each of the first ten traces of ProactiveBench (Lu and others, 2025) is one source, of its last four
/// events. `FLYBALL_TEST_TRACES` names the file.
#[test]
#[ignore = "needs a real model: cargo xtask services model"]
#[expect(clippy::print_stdout, reason = "the shares are for a person to read")]
fn a_review_of_real_traces_ends_in_a_valid_decision_or_a_clear_refusal() {
    let text = std::fs::read_to_string(std::env::var("FLYBALL_TEST_TRACES").unwrap())
        .expect("pass --traces");
    let mut seen = std::collections::HashSet::new();
    let traces = text.lines().map(|line| line.parse::<Value>().unwrap()["obs"].clone());
    let traces: Vec<_> = traces.filter(|trace| seen.insert(trace.to_string())).take(10).collect();
    assert_eq!(traces.len(), 10);
    let (proxy, _) = counting_proxy();
    for method in ["staged", "direct"] {
        let mut valid = 0;
        for trace in &traces {
            let events = trace.as_array().unwrap();
            let events = events[events.len().saturating_sub(4)..]
                .iter()
                .map(|it| it["event"].as_str().unwrap());
            let line = serde_json::json!({"id": "activity", "version": "1", "content": events.collect::<Vec<_>>().join(" ")});
            let settings = format!(
                "model = 'real'\nmethod = '{method}'\nusd_a_day = 1\nsources = ['cat trace']"
            );
            let files = [
                ("flyball.toml", real_model_table("openai", &proxy)),
                ("flyball-coworker.toml", settings),
                ("trace", line.to_string()),
            ];
            let sandbox =
                Sandbox::new(&files.each_ref().map(|(name, text)| (*name, text.as_str())));
            let status = sandbox.flyball("coworker review --json").json();
            let code = status["code"].as_str().unwrap();
            println!("{method}: {code}: {} {}", status["reason"], status["message"]["title"]);
            match code {
                "proactive_delivered" => {
                    assert_eq!(status["message"]["sources"][0]["id"], "activity")
                }
                "proactive_nothing_to_say" => assert_eq!(status["message"], Value::Null),
                _ => {
                    let is_of_the_reply = ["invalid", "incomplete", "source", "time_", "required"]
                        .iter()
                        .any(|it| code.contains(it));
                    assert!(is_of_the_reply && status["status"] == "failed", "{status}");
                    continue;
                }
            }
            valid += 1;
        }
        println!("{method}: {valid} of {} decisions are valid", traces.len());
    }
}
