//! The runs of the soak test, and the scripted server that they pay.

use std::time::Duration;

use anyhow::{Context as _, Result};
use flyball_contracts::Usd;
use flyball_engine::{Context, Permit, ok};
use flyball_tests::server::{Answer, Server};
use futures_util::future::try_join;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(super) const BOUND: Usd = Usd::cents(10);
pub(super) const CALLS: u64 = 5;

/// What the server is sent. It bills `cost` as soon as a request arrives.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) run: u64,
    pub(super) call: usize,
    pub(super) cost: Usd,
    /// Tells this request from any other for the same call. The server's reply repeats it.
    pub(super) receipt: u64,
    /// The receipts of the run's earlier calls, which it has been given as results.
    pub(super) earlier: Vec<u64>,
}

pub(super) fn start_server(slowest: Duration) -> Server {
    Server::start(move |request| {
        std::thread::sleep(slowest.mul_f64(fastrand::f64()));
        Answer::new(200, &request.body["receipt"])
    })
}

/// Three calls in a row and then two side by side, and in some runs a question or a timer. Returns the
/// receipts.
pub(super) async fn run(cx: Context, run: u64, server: &str) -> flyball_engine::Result<Vec<u64>> {
    let pay = |call: usize, earlier: Vec<u64>| {
        cx.call("pay", &call, BOUND, async move |permit: Permit| {
            let cost = Usd::cents(fastrand::Rng::with_seed(run * CALLS + call as u64).u64(1..=10));
            let receipt =
                post(server, &Order { run, call, cost, receipt: fastrand::u64(..), earlier })
                    .await?;
            permit.charge(cost);
            ok(receipt)
        })
    };
    let mut receipts = Vec::new();
    for call in 0..3 {
        receipts.push(pay(call, receipts.clone()).await?);
    }
    match run % 7 {
        0 => cx.ask("go", &()).await?,
        1 => cx.timer("pause", Duration::from_millis(300)).await?,
        _ => {}
    }
    let last = try_join(pay(3, receipts.clone()), pay(4, receipts.clone())).await?;
    Ok([receipts, <[_; 2]>::from(last).into()].concat())
}

async fn post(server: &str, order: &Order) -> Result<u64> {
    let (body, mut reply) = (serde_json::to_string(order)?, String::new());
    let mut stream = TcpStream::connect(server).await?;
    let request = format!("POST /pay HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).await?;
    stream.shutdown().await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply.rsplit('\n').next().context("no reply")?.parse()?)
}
