use flyball_contracts::{Ruling, Task, Usd};
use flyball_engine::{
    BoxError, Context, Decision, ErrorKind, Graph, LoopConfig, Nodes, OnEscalation, Recording,
    Status, ok,
};
use flyball_testkit::{Play, Script, Transcript, engine, replay, replay_file};

/// Makes a call for each prompt, then asks. Its work fails unless it `is_live`.
fn agent(
    prompts: &'static [&'static str],
    question: &'static str,
    is_live: bool,
) -> Nodes<'static> {
    Nodes::new().add("main", move |cx: Context, (): ()| async move {
        let mut lengths = Vec::new();
        for prompt in prompts {
            let work =
                async |_| if is_live { Ok(prompt.len()) } else { Err(BoxError::from("paid for")) };
            lengths.push(
                cx.call(
                    "draft",
                    &serde_json::json!({"prompt": prompt, "n": 1}),
                    Usd::cents(1),
                    work,
                )
                .await?,
            );
        }
        ok((lengths, cx.ask::<String>("sign", question).await?))
    })
}

const PROMPTS: &[&str] = &["first", "You are terse.\nBe kind.\nAnswer in French."];

async fn recording() -> Recording {
    let (engine, graph) = (engine(), Graph::builder().step("main").build().unwrap());
    engine.run("r").graph(&graph, &(), &agent(PROMPTS, "Who?", true)).await.unwrap();
    engine.answer("r", "sign:1", "me").await.unwrap();
    engine.run("r").resume(&agent(PROMPTS, "Who?", true)).await.unwrap();
    engine.export("r").await.unwrap()
}

#[tokio::test]
async fn an_exported_run_replays_at_no_cost_even_with_windows_line_ends() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run.jsonl");
    std::fs::write(&path, format!("\u{feff}{}", recording().await).replace('\n', "\r\n")).unwrap();
    let transcript = replay_file(&path, &agent(PROMPTS, "Who?", false)).await.unwrap();
    assert_eq!(
        transcript.report().output::<(Vec<usize>, String)>().unwrap(),
        (vec![5, 41], "me".into())
    );
}

#[tokio::test]
async fn the_first_change_is_shown_as_a_diff() {
    let recording = recording().await;
    let mut failures = Vec::new();
    for nodes in [
        agent(&["first", "You are terse.\nBe blunt.\nAnswer in French."], "Who?", false),
        agent(&["first"], "Who?", false),
        agent(&["first", "You are terse.\nBe kind.\nAnswer in French.", "extra"], "Who?", false),
        agent(PROMPTS, "Who, then?", false),
        Nodes::new().add("main", async |_, (): ()| Err::<(), _>("a new bug")),
    ] {
        failures.push(replay(&recording, &nodes).await.unwrap_err().to_string());
    }
    insta::assert_snapshot!(failures.join("\n"));
}

#[tokio::test]
async fn a_loop_replays_with_its_decisions_its_resumes_and_its_end_of_budget() {
    let script = Script::new()
        .children(["a", "b"])
        .main("vote", [Play::rules(Ruling::Escalate)])
        .always("implement", Play::new().costs(Usd::cents(2)))
        .child("b", "quality", [Play::rules(Ruling::Fail)]);
    for (policy, cents, status) in
        [(OnEscalation::Ask, 9, Status::Completed), (OnEscalation::Halt, 5, Status::OutOfBudget)]
    {
        let graph = Graph::standard_loop(&LoopConfig::default())
            .unwrap()
            .on_escalation(policy)
            .build()
            .unwrap();
        let (engine, nodes) = (engine(), script.nodes(&graph));
        engine
            .run("r")
            .budget(Usd::cents(cents))
            .graph(&graph, &Task::new("t", "g").unwrap(), &nodes)
            .await
            .unwrap();
        if policy == OnEscalation::Ask {
            engine.answer("r", "vote:1", &Decision::Approve).await.unwrap();
        }
        assert_eq!(engine.run("r").resume(&nodes).await.unwrap().status(), status);
        let replayed = replay(&engine.export("r").await.unwrap(), &nodes).await.unwrap();
        assert_eq!(replayed.to_string(), Transcript::of(&engine, "r").await.unwrap().to_string());
    }
}

#[tokio::test]
async fn a_damaged_or_newer_recording_is_refused_without_a_panic() {
    let text = recording().await.to_string();
    assert_eq!(
        text.replacen(":2}", ":3}", 1).parse::<Recording>().unwrap_err().kind(),
        ErrorKind::NewerFormat
    );
    assert!("{}".parse::<Recording>().unwrap_err().to_string().contains("not a recording"));
    assert!(
        text[..text.len() - 5].parse::<Recording>().unwrap_err().to_string().contains("damaged")
    );

    let lines: Vec<_> = text.lines().collect();
    let without = |gap: usize| [&lines[..gap], &lines[gap + 1..]].concat().join("\n");
    assert!(
        (0..lines.len()).filter(|gap| without(*gap).parse::<Recording>().is_err()).count() >= 3
    );
}

