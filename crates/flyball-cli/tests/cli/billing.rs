//! The budget, held to a server's own bill. The scripted server bills the most that it can.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flyball_tests::server::{Answer, Ending, Received, Server};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, each};
use crate::scripted::{agreeable, model_task, node_of, plan, write};

/// In millionths of a dollar, and with the reply's body. All input is a write to the cache, at one
/// token for each byte and 2,048 more, and all of the cap is used. Anthropic adds a tenth for a region.
fn dearest(request: &Received) -> (u64, Value) {
    let (input, output) =
        (request.headers["content-length"].parse::<u64>().unwrap() + 2048, request.cap());
    // A loop that repeated itself would be stopped before the money ends.
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let draft = DRAFTS.fetch_add(1, Ordering::Relaxed);
    let say = match node_of(request) {
        "plan" => plan("Never finish", &[("a", ""), ("b", ""), ("c", ""), ("d", "")]),
        "implement" => write("notes", &format!("{draft:06}")).thoughtfully(),
        _ => agreeable(request),
    };
    let (mut body, quarters) = (request.body_of(say, input, output), input * 5 + output * 8);
    let usage = &mut body["usage"];
    if request.is_anthropic() {
        (usage["input_tokens"], usage["cache_creation_input_tokens"]) = (0.into(), input.into());
        usage["inference_geo"] = "us".into();
        return ((quarters * 11).div_ceil(40), body);
    }
    let details =
        if request.is_responses() { "input_tokens_details" } else { "prompt_tokens_details" };
    usage[details] = json!({"cache_write_tokens": input});
    (quarters.div_ceil(4), body)
}

fn millionths(usd: &Value) -> u64 {
    (usd.as_f64().unwrap() * 1e6).ceil() as u64
}

/// Returns the share of the budget that was billed, and the number of kills.
fn run_against_faults(seed: u64) -> (f64, u32) {
    let (bill, faults) = (Arc::new(AtomicU64::new(0)), Mutex::new(fastrand::Rng::with_seed(seed)));
    let billed = bill.clone();
    let server = Server::start(move |request| {
        let (price, body) = dearest(request);
        let mut events = request.events(&body);
        let (fault, length) = {
            let mut faults = faults.lock().unwrap();
            (faults.u32(..36), faults.usize(..events.len()))
        };
        if fault < 2 {
            let status = if fault == 1 && request.is_anthropic() { 529 } else { 429 };
            return Answer::Http(status, "retry-after: 0\r\n".into(), String::new());
        }
        // Whatever goes wrong from here on, the server writes to its cap and bills all of it.
        billed.fetch_add(price, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(fault.into()) * 3);
        events.truncate(length);
        match fault {
            2 => Answer::new(500, "oops"),
            3 => Answer::new(503, json!({"error": {"message": "overloaded"}})),
            4 => Answer::CutOff,
            5 => Answer::new(200, json!({"error": {"code": 502, "message": "upstream"}})),
            6 => Answer::new(200, "{not json"),
            7 => Answer::Silence,
            8 => {
                Answer::new(200, json!({"choices": [{"message": {"content": "?"}}], "content": []}))
            }
            9 => Answer::Events(events, Ending::Break),
            10 => Answer::Events(events, Ending::Orderly),
            11 => Answer::Events(events, Ending::Silence),
            12 | 13 => {
                let error =
                    json!({"type": "error", "error": {"type": "api_error", "message": "died"}});
                events.push(if fault == 12 { error.to_string() } else { "{\"half".to_owned() });
                Answer::Events(events, Ending::Orderly)
            }
            _ => Answer::Reply(body),
        }
    });
    let mut random = fastrand::Rng::with_seed(!seed);
    let (api, provider) = [("openai", "vllm"), ("anthropic", "anthropic"), ("responses", "openai")]
        [seed as usize % 3];
    let cents = random.u64(30..90);
    let task = model_task("checks = ['true']\npatience_minutes = 0.05", api, &server)
        + &format!("provider = '{provider}'\nsilence_seconds = 0.5");
    let sandbox = Sandbox::with_task(&task.replace("usd = 2", &format!("usd = 0.{cents}")));

    let mut kills = 0;
    let run = loop {
        let has_begun = sandbox.flyball("show t").code == 0;
        let mut flyball =
            sandbox.spawn(if has_begun { "resume t --json" } else { "run ../t.toml --json" });
        if kills < 3 {
            std::thread::sleep(Duration::from_millis(random.u64(100..2500)));
            flyball.kill().unwrap();
        }
        let output = flyball.wait_with_output().unwrap();
        match output.status.code() {
            None => kills += 1,
            Some(4) => break serde_json::from_slice::<Value>(&output.stdout).unwrap(),
            // Failures that outlasted the patience, or a vote in which nobody got through.
            Some(1) => assert_eq!(
                sandbox.flyball("show t --json").json()["status"],
                "error",
                "seed {seed}"
            ),
            Some(3) => drop(sandbox.flyball("answer t --approve").exits(0)),
            other => panic!("seed {seed}: {other:?}: {}", String::from_utf8_lossy(&output.stderr)),
        }
    };
    let (bill, recorded) = (bill.load(Ordering::SeqCst), millionths(&run["spend"]["usd"]));
    // The server rounds each call up to a millionth.
    let rounding = server.received().len() as u64;
    assert!(
        bill <= recorded + rounding && recorded <= cents * 10_000,
        "seed {seed}: billed {bill}, {run}"
    );
    assert!(bill <= cents * 10_000, "seed {seed}: billed {bill}");
    (bill as f64 / (cents * 10_000) as f64, kills)
}

