//! The makers' own agent programs, behind the meter. The model is scripted, and the key is made up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flyball_tests::server::{Answer, Received, Say, Server};
use serde_json::{Value, json};

use crate::meter::with_server;
use crate::sandbox::{Ran, Sandbox, each, first_on_path};

const BROKEN: &str = "def add(a, b):\n    return a - b\n";
const TEST: &str = "import calc\n\nassert calc.add(1, 2) == 3\n";
const SHELL_TOOLS: [&str; 5] =
    ["Bash", "bash", "exec_command", "shell_command", "run_shell_command"];

/// The first turn leaves a file and uses its whole cap. The second needs that file, and mends the test.
fn turn(request: &Received, number: usize) -> Option<Say> {
    if request.has("SEARCH/REPLACE") {
        let edit = |file, old, new| {
            format!("{file}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n")
        };
        // Aider has no tools, but asks again when its linter fails.
        return Some(Say::text(match number {
            0 => edit("half_done.py", "", "def (\n"),
            _ => {
                edit("half_done.py", "def (\n", "pass\n")
                    + &edit("calc.py", "    return a - b\n", "    return a + b\n")
            }
        }));
    }
    let tool = SHELL_TOOLS
        .into_iter()
        .find(|it| request.body.to_string().contains(&format!(r#""name":"{it}""#)))?;
    let command = match number {
        0 => "echo pass > half_done.py",
        1 => "test -f half_done.py && sed -i 's/a - b/a + b/' calc.py",
        _ if request.has("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT") => {
            "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
        }
        _ => return Some(Say::text("It is mended.")),
    };
    let arguments = match tool {
        "exec_command" => json!({"cmd": command}),
        "shell_command" => json!({"command": command}),
        _ => json!({"command": command, "description": "Work"}),
    };
    Some(Say::call(tool, arguments))
}

fn server(turns: Arc<AtomicUsize>) -> Server {
    Server::start(move |request| {
        if request.body.is_null() || request.path.to_lowercase().contains("count") {
            return Answer::new(
                200,
                json!({"data": [], "models": [], "input_tokens": 1, "totalTokens": 1}),
            );
        }
        let input = request.body.to_string().len() as u64 / 4;
        match turn(request, turns.load(Ordering::SeqCst)) {
            Some(say) if turns.fetch_add(1, Ordering::SeqCst) == 0 => {
                request.reply_using(say, input, request.cap())
            }
            say => request.reply_using(say.unwrap_or(Say::text("A title")), input, 20),
        }
    })
}

/// Mends the test in one go, and then again with a stop for money in the middle.
fn check(preset: &str, args: &[&str], model: &str, resumes_conversation: bool) {
    let programs = std::env::var("FLYBALL_TEST_AGENTS").unwrap();
    let table = format!(
        "[agents.{preset}]\nargs = {args:?}\nmeter.prices.'{model}' = {{ input = 0.1, output = 100 }}"
    );
    for budget in ["50", "0.40"] {
        let sandbox = Sandbox::new(&[("calc.py", BROKEN), ("test_calc.py", TEST)]).task(&format!(
            "goal = 'Mend the test'\nchecks = ['python3 test_calc.py']\nagent = '{preset}'\ncommand_minutes = 3\n\
             loop.max_retries = 1\n{table}"
        ));
        let server = server(Arc::default());
        let flyball = |args: &str| {
            let mut command = with_server(&sandbox, &server, &format!("{args} --json"));
            Ran::from(command.env("PATH", first_on_path(programs.as_ref())).output().unwrap())
        };
        let mut ran = flyball(&format!("run ../t.toml --budget {budget}"));
        if budget != "50" {
            let stopped = ran.exits(4).json();
            assert!(
                stopped["spend"]["usd"].as_f64() <= Some(0.4) && stopped["presumed"]["usd"] == 0.0,
                "{stopped}"
            );
            let before = server.received().len();
            ran = flyball("resume t --budget 50");
            let remembers = server.received()[before..]
                .iter()
                .any(|it| it.turn() > 0 && it.has("half_done.py") && !it.has("a + b"));
            assert_eq!(remembers, resumes_conversation, "{}", ran.stderr);
        }
        let run: Value = ran.exits(0).json();
        assert_eq!(
            (each(&run, "attempts"), sandbox.branch_files()),
            (vec![json!(1)], "README calc.py half_done.py test_calc.py".into())
        );
    }
}

macro_rules! agents {
    ($($name:ident: $preset:literal, $args:expr, $model:literal, $resumes:literal;)*) => {$(
        #[test]
        #[ignore = "needs the agent's program: cargo xtask services agents"]
        fn $name() {
            check($preset, &$args, $model, $resumes);
        }
    )*};
}

agents! {
    aider: "aider", ["--model", "openai/gpt-5.4-mini", "--edit-format", "diff", "calc.py"], "gpt-5.4-mini", true;
    claude: "claude", ["--model", "claude-sonnet-5-6"], "claude-sonnet-5-6", true;
    codex: "codex", ["--model", "gpt-5.4"], "gpt-5.4", true;
    gemini: "gemini", ["--model", "gemini-2.5-pro"], "gemini-2.5-pro", true;
    mini: "mini-swe-agent", ["--model", "anthropic/claude-sonnet-5-6"], "claude-sonnet-5-6", false;
    opencode: "opencode", ["--model", "anthropic/claude-sonnet-4-6"], "claude-sonnet-4-6", true;
}
