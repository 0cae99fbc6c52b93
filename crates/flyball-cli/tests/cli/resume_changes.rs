//! What a resume may change. The models are scripted.

use flyball_tests::server::{Answer, Say, Server};

use crate::sandbox::{Sandbox, each, task};
use crate::scripted::{agreeable, implementer, model_table, model_task, node_of, sent_by, write};

#[test]
fn another_model_goes_on_with_the_attempt_and_stays_for_later_resumes() {
    let retired = implementer(|request| match request.turn() {
        0 => request.reply(write("half", "by the first")),
        _ => Answer::new(404, r#"{"error":{"message":"This model is retired"}}"#),
    });
    let other = Server::start(|request| match (node_of(request), request.turn()) {
        ("implement", 1) => request.reply(write("made", "by the second")),
        ("implement", _) => request.reply(Say::text("Done")),
        _ => request.reply(agreeable(request)),
    });
    let spare = model_table("other", "anthropic", &other) + "context_tokens = 16000\n";
    let top = format!("checks = ['test -f half -a -f made']\n{spare}");
    let sandbox = Sandbox::with_task(&model_task(&top, "openai", &retired));
    sandbox.run().exits(1).says("retired");

    sandbox.flyball("resume t --model nope").exits(2).says("`other`");
    sandbox.flyball("resume t --model x=other").exits(2).says("no model `x` to replace");
    sandbox.flyball("resume t --model other --budget 0.001").exits(4);
    let run = sandbox.flyball("resume t --budget 2 --json").exits(0).json();

    assert_eq!((each(&run, "attempts"), retired.received().len()), (vec![1.into()], 6));
    let counts = ["plan", "implement", "review"].map(|node| sent_by(&other, node).len());
    assert_eq!(counts, [0, 2, 1]);
    let log = sandbox.flyball("log t").stdout;
    assert_eq!(log.matches("changed so far: ").count(), 1, "{log}");
    assert!(log.contains("changed so far: model other in place of m"));
}

#[test]
fn a_model_that_no_budget_would_hold_is_refused_and_not_recorded() {
    let server = Server::start(|_| Answer::new(401, "{}"));
    let unpriced = format!("[models.new]\nbase_url = '{}'", server.url());
    let sandbox = Sandbox::with_task(&model_task(
        &format!("checks = ['true']\n{unpriced}"),
        "openai",
        &server,
    ));
    sandbox.run().exits(1);
    sandbox.flyball("resume t --model new").exits(2).says("no price is known for model `new`");
    assert!(!sandbox.flyball("log t").stdout.contains("changed: "));
}

#[test]
fn the_parallelism_and_a_commands_time_limit_can_be_raised() {
    let meet = |own, other| {
        format!(
            "run = 'touch {own} $OUT/{own}; until test -e $OUT/{other}; do sleep 0.05; done; sleep 7'\nmax_usd = 0.1"
        )
    };
    let top = "checks = ['true']\nparallel = 1\ncommand_minutes = 0.1\nbudget.usd = 0";
    let sandbox = Sandbox::with_task(&task(top, &[("a", &meet("a", "b")), ("b", &meet("b", "a"))]));
    sandbox.flyball("run ../t.toml --minutes 5").exits(4);
    sandbox.flyball("resume t --parallel 0").exits(2).says("from 1 to 256");
    sandbox.flyball("resume t --model a/b").exits(2).says("no model to replace");
    let ran = sandbox.flyball("resume t --budget 1 --parallel 2 --command-minutes 1 --json");
    assert_eq!(each(&ran.exits(0).json(), "attempts"), [1, 1]);
    sandbox
        .flyball("log t")
        .says("changed: parallel = 2")
        .says("changed so far: command_minutes = 1");
}
