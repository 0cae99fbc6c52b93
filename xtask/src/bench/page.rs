//! The page of a real run with 1,000 children, loaded in Chromium.

use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use flyball_tests::browser::{Browser, Screen};
use serde_json::{Value, json};

use crate::services::{browser, installed, succeed};

const CHILDREN: u32 = 1000;
const LOADS: usize = 11;
const TIMING: &str = "(it => [it.responseEnd, it.duration, it.transferSize])(performance.getEntriesByType('navigation')[0])";

pub(super) fn run(folder: &Path) -> Result<Value> {
    browser::install()?;
    succeed(Command::new(env!("CARGO")).args([
        "build",
        "--quiet",
        "--profile=dist",
        "--package",
        "flyball-cli",
    ]))?;
    let repository = folder.join("repository");
    std::fs::create_dir(&repository)?;
    let identity = "-c user.name=Bench -c user.email=bench@localhost";
    for args in
        ["init --quiet", &format!("{identity} commit --quiet --allow-empty --message Start")]
    {
        succeed(Command::new("git").arg("-C").arg(&repository).args(args.split(' ')))?;
    }
    std::fs::write(repository.join("flyball.toml"), task())?;
    let flyball = |args: &str| {
        let mut command = Command::new(installed("dist/flyball"));
        command.arg("-C").arg(&repository).arg("--checkouts").arg(folder.join("checkouts"));
        command.args(args.split(' ')).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    };
    let run: Value = serde_json::from_slice(&flyball("run --no-ask --json").output()?.stdout)?;
    ensure!(run["commit"].is_string(), "the run did not merge: {}", run["reason"]);

    let (browser, mut address) = (Browser::start(Screen::Desktop), String::new());
    let mut server = flyball("serve --port 0").spawn()?;
    BufReader::new(server.stdout.as_mut().context("no output")?).read_line(&mut address)?;
    let load = |_| {
        browser.open(&format!("{}runs/run", address.trim_end()));
        browser.sees("#timeline", &format!("of {CHILDREN}"));
        serde_json::from_value::<[f64; 3]>(browser.evaluate(TIMING))
    };
    let loads = (0..LOADS).map(load).collect::<Result<Vec<_>, _>>();
    browser.look("wide");
    server.kill()?;
    let mut loads = loads?;
    let first = loads[0][1];
    loads.sort_by(|a, b| a[1].total_cmp(&b[1]));
    let [served, loaded, bytes] = loads[LOADS / 2].map(f64::round);
    Ok(
        json!({"shape": "page", "children": CHILDREN, "first_ms": first.round(), "median_ms": loaded, "server_ms": served, "bytes": bytes}),
    )
}

/// Each child adds a file, and costs a cent. One in 20 needs a second attempt, and one in 200 fails.
fn task() -> String {
    let mut task =
        "goal = 'Add a file for each module'\nchecks = ['true']\nbudget = { usd = 20 }\n"
            .to_owned();
    for child in 1..=CHILDREN {
        let attempts =
            [(200, 9), (20, 2), (1, 1)].into_iter().find(|(every, _)| child % every == 0);
        let attempts = attempts.map_or(1, |(_, attempts)| attempts);
        let _ = write!(
            task,
            "[[child]]\nid = 'module-{child}'\ngoal = 'Add module {child}'\nmax_usd = 0.02\n\
             run = '''seq 20 > {child}.txt; echo '{{\"usd\": 0.01}}' > $FLYBALL_USAGE; [ $FLYBALL_ATTEMPT -ge {attempts} ]'''\n"
        );
    }
    task
}
