//! A real model.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flyball_tests::free_port;

use super::{ignored_tests, python, succeed};

/// Which model to test against.
#[derive(clap::Args)]
#[group(id = "real_model")]
pub(super) struct Options {
    /// The base URL of a running server; its key, if any, is read from FLYBALL_TEST_KEY
    #[arg(long, env = "FLYBALL_TEST_URL", value_name = "URL")]
    endpoint: Option<String>,
    /// The model's name on the server
    #[arg(long, default_value = "local")]
    model: String,
    /// Without --endpoint: a program that takes a port, and serves a model there as llama.cpp does
    #[arg(
        long,
        env = "FLYBALL_MODEL_SERVER",
        default_value = "../shared/tools/local-model",
        hide_default_value = true
    )]
    model_server: PathBuf,
    /// The test set of ProactiveBench, for the co-worker
    #[arg(
        long,
        value_name = "FILE.jsonl",
        default_value = "../shared/data/proactivebench/test_data.jsonl",
        hide_default_value = true
    )]
    traces: PathBuf,
    /// Run only the model's tests whose names start with this, such as `a_review`
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    only: String,
}

/// A server that is stopped when this is dropped.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(super) fn run(options: &Options) -> Result<()> {
    let (_service, url) = match &options.endpoint {
        Some(url) => (None, url.clone()),
        None => start_model(&options.model_server).map(|(service, url)| (Some(service), url))?,
    };
    let key = std::env::var_os("FLYBALL_TEST_KEY").unwrap_or("none".into());
    let mut tests = ignored_tests(&format!("real_model::{}", options.only));
    // The tests compare their counts with the server's, which are for all of its clients.
    tests.arg("--test-threads=1");
    tests.env("FLYBALL_TEST_PYTHON", python::with_official_packages()?);
    tests.env("FLYBALL_TEST_TRACES", std::path::absolute(&options.traces)?);
    succeed(
        tests
            .env("FLYBALL_TEST_URL", url)
            .env("FLYBALL_TEST_MODEL", &options.model)
            .env("FLYBALL_TEST_KEY", key),
    )
}

fn start_model(program: &std::path::Path) -> Result<(Service, String)> {
    let port = free_port();
    let log = std::env::temp_dir().join(format!("flyball-model-{port}.log"));
    let mut server = Command::new(program);
    server.arg(port.to_string()).stdout(Stdio::null()).stderr(std::fs::File::create(&log)?);
    let mut service = Service(server.spawn().context(
        "there is no model server to start; pass --endpoint for one that is running, or --model-server",
    )?);
    println!("Waiting for the model; its log is {}", log.display());
    let address = format!("http://127.0.0.1:{port}");
    for _ in 0..1200 {
        if let Some(status) = service.0.try_wait()? {
            bail!("the model server ended with {status}; see {}", log.display());
        }
        if Command::new("curl")
            .args(["-fs", &format!("{address}/health")])
            .output()?
            .status
            .success()
        {
            return Ok((service, format!("{address}/v1")));
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    bail!("the model server was not ready in 20 minutes; see {}", log.display())
}