#[tokio::test]
async fn a_retry_that_no_longer_happens_is_a_change_and_a_fork_replays_from_where_it_began() {
    let graph = Graph::standard_loop(&LoopConfig::default()).unwrap().build().unwrap();
    let lenient =
        Script::new().children(["a"]).always("implement", Play::new().costs(Usd::cents(2)));
    let strict = lenient.clone().child("a", "quality", [Play::rules(Ruling::Fail)]).nodes(&graph);
    let engine = engine();
    engine.run("r").graph(&graph, &Task::new("t", "g").unwrap(), &strict).await.unwrap();
    let failure =
        replay(&engine.export("r").await.unwrap(), &lenient.nodes(&graph)).await.unwrap_err();
    assert!(failure.to_string().starts_with("call `work` in a:implement:2 is no longer made"));

    engine.fork("r", "implement:2").budget(Usd::cents(2)).create("f").await.unwrap();
    engine.run("f").resume(&strict).await.unwrap();
    let replayed = replay(&engine.export("f").await.unwrap(), &strict).await.unwrap();
    assert_eq!(replayed.to_string(), Transcript::of(&engine, "f").await.unwrap().to_string());
}

#[tokio::test]
async fn a_call_that_the_node_timed_out_times_out_again() {
    let agent = |seconds: u64| {
        move |cx: Context| async move {
            tokio::select! {
                reply = cx.call("slow", &(), Usd::cents(1), |_| std::future::pending::<Result<bool, BoxError>>()) => reply,
                () = cx.sleep(std::time::Duration::from_secs(seconds)) => Ok(false),
            }
        }
    };
    let engine = engine();
    engine.run("r").function(agent(5)).await.unwrap();
    let recording = engine.export("r").await.unwrap();
    assert!(
        !replay(&recording, &Nodes::function(agent(5)))
            .await
            .unwrap()
            .report()
            .output::<bool>()
            .unwrap()
    );
    assert!(replay(&recording, &Nodes::function(agent(5000))).await.is_err());
}

#[tokio::test]
async fn a_renamed_call_is_a_change_although_the_run_still_waits() {
    let agent = |name: &'static str| {
        move |cx: Context| async move {
            cx.call(name, &(), Usd::ZERO, async |_| ok(())).await?;
            cx.ask::<()>("close", &()).await
        }
    };
    let engine = engine();
    engine.run("r").function(agent("refund")).await.unwrap();
    let recording = engine.export("r").await.unwrap();
    assert!(replay(&recording, &Nodes::function(agent("refund"))).await.is_ok());
    assert!(replay(&recording, &Nodes::function(agent("issue_refund"))).await.is_err());
}

#[tokio::test]
async fn scopes_races_timers_and_events_replay_and_a_change_inside_a_closed_scope_shows() {
    let agent = |prompt: &'static str| {
        move |cx: Context| async move {
            let branch = async |cx: Context, seconds: u64| {
                let work = async |_| {
                    cx.sleep(std::time::Duration::from_secs(seconds)).await;
                    ok(())
                };
                cx.call("draft", prompt, Usd::cents(1), work).await
            };
            let (winner, ()) = cx.race("drafts", Usd::cents(5), [9, 1], branch).await?;
            let dear = cx.try_call("dear", &(), Usd::dollars(9), async |_| ok(())).await?;
            let parcel: u32 = cx.receive("parcel").await?;
            cx.timer("pause", std::time::Duration::from_secs(60)).await?;
            ok((winner, dear, parcel))
        }
    };
    let engine = engine();
    engine.run("r").budget(Usd::dollars(1)).function(agent("old")).await.unwrap();
    engine.send("r", "parcel", "a", &7).await.unwrap();
    while !engine.until_ready("r").await.unwrap().status().is_final() {
        engine.run("r").function(agent("old")).await.unwrap();
    }
    let recording = engine.export("r").await.unwrap();
    let replayed = replay(&recording, &Nodes::function(agent("old"))).await.unwrap().to_string();
    assert_eq!(replayed, Transcript::of_recording(&recording).to_string());
    insta::assert_snapshot!(replayed);
    let failure = replay(&recording, &Nodes::function(agent("new"))).await.unwrap_err().to_string();
    assert!(failure.starts_with("call `draft` in main:1 has changed"), "{failure}");
}
