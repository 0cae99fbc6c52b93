//! The makers' own Python packages, as a second opinion on all three protocols.

use std::process::Command;

use flyball_contracts::ToolSpec;
use flyball_contracts::model::{Message, Model, Request};
use flyball_tests::server::{Answer, Say, Server};
use serde_json::{Value, json};

use crate::{APIS, connect, endpoint};

/// `tests/official_clients.py` gets each request that Flyball has sent, and Flyball's reading of the
/// reply. It checks the request against the package's types, sends it again through the package, and
/// compares the readings.
#[tokio::test]
#[ignore = "needs the official Python packages: cargo xtask services python"]
async fn the_official_packages_accept_our_requests_and_read_each_reply_as_we_do() {
    let server = Server::start(|request| match request.turn() {
        _ if request.has("refused format") && request.body.to_string().contains("json_schema") => {
            Answer::bad_request("No schemas")
        }
        _ if request.body["tools"].is_null() => request.reply(Say::text(json!({"sum": 3}))),
        0 => request.reply(Say::Calls(vec![("read", json!({"path": "é"})), ("list", json!({}))])),
        1 => request.reply(Say::call("read", json!({"path": "b"})).thoughtfully()),
        _ => request.reply(Say::text("Grüße").thoughtfully()),
    });
    let schema =
        json!({"type": "object", "required": ["sum"], "properties": {"sum": {"type": "integer"}}});
    let tool = ToolSpec::new("read", "Reads", json!({"type": "object", "properties": {}})).unwrap();
    let requests = [
        (Request::new("Go", 50).with_system("Be brief").with_tool(tool), 4),
        (Request::new("Add", 50).with_schema(schema.clone()), 2),
        (Request::new("Add, in a refused format", 50).with_schema(schema), 1),
    ];
    let mut exchanges = Vec::new();
    for (api, streams) in APIS.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let endpoint = endpoint(api, &server).with_provider("openai").with_effort("low");
        let model = connect(endpoint.with_streaming(streams));
        for (mut request, turns) in requests.clone() {
            for _ in 0..turns {
                let reply = model.stream(&request, &mut |_| ()).await.unwrap();
                let (sent, usage) = (server.received().pop().unwrap(), reply.usage().unwrap());
                let calls = reply.tool_calls().iter();
                let calls: Value =
                    calls.map(|it| json!([it.id(), it.name(), it.arguments()])).collect();
                let read = json!({"text": reply.text(), "calls": calls, "tokens": [usage.input(), usage.output()]});
                exchanges.push(json!({"api": api, "request": sent.body, "read": read}));

                let results =
                    reply.tool_calls().iter().map(|it| Message::tool_result(it.id(), "Done"));
                let mut next: Vec<_> = results.collect();
                next.extend(next.is_empty().then(|| Message::User("Again".to_owned())));
                let messages = [Message::Assistant(reply)].into_iter().chain(next);
                request = messages.fold(request, Request::with_message);
            }
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(exchanges).to_string()).unwrap();
    let python =
        std::env::var_os("FLYBALL_TEST_PYTHON").expect("use `cargo xtask services python`");
    let mut check = Command::new(python);
    check.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/official_clients.py"));
    let output = check.arg(server.url()).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout), "42 exchanges agree\n");
}
