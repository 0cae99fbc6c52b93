use flyball_contracts::Ruling;
use flyball_engine::{Context, ErrorKind, FanOut, Gate, Graph, Nodes, Status, Step, ok};
use flyball_testkit::{Play, Script, engine};

use crate::support::{fan, play, task};

#[test]
fn a_malformed_graph_is_refused() {
    let one = || Graph::builder().step("a");
    let errors = [
        Graph::builder(),
        one().step("a"),
        one().parallel(0),
        one().gate(Gate::new("g").retry("later", 1)).step("later"),
        one().step(Step::new("b").input_from("b")),
        one().fan_out(FanOut::new("f")),
        one().fan_out(FanOut::new("f").step("b").gate(Gate::new("g").retry("a", 1))),
        one().fan_out(FanOut::new("f").step("b").specialist("docs")),
        one().fan_out(FanOut::new("f").step("b")).fan_out(FanOut::new("g").step("c")),
    ];
    insta::assert_snapshot!(errors.map(|graph| graph.build().unwrap_err().to_string()).join("\n"));
}

#[tokio::test]
async fn separate_loops_count_their_retries_apart_and_may_span_a_fan_out() {
    let graph = Graph::builder()
        .step("draft")
        .gate(Gate::new("style").retry("draft", 1))
        .step("split")
        .fan_out(FanOut::new("each").step("work"))
        .step("join")
        .gate(Gate::new("final").retry("split", 1));
    let once = || [Play::rules(Ruling::Reject)];
    let script = Script::new().children(["a"]).main("style", once()).main("final", once());
    let report = play(&engine(), &graph.build().unwrap(), &script).await;
    assert_eq!(
        (report.status(), report.iteration(), report.children().len()),
        (Status::Completed, 2, 2)
    );
}

#[tokio::test]
async fn a_run_keeps_its_graph_and_its_input_and_a_missing_executor_stops_it_first() {
    let (engine, graph) = (engine(), fan().build().unwrap());
    let script = Script::new().main("split", [Play::new().asks("go")]);
    play(&engine, &graph, &script).await;
    engine.answer("r", "go:1", &true).await.unwrap();
    let before = engine.history("r").await.unwrap();

    let only_split = Nodes::new().add("split", async |_: Context, (): ()| ok(()));
    assert_eq!(engine.run("r").resume(&only_split).await.unwrap_err().subject(), Some("join"));
    let nodes = script.nodes(&graph);
    assert_eq!(
        engine.run("r").graph(&graph, &task("other"), &nodes).await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(
        engine.run("r").only_if_new().graph(&graph, &task("t"), &nodes).await.unwrap_err().kind(),
        ErrorKind::RunExists
    );
    assert_eq!(engine.history("r").await.unwrap(), before);

    let shorter = Graph::builder().step("split").build().unwrap();
    assert_eq!(engine.run("r").graph(&shorter, &task("t"), &nodes).await.unwrap().graph(), &graph);
}
