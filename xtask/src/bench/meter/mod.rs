//! What `flyball meter` and LiteLLM's proxy each add to a request, in front of one scripted server.

mod http;

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use http::Client;
use serde_json::{Value, json};

use super::options::peak_rss_mib_of;
use crate::services::{installed, python, succeed};

const LITELLM: &str = "litellm[proxy]==1.108.22";
const MODEL: &str = "gpt-5.4-mini";
const KEY: &str = "sk-made-up-key";
/// The targets take turns, so that a slow moment of the machine falls on all of them.
const ROUNDS: usize = 10;
const REQUESTS_A_ROUND: usize = 200;
const STREAMS: usize = 200;

struct Target {
    name: &'static str,
    /// Such as `127.0.0.1:4000/v1`.
    place: String,
    key: String,
    process: Option<Child>,
}

impl Drop for Target {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            drop(process.kill().and_then(|()| process.wait()));
        }
    }
}

pub(super) fn run(folder: &Path) -> Result<Value> {
    let place = format!("127.0.0.1:{}/v1", http::serve()?);
    let (flyball, litellm) = (flyball(folder, &place)?, litellm(folder, &place)?);
    let targets =
        [Target { name: "direct", place, key: KEY.into(), process: None }, flyball, litellm];
    let mut lines = targets.each_ref().map(|it| json!({"peer": it.name}));
    for (name, bytes) in [("added_ms_4_kb", 4000), ("added_ms_100_kb", 100_000)] {
        let mut times = [(); 3].map(|()| Vec::new());
        for round in 0..=ROUNDS {
            for (target, times) in targets.iter().zip(&mut times) {
                let (mut client, body) =
                    (Client::to(&target.place, &target.key)?, body(bytes, false));
                let taken: Result<Vec<_>> =
                    (0..REQUESTS_A_ROUND).map(|_| client.time(&body)).collect();
                // The first round only warms up.
                times.extend(taken?.into_iter().filter(|_| round > 0));
            }
        }
        add(&mut lines, name, times);
    }
    let [a, b, c] = targets.each_ref().map(streams);
    add(&mut lines, "added_ms_200_streams", [a?, b?, c?]);
    for (line, target) in lines.iter_mut().zip(&targets) {
        line["peak_rss_mib"] =
            json!(target.process.as_ref().and_then(|it| peak_rss_mib_of(it.id())));
    }
    Ok(json!({"shape": "meter", "peers": lines[1..]}))
}

/// The first of `times` are those with no gateway.
fn add(lines: &mut [Value; 3], name: &str, mut times: [Vec<Duration>; 3]) {
    times.iter_mut().for_each(|it| it.sort());
    let at =
        |times: &[Duration], percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64();
    for (line, own) in lines.iter_mut().zip(&times) {
        let added = |percent| ((at(own, percent) - at(&times[0], percent)) * 1e5).round() / 100.0;
        line[name] = json!({"median": added(50), "p99": added(99)});
    }
}

fn body(bytes: usize, is_streamed: bool) -> String {
    let message = json!({"role": "user", "content": "word ".repeat(200)});
    json!({"model": MODEL, "stream": is_streamed, "messages": vec![message; bytes / 1000]})
        .to_string()
}

fn streams(target: &Target) -> Result<Vec<Duration>> {
    let (start, body) = (&std::sync::Barrier::new(STREAMS), &body(4000, true));
    let clients =
        (0..STREAMS).map(|_| Client::to(&target.place, &target.key)).collect::<Result<Vec<_>>>()?;
    std::thread::scope(|threads| {
        let stream = |mut client: Client| {
            threads.spawn(move || {
                start.wait();
                client.time(body)
            })
        };
        let all: Vec<_> = clients.into_iter().map(stream).collect();
        all.into_iter().map(|it| it.join().ok().context("a client panicked")?).collect()
    })
}

/// Each reservation is committed to SQLite before its request goes out, as always.
fn flyball(folder: &Path, upstream: &str) -> Result<Target> {
    let build = ["build", "--quiet", "--profile=dist", "--package=flyball-cli"];
    succeed(Command::new(env!("CARGO")).args(build))?;
    let mut meter = Command::new(installed("dist/flyball"));
    meter
        .env_clear()
        .env("HOME", folder)
        .env("OPENAI_API_KEY", KEY)
        .env("OPENAI_BASE_URL", format!("http://{upstream}"));
    meter.args([
        "meter",
        "--budget=1000",
        "--",
        "/bin/sh",
        "-c",
        "echo $OPENAI_BASE_URL $OPENAI_API_KEY; read _",
    ]);
    let (mut process, mut line) =
        (meter.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?, String::new());
    BufReader::new(process.stdout.take().context("no output")?).read_line(&mut line)?;
    let (place, key) = line
        .trim()
        .trim_start_matches("http://")
        .split_once(' ')
        .context("the meter did not start")?;
    Ok(Target { name: "flyball", place: place.into(), key: key.into(), process: Some(process) })
}

/// It has no database, and so no budget, which only makes it faster.
fn litellm(folder: &Path, upstream: &str) -> Result<Target> {
    let program = python::environment("litellm", &[LITELLM])?.join("litellm");
    let model = json!({"model": format!("openai/{MODEL}"), "api_base": format!("http://{upstream}"), "api_key": KEY});
    let config = json!({"model_list": [{"model_name": MODEL, "litellm_params": model}], "general_settings": {"master_key": KEY}});
    std::fs::write(folder.join("litellm.yaml"), config.to_string())?;
    let (mut proxy, port) = (Command::new(program), flyball_tests::free_port());
    proxy.env_clear().current_dir(folder).env("HOME", folder);
    proxy.envs([
        ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
        ("LITELLM_LOG", "ERROR"),
        ("LITELLM_MODE", "PRODUCTION"),
    ]);
    proxy
        .args(["--config=litellm.yaml", "--host=127.0.0.1", &format!("--port={port}")])
        .stdout(Stdio::null());
    let place = format!("127.0.0.1:{port}/v1");
    let (mut target, began) = (
        Target { name: "litellm", place, key: KEY.into(), process: Some(proxy.spawn()?) },
        Instant::now(),
    );
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        if let Some(status) = target.process.as_mut().and_then(|it| it.try_wait().transpose()) {
            bail!("LiteLLM ended with {}", status?);
        }
        ensure!(began.elapsed().as_secs() < 300, "LiteLLM did not start");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(target)
}
