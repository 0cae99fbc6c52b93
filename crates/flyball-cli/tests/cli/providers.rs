//! Whole runs against scripted servers that are as strict as the providers are said to be.

use std::sync::atomic::{AtomicU32, Ordering};

use flyball_tests::server::{Answer, Received, Say, Server};
use serde_json::json;

use crate::sandbox::{Ran, Sandbox, signal, wait_until};
use crate::scripted::{agreeable, model_task, node_of, sent_by};

const MADE: &str = "checks = ['test -f made']";

/// Runs with a model such as `openai/NAME`, whose usual variables point at the server.
fn run_named(model: &str, server: &Server) -> Ran {
    let prefix = model.split('/').next().unwrap().to_uppercase();
    let sandbox = Sandbox::with_task(&format!("goal = 'A goal'\n{MADE}"));
    let mut command = sandbox.command(&format!("run ../t.toml --json --budget 5 --model {model}"));
    command
        .env(format!("{prefix}_API_KEY"), "made-up")
        .env(format!("{prefix}_BASE_URL"), server.url());
    command.output().unwrap().into()
}

fn thinking(request: &Received) -> Answer {
    match request.has_all_signatures() {
        true => request.reply(agreeable(request).thoughtfully()),
        false => Answer::bad_request("A thought's signature is missing"),
    }
}

