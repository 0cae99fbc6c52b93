//! A client with eight threads and no cap, against a scripted server that keeps its own books.
//!
//! The threads are this process's. The command under the meter only tells them its address, and waits.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use flyball_tests::server::{Answer, Ending, Say, Server};
use serde_json::json;

use crate::meter::with_server;
use crate::sandbox::Sandbox;

const ROUTES: [&str; 5] = [
    "/openai/v1/chat/completions",
    "/openai/v1/responses",
    "/anthropic/v1/messages",
    "/gemini/v1beta/models/m:generateContent",
    "/gemini/v1beta/models/m:streamGenerateContent?alt=sse",
];

/// It bills each request that arrives, in millionths of a dollar, whatever becomes of the reply.
fn server(seed: u64, has_faults: bool, bill: Arc<AtomicU64>) -> Server {
    let random = Mutex::new(Rng::with_seed(seed));
    Server::start(move |request| {
        let mut random = random.lock().unwrap().fork();
        let bytes = request.body.to_string().len() as u64;
        let (input, output) =
            (random.u64(bytes / 4..=bytes), request.cap().min(random.u64(1..24_000)));
        bill.fetch_add(input + 10 * output, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(random.u64(..8)));
        let body = request.body_of(Say::text("More"), input, output);
        match random.u8(..10) {
            0 if has_faults => Answer::CutOff,
            1 if has_faults => Answer::new(502, "The gateway failed"),
            2 if has_faults => {
                let events = request.events(&body);
                Answer::Events(events[..random.usize(..events.len())].to_vec(), Ending::Break)
            }
            _ => Answer::Reply(body),
        }
    })
}

/// Asks until it is refused, or the meter is gone.
fn ask_on(host: &str, token: &str, mut random: Rng, has_faults: bool) -> Option<()> {
    loop {
        let text = "word ".repeat(random.usize(..2000));
        let body = json!({"model": "m", "stream": random.bool(), "user": text}).to_string();
        let (route, length) = (random.choice(ROUTES)?, body.len());
        let mut stream = TcpStream::connect(host).ok()?;
        let head =
            format!("POST {route} HTTP/1.0\r\nx-api-key: {token}\r\ncontent-length: {length}");
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()?;
        if has_faults && random.u8(..5) == 0 {
            std::thread::sleep(Duration::from_millis(random.u64(..8)));
            continue;
        }
        let mut answer = String::new();
        drop(stream.read_to_string(&mut answer));
        if answer.contains("the budget has too little left") {
            return Some(());
        }
    }
}

/// Returns the bill and the budget. With faults the budget is a pool, so that it outlives each kill.
fn run(seed: u64, has_faults: bool) -> (u64, u64) {
    let (mut random, bill) = (Rng::with_seed(seed), Arc::new(AtomicU64::new(0)));
    let (sandbox, server) = (Sandbox::new(&[]), server(seed, has_faults, bill.clone()));
    let cents = random.u64(20..400);
    let usd = format!("{}.{:02}", cents / 100, cents % 100);
    sandbox.flyball(&format!("pool set p --usd {usd}")).exits(0);
    let limit = if has_faults { "--pool p".to_owned() } else { format!("--budget {usd}") };
    for kills_left in (0..=if has_faults { random.u8(..4) } else { 0 }).rev() {
        let mut command =
            with_server(&sandbox, &server, &format!("meter {limit} --price m=1,10 -- sh -c"));
        command.arg("echo $OPENAI_BASE_URL $OPENAI_API_KEY; cat").stdin(Stdio::piped());
        let (mut meter, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(meter.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let (host, token) =
            (line.split('/').nth(2).unwrap(), line.split_whitespace().nth(1).unwrap());
        let before = server.received().len();
        std::thread::scope(|threads| {
            let all = [(); 8]
                .map(|()| random.fork())
                .map(|it| threads.spawn(move || ask_on(host, token, it, has_faults)));
            let fatal = before + random.usize(1..8);
            while kills_left > 0 && !all.iter().all(|it| it.is_finished()) {
                if server.received().len() >= fatal {
                    meter.kill().unwrap();
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let code = meter.wait_with_output().unwrap().status.code();
        assert!(code == Some(4) || kills_left > 0, "seed {seed}: {code:?}");
    }
    let (bill, booked) = (bill.load(Ordering::SeqCst), sandbox.flyball("spend --json").json());
    let booked = (booked["spend"]["usd"].as_f64().unwrap() * 1e6).round() as u64;
    assert!(
        if has_faults { booked >= bill } else { booked == bill },
        "seed {seed}: {booked} for {bill}"
    );
    (bill, cents * 10_000)
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("FLYBALL_SEEDS").map_or(8, |count| count.parse().unwrap())
}

#[test]
fn hang_ups_broken_streams_and_kills_never_take_the_bill_past_the_budget() {
    for seed in seeds() {
        let (bill, budget) = run(seed, true);
        assert!(bill <= budget, "seed {seed}: {bill} of {budget}");
    }
}

#[test]
fn with_no_faults_the_bill_comes_close_to_the_budget() {
    let shares =
        seeds().map(|seed| run(seed, false)).map(|(bill, budget)| bill as f64 / budget as f64);
    let (least, most) = shares.fold((1.0, 0.0), |(least, most), it| (it.min(least), it.max(most)));
    assert!(0.85 <= least && most <= 1.0, "from {least} to {most}");
    drop(writeln!(std::io::stderr(), "the bill was from {least:.3} to {most:.3} of the budget"));
}
