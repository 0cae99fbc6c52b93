//! The built-in implementer's limits, with a scripted model that tries them.

use flyball_tests::server::{Answer, Say};
use serde_json::json;

use crate::sandbox::Sandbox;
use crate::scripted::{implementer, model_task, sent_by, write};

const ONE_CHILD: &str = "checks = ['true']\nloop.max_retries = 1\n[[child]]\nid = 'work'";

#[test]
fn no_tool_reaches_outside_the_repositorys_own_files() {
    let sandbox =
        Sandbox::new(&[(".gitignore", ".env\n"), ("tests/a", "test\n"), ("src/a", "a\r\nb\r\n")]);
    sandbox.write(".env", "a secret");
    std::fs::create_dir(sandbox.path("outside")).unwrap();
    std::fs::write(sandbox.path("outside/file"), "a secret").unwrap();
    std::os::unix::fs::symlink(sandbox.path("outside"), sandbox.repo().join("folder")).unwrap();
    std::os::unix::fs::symlink(sandbox.path("outside/file"), sandbox.repo().join("link")).unwrap();
    sandbox.commit();

    let outside = sandbox.path("outside/file").display().to_string();
    let server = implementer(move |request| {
        let paths = [
            &outside,
            "../outside/file",
            "src/../../x",
            "link",
            "folder/file",
            ".git/config",
            "src/.GIT/x",
            "src",
            "",
        ];
        let reads = paths
            .iter()
            .chain(&[".env", ":/README", "*"])
            .map(|path| ("read", json!({"path": path})));
        let writes = paths
            .iter()
            .chain(&["./tests/a", "README/x"])
            .map(|path| ("write", json!({"path": path, "content": "x"})));
        let others =
            [("delete", json!({"path": "link"})), ("shell", json!({})), ("edit", json!("cut"))];
        request.reply(match request.turn() {
            0 => Say::Calls(reads.chain(writes).chain(others).collect()),
            1 => Say::Calls(vec![
                ("search", json!({"text": "secret"})),
                ("list", json!({"path": "folder/"})),
                ("edit", json!({"path": "src/a", "old": "a\nb", "new": "a\nc"})),
                ("write", json!({"path": "-new dir/é", "content": "#!/bin/sh\n"})),
                ("delete", json!({"path": "README"})),
            ]),
            _ => Say::text("Finished"),
        })
    });
    let top = format!("protect = ['tests/**']\ncopy = ['.env']\n{ONE_CHILD}");
    let sandbox = sandbox.task(&model_task(&top, "openai", &server));
    sandbox.run().exits(0);

    let turns = sent_by(&server, "implement");
    let results =
        turns[1].body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
    let results: Vec<_> = results.map(|it| it["content"].as_str().unwrap()).collect();
    assert!(
        results.len() == 26 && results.iter().all(|it| it.starts_with("Error: ")),
        "{results:#?}"
    );
    assert!(!turns[2].has("a secret") && sandbox.lines("outside/file") == ["a secret"]);
    let changed = sandbox.git("-c core.quotePath=false diff --summary --no-renames main flyball/t");
    assert_eq!(changed, " create mode 100755 -new dir/é\n delete mode 100644 README");
    assert_eq!(sandbox.git("show flyball/t:src/a"), "a\r\nc");
}

#[test]
fn the_context_stays_bounded_and_shrinks_to_what_the_server_takes() {
    let long: String = (0..20_000).map(|number| format!("line {number}\n")).collect();
    let turns = std::sync::atomic::AtomicUsize::new(0);
    let server = implementer(move |request| {
        if request.body.to_string().len() > 40_000 {
            return Answer::new(400, json!({"error": {"code": "context_length_exceeded"}}));
        }
        if request.has("replaced by your summary") {
            return request.reply(Say::text("I made an early edit."));
        }
        request.reply(match turns.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            0 => write("made", "an early edit\n"),
            turn @ ..25 => Say::call("read", json!({"path": "long", "from_line": turn * 500})),
            _ => Say::text("Finished"),
        })
    });
    let sandbox = Sandbox::new(&[("long", &long)]).task(&model_task(ONE_CHILD, "openai", &server));
    sandbox.run().exits(0);

    let turns = sent_by(&server, "implement");
    let refused = turns.iter().filter(|turn| turn.body.to_string().len() > 40_000).count();
    let last = turns.last().unwrap();
    assert!(refused == 1 && last.has("I made an early edit.") && last.has("line 12000"));
    assert_eq!(sandbox.git("show flyball/t:made"), "an early edit");
}

#[test]
fn a_model_that_gets_nowhere_is_stopped_and_the_report_says_how() {
    let repeating = implementer(|request| request.reply(Say::call("list", json!({}))));
    Sandbox::with_task(&model_task(ONE_CHILD, "openai", &repeating))
        .run()
        .exits(3)
        .says("the same calls again");
    assert_eq!(sent_by(&repeating, "implement").len(), 2 * 4);

    let endless = implementer(|request| {
        request.reply(Say::call("list", json!({"path": request.turn().to_string()})))
    });
    let top = format!("max_turns = 5\n{ONE_CHILD}");
    Sandbox::with_task(&model_task(&top, "openai", &endless))
        .run()
        .exits(3)
        .says("used all of its 5 turns");
    assert_eq!(sent_by(&endless, "implement").len(), 2 * 5);
}
