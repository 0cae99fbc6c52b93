//! The tools of a real MCP server, from the official Python SDK.

use std::process::Command;
use std::time::Duration;

use flyball_agent::{Agent, ErrorKind, McpServer};
use flyball_contracts::Payload;
use flyball_engine::{Decision, Engine, Report, Status, Topic};
use serde_json::json;

use crate::scripted::{Scripted, calls};

pub(crate) fn depot() -> Command {
    let mut server = Command::new(std::env::var("FLYBALL_TEST_PYTHON").unwrap());
    server.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/mcp_server.py"));
    server
}

async fn drive(engine: &Engine, model: &Scripted, server: &McpServer) -> Report {
    let work = async |cx| Agent::new(model).tools(server.tools(&cx).await?).run(&cx, "Go").await;
    engine.run("r").function(work).await.unwrap()
}

#[tokio::test]
#[ignore = "needs the official Python packages: cargo xtask services python"]
async fn the_official_server_serves_its_tools_by_stdio_and_by_http() {
    let port = flyball_tests::free_port().to_string();
    let _process = tokio::process::Command::from(depot()).arg(&port).kill_on_drop(true).spawn();
    let by_stdio = McpServer::start("depot", depot()).await.unwrap();
    let listening = async {
        while std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), listening).await.unwrap();
    let url = format!("http://127.0.0.1:{port}/mcp");
    for server in [by_stdio, McpServer::connect("depot", &url, Some("made-up")).await.unwrap()] {
        let model = Scripted::of([calls([
            ("get_stock", json!({"item": "nails"})),
            ("orders_place", json!({"item": "nails", "count": 3})),
            ("orders_place", json!({"item": "nails"})),
        ])]);
        let said: String =
            drive(&flyball_testkit::engine(), &model, &server).await.output().unwrap();
        let (results, error) = said.split_once("\nError: ").unwrap();
        assert!(
            results.starts_with("There are 4711 of nails") && results.contains(r#""nails":3"#),
            "{said}"
        );
        assert!(error.contains("count"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs the official Python packages: cargo xtask services python"]
async fn the_official_server_dies_in_a_call_and_the_run_goes_on_with_another() {
    let model = Scripted::of([
        calls([("crash", json!({}))]),
        calls([("get_stock", json!({"item": "nails"}))]),
    ]);
    let (engine, dead) =
        (flyball_testkit::engine(), McpServer::start("depot", depot()).await.unwrap());
    let report = drive(&engine, &model, &dead).await;
    let doubt = &report.questions()[0];
    assert!(matches!(doubt.topic(), Topic::InDoubt { .. }), "{doubt:?}");
    engine.answer("r", doubt.id(), &Decision::Done(Payload::default())).await.unwrap();
    let report = drive(&engine, &model, &dead).await;
    assert!(report.status() == Status::Error && report.reason().unwrap().contains("has closed"));

    let server = McpServer::start("depot", depot()).await.unwrap();
    let said: String = drive(&engine, &model, &server).await.output().unwrap();
    assert_eq!((&*said, model.requests().len()), ("There are 4711 of nails in stock.", 3));
}

#[tokio::test]
async fn a_program_that_is_no_server_is_named() {
    for program in ["no-such-program", "true"] {
        let error = McpServer::start("depot", Command::new(program)).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains("`depot`"));
    }
}
