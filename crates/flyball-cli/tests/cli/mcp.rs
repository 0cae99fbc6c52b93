//! `flyball mcp`, spoken to over its pipes. `cargo xtask services python` uses the official client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const STEPS: &str = "
[[step]]
name = 'count'
description = 'Count them.'
schema = { required = ['n'], properties = { n = { type = 'integer' } } }

[[step]]
name = 'doubt'
description = 'Doubt it.'
required = false
";

struct Session {
    server: Child,
    replies: BufReader<ChildStdout>,
    notifications: usize,
}

impl Session {
    fn start(sandbox: &Sandbox, args: &str) -> Self {
        let mut server = sandbox.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut session = Self { server, replies, notifications: 0 };
        let client = json!({"name": "test", "version": "1"});
        session.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        );
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        loop {
            let mut line = String::new();
            self.replies.read_line(&mut line).unwrap();
            match serde_json::from_str::<Value>(&line).unwrap() {
                reply if reply["id"] == 1 => return reply,
                _ => self.notifications += 1,
            }
        }
    }

    fn tools(&mut self) -> String {
        let listed = self.request("tools/list", json!({}));
        let names = listed["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap());
        names.collect::<Vec<_>>().join(" ")
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        match reply["result"].get("structuredContent") {
            Some(value) => Ok(value.clone()),
            None => Err(reply.to_string()),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().unwrap().success() || std::thread::panicking());
    }
}

#[test]
fn one_fixed_tool_walks_the_steps_and_a_refusal_names_the_current_one() {
    let sandbox = Sandbox::new(&[("steps.toml", STEPS)]);
    let mut session = Session::start(&sandbox, "mcp --steps steps.toml");
    let tools = session.tools();
    assert_eq!(tools, "reasoning list_runs show_run list_proposals show_proposal submit_proposal");
    let mut call = |arguments| session.call("reasoning", arguments);
    assert_eq!(call(json!({})).unwrap()["current"]["schema"]["required"], json!(["n"]));
    assert!(call(json!({"step": "doubt"})).unwrap_err().contains("the current step is `count`"));
    assert!(call(json!({"step": "count", "output": {"n": "x"}})).unwrap_err().contains("at $/n"));
    assert_eq!(
        call(json!({"step": "count", "output": {"n": 3}})).unwrap()["progress"]["percentage"],
        50
    );
    assert_eq!(
        call(json!({"step": "doubt", "skip": true})).unwrap()["outputs"],
        json!({"count": {"n": 3}})
    );
    assert_eq!(call(json!({"restart": true})).unwrap()["current"]["name"], "count");
    assert_eq!((session.tools(), session.notifications), (tools, 0));
}

#[test]
fn a_tool_for_each_step_tells_the_client_of_each_change() {
    let steps = json!([{"name": "b", "description": "", "order": 2}, {"name": "a", "description": "", "order": 1}]);
    let sandbox = Sandbox::new(&[("steps.json", &steps.to_string())]);
    let mut session = Session::start(&sandbox, "mcp --steps steps.json --tool-per-step");
    assert!(session.tools().starts_with("reasoning_a list_runs"));
    assert_eq!(session.call("reasoning_a", json!({})).unwrap()["data"]["nextStep"], "b");
    assert!(
        session.call("reasoning_a", json!({})).unwrap_err().contains("the current step is `b`")
    );
    assert!(session.tools().starts_with("reasoning_b list_runs") && session.notifications == 1);
}

#[test]
fn a_client_can_read_and_submit_and_can_decide_nothing() {
    let sandbox = Sandbox::new(&[]);
    sandbox.flyball("run --id t --goal Work --check true --run >a").exits(0);
    let mut session = Session::start(&sandbox, "mcp");
    assert_eq!(session.call("list_runs", json!({})).unwrap()["runs"][0]["id"], "t");
    assert_eq!(session.call("show_run", json!({"id": "t"})).unwrap()["status"], "done");

    let change = json!({"loop": {"max_retries": 5}});
    let submitted =
        session.call("submit_proposal", json!({"change": change, "runs": ["t"]})).unwrap();
    assert_eq!(
        (&submitted["status"], &submitted["history"][0]["by"]),
        (&json!("pending_review"), &json!("an MCP client"))
    );
    for arguments in [
        json!({"change": change, "status": "approved"}),
        json!({"change": {"budget": {"usd": 9}}}),
        json!({}),
    ] {
        assert!(session.call("submit_proposal", arguments).is_err());
    }
    assert!(
        session
            .call("approve_proposal", json!({"id": 1}))
            .unwrap_err()
            .contains("there is no tool")
    );
    assert_eq!(
        session.call("list_proposals", json!({})).unwrap()["proposals"].as_array().unwrap().len(),
        1
    );
}

#[test]
fn a_malformed_steps_file_is_refused_with_its_place() {
    let cases = [
        (STEPS.replace("'doubt'", "'count'"), "two steps have the name `count`"),
        (STEPS.replace("'doubt'", "'in doubt'"), "steps.toml:7"),
        (
            STEPS.replace("required = false", "requird = false"),
            "the nearest known key is `required`",
        ),
        (STEPS.replace("'integer'", "'int'"), "the schema of step `count`"),
    ];
    for (text, message) in cases {
        Sandbox::new(&[("steps.toml", &text)])
            .flyball("mcp --steps steps.toml")
            .exits(2)
            .says(message);
    }
}

#[test]
#[ignore = "needs the official Python client: cargo xtask services python"]
fn the_official_client_walks_a_steps_file_to_the_end() {
    let python = std::env::var("FLYBALL_TEST_PYTHON").expect("run `cargo xtask services python`");
    let sandbox = Sandbox::new(&[("steps.toml", STEPS)]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp_client.py");
    let mut client = std::process::Command::new(python);
    client.args([script, env!("CARGO_BIN_EXE_flyball")]).arg(sandbox.repo().join("steps.toml"));
    let ran =
        crate::sandbox::Ran::from(client.current_dir(sandbox.path("")).output().unwrap()).exits(0);
    let walked = json!({"fixed": {"count": {"n": 3}, "doubt": {"n": 3}}, "per_step": ["reasoning_count", "reasoning_doubt"]});
    assert_eq!(ran.json(), walked);
}
