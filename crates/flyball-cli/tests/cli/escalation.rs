//! `escalate`: a stronger worker takes over when the checks fail. The models are scripted.

use flyball_tests::server::{Say, Server};
use serde_json::json;

use crate::sandbox::{Sandbox, each};
use crate::scripted::{implementer, is_for_child, model_table, model_task, sent_by, write};

const CHILDREN: &str = "[[child]]\nid = 'easy'\nchecks = ['grep right easy']\n\
                        [[child]]\nid = 'hard'\nchecks = ['grep -H right hard || cat hard nothing']\n";

/// A model that gets `easy` right, and writes `answer` for `hard`.
fn answering(answer: &'static str) -> Server {
    implementer(move |request| {
        request.reply(match request.turn() {
            0 if is_for_child(request, "easy") => write("easy", "right"),
            0 => write("hard", answer),
            _ => Say::text("Done"),
        })
    })
}

fn task(top: &str, cheap: &Server) -> String {
    let children = CHILDREN.replace("'easy'\n", "'easy'\ngoal = 'Do easy'\n");
    model_task(&format!("checks = ['true']\n{top}\n{children}"), "openai", cheap)
}

#[test]
fn only_a_child_that_fails_goes_on_to_the_next_worker_with_its_files_and_findings() {
    let (cheap, strong) = (answering("a guess"), answering("another guess"));
    let agent = "[agents.best]\ncommand = ['sh', '-c', 'grep -q \"a guess\" && grep another hard && echo right > hard']";
    let dear = model_table("strong", "anthropic", &strong).replace("input = 1", "input = 100");
    let top = format!("escalate = ['strong', 'best']\nmax_usd = 0.10\n{agent}\n{dear}");
    let sandbox = Sandbox::with_task(&task(&top, &cheap));
    sandbox.flyball("run ../t.toml --dry-run").exits(0).says("in turn\n  strong\n  best");
    let run = sandbox.flyball("run ../t.toml --budget 9 --json").exits(0).json();

    let worker = |name, usd, tokens| json!({"name": name, "attempts": 1, "spend": {"usd": usd, "tokens": tokens}});
    let first = worker("m", 0.00024, 220);
    assert_eq!(
        each(&run, "workers"),
        [json!([first]), json!([first, worker("strong", 0.02004, 220), worker("best", 0.1, 0)])]
    );
    let taken_over = sent_by(&strong, "implement");
    assert!(taken_over.len() == 2 && taken_over[0].has("+a guess") && taken_over[0].has("nothing"));
    sandbox.flyball("show t").says("solved by m (1 attempt, $0.00024)").says(
        "tried by m (1 attempt, $0.00024), then tried by strong (1 attempt, $0.02004), then solved by best",
    );
}

#[test]
fn a_command_that_fails_is_taken_over_too_and_the_last_worker_makes_all_later_attempts() {
    let strong = answering("a guess");
    let table = model_table("strong", "openai", &strong);
    let sandbox = Sandbox::with_task(&format!(
        "goal = 'g'\nchecks = ['false']\nrun = 'touch a'\nescalate = ['strong']\n{table}"
    ));
    sandbox.run().exits(2).says("model `strong` costs money");
    let ran = sandbox.flyball("run ../t.toml --budget 1").exits(3);
    ran.says("tried by command (1 attempt, $0.00), then tried by strong (2 attempts");
}

#[test]
fn a_name_that_is_no_worker_is_refused_at_its_line() {
    let cheap = answering("");
    Sandbox::with_task(&task("escalate = ['stong']", &cheap))
        .run()
        .exits(2)
        .says("there is no model or agent `stong`")
        .says("escalate = ['stong']")
        .says("use `m`, ");
    let sandbox = Sandbox::with_task(&task("escalate = ['m', 'm']\nloop.max_retries = 1", &cheap));
    sandbox.flyball("run ../t.toml --dry-run").exits(0).says("only after a person's --retry");
}