#[test]
#[expect(clippy::print_stdout, reason = "a summary for --nocapture")]
fn the_bill_never_passes_the_budget_through_faults_and_kills() {
    let seeds = std::env::var("FLYBALL_BILLING_SEEDS").map_or(6, |count| count.parse().unwrap());
    let (next, results) = (AtomicU64::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst))
                    .take_while(|seed| *seed < seeds);
                seeds
                    .map(run_against_faults)
                    .for_each(|result| results.lock().unwrap().push(result));
            });
        }
    });
    let (shares, kills): (Vec<_>, Vec<_>) = results.into_inner().unwrap().into_iter().unzip();
    let (highest, kills) = (shares.iter().copied().fold(0.0, f64::max), kills.iter().sum::<u32>());
    println!("{seeds} runs, {kills} kills; the highest bill was {highest:.4} of its budget");
    assert!(highest > 0.5 && kills > 0);
}

#[test]
fn refused_requests_cost_nothing() {
    let server =
        Server::start(|_| Answer::new(429, json!({"error": {"type": "insufficient_quota"}})));
    let run = Sandbox::with_task(&model_task("checks = ['true']", "openai", &server))
        .run()
        .exits(1)
        .json();
    assert_eq!((&run["spend"], server.received().len()), (&json!({"usd": 0.0, "tokens": 0}), 1));
}

#[test]
fn caution_leaves_less_than_a_fifth_of_the_budget_unspent() {
    // Whether the server bills the whole bound, or a tenth of it.
    for (api, is_dearest) in [("openai", true), ("anthropic", false), ("responses", true)] {
        let bill = Arc::new(AtomicU64::new(0));
        let billed = bill.clone();
        let server = Server::start(move |request| {
            let (price, reply) = dearest(request);
            assert!(price < 200_000 * 20 / 100);
            let is_cheap = !is_dearest && node_of(request) == "implement";
            billed.fetch_add(if is_cheap { 2400 } else { price }, Ordering::SeqCst);
            if is_cheap {
                request.reply_using(write("notes", &request.turn().to_string()), 2000, 200)
            } else {
                Answer::Reply(reply)
            }
        });
        let sandbox = Sandbox::with_task(&model_task("checks = ['true']", api, &server));
        sandbox.flyball("run ../t.toml --budget 0.20").exits(4);
        let bill = bill.load(Ordering::SeqCst);
        assert!((160_000..=200_000).contains(&bill), "{bill}");
    }
}

#[test]
fn a_child_gets_a_slice_only_where_that_affords_real_work() {
    let server = Server::start(|request| match node_of(request) {
        "implement" if !crate::scripted::is_for_child(request, "a") => {
            request.reply(agreeable(request))
        }
        _ => Answer::Reply(dearest(request).1),
    });
    let task = model_task("checks = ['true']\nmax_turns = 1000", "openai", &server);
    let sandbox = Sandbox::with_task(&(task + "context_tokens = 4096"));
    let run = sandbox.flyball("run ../t.toml --budget 0.60 --json").exits(1).json();
    assert_eq!(each(&run, "status"), ["failed", "done", "done", "done"]);
    assert!((280_000..=300_000).contains(&millionths(&run["children"][0]["spend"]["usd"])));

    let run = sandbox.flyball("run ../t.toml --budget 0.30 --json").exits(4).json();
    assert!(millionths(&run["children"][0]["spend"]["usd"]) > 150_000);
}
