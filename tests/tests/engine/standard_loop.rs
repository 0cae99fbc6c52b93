use flyball_contracts::{Authority, Brief, Outcome, Ruling, Section, Task, Verdict};
use flyball_engine::{Child, Context, EventKind, Graph, LoopConfig, ok};
use flyball_testkit::{Play, Script, engine};
use serde_json::json;

use crate::support::{Provider, cents, play, task, transcript};

fn standard(config: &LoopConfig) -> Graph {
    Graph::standard_loop(config).unwrap().build().unwrap()
}

#[tokio::test]
async fn a_replan_a_retry_and_advice() {
    let (engine, graph) = (engine(), standard(&LoopConfig::default()));
    let script = Script::new()
        .children(["api", "docs"])
        .main("vote", [Play::rules(Ruling::Reject).finding("too wide").finding("too wide")])
        .always("implement", Play::new().costs(cents(5)))
        .child("api", "quality", [Play::rules(Ruling::Fail).finding("a test fails")])
        .child("docs", "review", [Play::rules(Ruling::Escalate).finding("unclear")]);
    let report = play(&engine, &graph, &script).await;
    insta::assert_snapshot!(transcript(&engine).await);
    assert_eq!(report.findings().len(), 1);

    let retries =
        engine.history("r").await.unwrap().into_iter().filter_map(|event| match event.kind() {
            EventKind::Retried { gate, iteration, findings, .. } => {
                Some(format!("{:?} {gate} {iteration} {findings}", event.child()))
            }
            _ => None,
        });
    assert_eq!(retries.collect::<Vec<_>>(), ["None vote 1 1", "Some(\"api\") quality 1 1"]);
}

#[tokio::test]
async fn each_node_receives_what_the_loop_promises_and_costs_are_filled_in() {
    let (graph, seen) =
        (standard(&LoopConfig::default().with_max_retries(7).unwrap()), Provider::default());
    let brief = |name: &str| Brief::new("t").unwrap().with_section(Section::new(name, "").unwrap());
    let nodes = Script::new()
        .children(["a"])
        .main("research", [Play::returns(&brief("research"))])
        .main("vote", [Play::rules(Ruling::Reject), Play::rules(Ruling::Approve).costs(cents(2))])
        .always("implement", Play::new().costs(cents(3)))
        .nodes(&graph)
        .add("plan", async |cx: Context, input: Brief| {
            seen.note(&format!("plan {} from {}", cx.iteration(), input.sections()[0].name()));
            ok(brief("plan"))
        })
        .add("decompose", async |cx: Context, cleared: Verdict| {
            let plan = cx.output_of::<Brief>("plan")?.unwrap();
            seen.note(&format!(
                "decompose {} {} {}",
                cleared.ruling(),
                cleared.cost().spend(),
                plan.sections()[0].name()
            ));
            ok([task("a")])
        })
        .add("parsimony", async |cx: Context, outcome: Outcome| {
            let retries = cx.config::<LoopConfig>()?.max_retries();
            seen.note(&format!(
                "{} {} {} {} {retries} {}",
                cx.run_id(),
                cx.root_id(),
                cx.task_id(),
                cx.main_iteration(),
                outcome.cost().spend()
            ));
            ok(cx.verdict(Ruling::Pass))
        })
        .add("integrate", async |_, children: Vec<Child>| {
            seen.note(&format!(
                "integrate {}",
                children[0].output_of::<Verdict>("review")?.unwrap().gate()
            ));
            ok(children[0].output_of::<Outcome>("implement")?)
        });
    engine().run("r").graph(&graph, &task("t"), &nodes).await.unwrap();
    assert_eq!(
        seen.notes(),
        [
            "plan 0 from research",
            "plan 1 from research",
            "decompose approve $0.02 plan",
            "r t a 1 7 $0.03",
            "integrate review"
        ]
    );
}

#[tokio::test]
async fn a_specialist_inherits_from_the_root_and_no_child_may_exceed_it() {
    let graph = standard(&LoopConfig::default().with_specialist("docs").unwrap());
    let root = Task::new("t", "Ship it")
        .unwrap()
        .with_authority(Authority::Observe)
        .with_constraint("no network")
        .unwrap();
    let run = async |script: Script| {
        engine().run("r").graph(&graph, &root, &script.nodes(&graph)).await.unwrap()
    };

    let report = run(Script::new()).await;
    assert_eq!(
        report.children()[0].task(),
        &root.child("t.docs", "As the docs specialist: Ship it").unwrap()
    );
    assert!(
        run(Script::new().children(["bold"])).await.reason().unwrap().contains("more authority")
    );
    let twin = root.child("t.docs", "a twin").unwrap();
    assert!(run(Script::new().tasks([twin])).await.reason().unwrap().contains("two children"));
}

#[test]
fn a_wrong_setting_is_named_by_its_key() {
    for (config, key) in [
        (json!({"max_retries": 1.5}), "max_retries"),
        (json!({"review_drives_iteration": "yes"}), "review_drives_iteration"),
        (json!({"gates": []}), "gates"),
        (
            json!({"gates": {"vote": {"min_distinct_classes": null}}}),
            "gates.vote.min_distinct_classes",
        ),
        (json!({"node_overrides": {"deploy": {}}}), "node_overrides.deploy"),
        (json!({"node_overrides": {"plan": {"gate": "x"}}}), "node_overrides.plan.gate"),
        (json!({"node_overrides": {"vote": {"gate": ""}}}), "node_overrides.vote.gate"),
        (
            json!({"node_overrides": {"vote": {"specialists": []}}}),
            "node_overrides.vote.specialists",
        ),
    ] {
        assert_eq!(LoopConfig::from_json(&config).unwrap_err().subject(), Some(key));
    }
}