#[test]
fn a_current_openai_model_implements_through_responses_with_nothing_stored() {
    let server = Server::start(|request| match request.is_responses() {
        true => thinking(request),
        false => Answer::bad_request("To use function tools, use /v1/responses"),
    });
    let run = run_named("openai/gpt-6.3-astra", &server).exits(0).json();
    // Eight calls, at the listed $8 and $40 for a million.
    assert_eq!(run["spend"], json!({"usd": 0.0096, "tokens": 880}));
    assert!(server.received().iter().all(|it| it.is_streamed() && it.body["store"] == false));
    assert_eq!(sent_by(&server, "implement")[1].body["input"][1]["type"], "reasoning");

    run_named("openai/gpt-5.4-mini", &server).exits(1).says(r#"`api = \"responses\"`"#);
}

#[test]
fn gemini_gets_its_signatures_back_and_deepseek_its_reasoning_and_no_schema() {
    let server = Server::start(thinking);
    run_named("gemini/gemini-4-neon", &server).exits(0);
    let call = &sent_by(&server, "implement")[1].body["messages"][2]["tool_calls"][0];
    assert!(call["extra_content"]["google"]["thought_signature"].is_string());

    let server = Server::start(|request| {
        let mut messages = request.body["messages"].as_array().unwrap().iter();
        if request.body["response_format"]["type"] == "json_schema" {
            Answer::bad_request("This response_format type is unavailable now")
        } else if messages
            .any(|it| it["role"] == "assistant" && it["reasoning_content"] != "Let me see.")
        {
            Answer::bad_request("The reasoning_content must be passed back")
        } else {
            thinking(request)
        }
    });
    run_named("deepseek/deepseek-v4-pro", &server).exits(0);
    assert_eq!(server.received().len(), 8);
}

#[test]
fn voters_that_think_aloud_on_a_server_with_no_schemas_are_heard() {
    let server = Server::start(|request| match agreeable(request) {
        _ if !request.body["response_format"].is_null() => Answer::bad_request("Unknown field"),
        Say::Text(text) => {
            request.reply(Say::text(format!("<think>Is {{this}} sound? Yes.</think>{text}")))
        }
        calls => request.reply(calls),
    });
    let run = Sandbox::with_task(&model_task(MADE, "openai", &server)).run().exits(0).json();
    assert!(run["ballots"].as_array().unwrap().iter().all(|ballot| ballot["vote"] == "approve"));
}

#[test]
fn ballots_of_an_unknown_shape_are_an_error_that_shows_them() {
    let server = Server::start(|request| match node_of(request) {
        "vote" => Answer::new(200, json!({"result": {"verdict": "sound"}})),
        _ => request.reply(agreeable(request)),
    });
    let run = Sandbox::with_task(&model_task(MADE, "openai", &server)).run().exits(1).json();
    assert!(run["reason"].as_str().unwrap().contains(r#"{"verdict":"sound"}"#), "{run}");
}

#[test]
fn a_model_that_thinks_for_five_thousand_tokens_is_never_cut_off() {
    let server = Server::start(|request| request.reply_using(agreeable(request), 100, 5000));
    Sandbox::with_task(&model_task(MADE, "anthropic", &server)).run().exits(0);
    assert_eq!(server.received().iter().map(Received::cap).collect::<Vec<_>>(), [8192; 8]);
}

#[test]
fn an_overload_is_waited_out_in_plain_sight_and_costs_nothing() {
    let refusals = AtomicU32::new(0);
    let server = Server::start(move |request| match refusals.fetch_add(1, Ordering::SeqCst) {
        0 | 1 => Answer::new(
            529,
            json!({"error": {"type": "overloaded_error", "message": "Overloaded"}}),
        ),
        _ => request.reply(agreeable(request)),
    });
    let ran = run_named("anthropic/claude-sonnet-5-6", &server).exits(0);
    let run = ran.says("plan: trying again in 2 s, and for up to 8 h: claude-sonnet-5-6 at").json();
    assert_eq!((&run["spend"]["tokens"], &run["presumed"]["tokens"]), (&json!(880), &json!(0)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_shows_a_reply_while_it_is_written_and_shows_it_as_text() {
    use std::io::Read;

    use flyball_tests::server::Ending;
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

    let server = Server::start(|request| {
        let events = request.events(&request.body_of(
            Say::text("First \x1b[31m words, and the rest of it all"),
            9,
            9,
        ));
        Answer::Events(events[..2].to_vec(), Ending::Silence)
    });
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = openpt(flags).unwrap();
    unlockpt(&terminal).unwrap();
    let sandbox = Sandbox::with_task(&model_task(MADE, "openai", &server));
    let mut command = sandbox.command("run ../t.toml --minutes 1");
    command.env("TERM", "xterm").stderr(ioctl_tiocgptpeer(&terminal, flags).unwrap());
    let mut flyball = command.spawn().unwrap();
    // With this copy of its end closed, reading fails once the program is gone.
    drop(command);

    let (mut terminal, mut shown) = (std::fs::File::from(terminal), String::new());
    while !shown.contains(r"plan: First \u{1b}[31m words") {
        let mut bytes = [0; 4096];
        let length = terminal.read(&mut bytes).expect(&shown);
        shown += &String::from_utf8_lossy(&bytes[..length]);
    }
    flyball.kill().unwrap();
    flyball.wait().unwrap();
}

#[test]
fn a_task_that_names_an_api_gets_it_whatever_the_model() {
    let server = Server::start(|request| request.reply(agreeable(request)));
    let table = "[models.m]\napi = 'openai'\nname = 'gpt-6.2-sol'";
    let sandbox = Sandbox::with_task(&format!("goal = 'g'\nmodel = 'm'\n{MADE}\n{table}"));
    let mut command = sandbox.command("run ../t.toml --budget 5");
    command.env("OPENAI_API_KEY", "made-up").env("OPENAI_BASE_URL", server.url());
    Ran::from(command.output().unwrap()).exits(0);
    assert!(server.received().iter().all(|it| it.path == "/v1/chat/completions"));
}

#[test]
fn a_run_that_waits_for_its_provider_says_so_to_whoever_asks() {
    let server = Server::start(|_| Answer::Http(429, "retry-after: 600\r\n".into(), "Slow".into()));
    let sandbox = Sandbox::with_task(&model_task(MADE, "openai", &server));
    let flyball = sandbox.spawn("run ../t.toml --json");
    wait_until(|| sandbox.flyball("show t").stdout.contains("another is to follow"));
    signal("-INT", &flyball);
    let run = Ran::from(flyball.wait_with_output().unwrap()).exits(130).json();
    assert!(run["outage"].as_str().unwrap().ends_with("HTTP 429: Slow"));

    let impatient = sandbox.flyball("run ../t.toml --patience-minutes 5 --patience 1").exits(1);
    impatient.says("may wait no longer, so try again in 10 minutes").says("only for --temporal");
}
