//! The JSON of the values that users put in calls, outputs and stores of their own, with every field set.

use std::time::Duration;

use flyball_contracts::model::{Finish, Message, Reply, Request, ToolCall, Usage};
use flyball_contracts::{
    Authority, Brief, Budget, BudgetMode, Check, Cost, Evidence, EvidenceKind, Finding, Headroom,
    Outcome, OutcomeStatus, Playbook, Ruling, Section, Served, Severity, Signal, Spend, Task, Tier,
    ToolSpec, Usd, Verdict, Voter,
};
use flyball_engine::vote::{CorrelationForm, Panel, Strategy, TrackRecord, VoteConfig};
use flyball_engine::{BoxError, Child, Graph, LoopConfig, Recording};
use flyball_models::{Api, CapField, Endpoint, Rates};
use flyball_tests::fixture;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Values {
    task: Task,
    brief: Brief,
    verdict: Verdict,
    outcome: Outcome,
    request: Request,
    playbook: Playbook,
    playbook_version: String,
    endpoint: Endpoint,
    graph: Graph,
    track_record: TrackRecord,
    children: Vec<Child>,
}

fn values() -> Result<Values, BoxError> {
    let served = Served::new("maker", "family", "5", Tier::Large)?.with_variant("fast")?;
    let spend = Spend::new(Usd::nanos(1_234_567_891), 20) + Spend::unpriced(3);
    let cost = Cost::default()
        .with_spend(spend)
        .with_wall_clock(Duration::from_millis(1500))
        .with_adapter("a", spend)?;
    let budget = Budget::from(Usd::cents(250)).with_tokens(9).with_time(Duration::from_secs(90));
    let task = (Task::new("root", "Ship it")?
        .with_constraint("Be kind")?
        .with_overlay("team")?
        .child("api", "Write it")?)
    .with_after("schema")?
    .with_budget(budget.with_mode(BudgetMode::Unlimited))
    .with_evidence(Evidence::new(EvidenceKind::Ci, "job 7")?)
    .with_check(Check::new("tests", "cargo test")?)
    .with_authority(Authority::Observe)
    .with_payload(&[1])?;
    let section = Section::new("goal", "Text")?.with_priority(0.5)?.with_source("README.md")?;
    let verdict = Verdict::new("api", "vote", Ruling::Reject)?
        .with_confidence(0.25)?
        .with_findings([Finding::new(Severity::Blocker, "It leaks")?.with_path("src/lib.rs")?])
        .with_voters([
            Voter::new("security", Ruling::Abstain, "Unsure")?.with_served(served.clone())
        ])
        .with_cost(cost.clone());
    let outcome = Outcome::new("api", OutcomeStatus::Partial)?
        .with_signals([Signal::new("tests", false)?.with_detail("1 fails")?])
        .with_cost(cost)
        .with_trace_ref("trace")?
        .with_distill_candidate("lesson")?
        .with_served(served.clone())
        .with_payload(&[2])?;
    let reply = Reply::new("Text")
        .with_tool_call(ToolCall::new("1", "read", json!({"path": "a"})))
        .with_finish(Finish::CutOff)
        .with_cost(spend)
        .with_served(served)
        .with_usage(
            Usage::new(9, 8)
                .with_cache_read(1)
                .with_cache_write(3)
                .with_long_cache_write(2)
                .with_reasoning(4),
        )
        .with_flaw("It is no object")
        .with_provider_state(json!({"signed": true}));
    let request = Request::new("Hello", 100)
        .with_system("Be brief")
        .with_message(Message::Assistant(reply))
        .with_message(Message::tool_result("1", "Text"))
        .with_tool(ToolSpec::new("read", "Reads", json!({}))?)
        .with_schema(json!({"type": "object"}));
    let rates = Rates::new(Usd::dollars(3), Usd::dollars(15))
        .with_cache_read(Usd::cents(30))
        .with_cache_write(Usd::dollars(4));
    let endpoint = Endpoint::new(Api::Anthropic, "http://127.0.0.1:8080", "local")?
        .with_timeout(std::time::Duration::from_secs(600))
        .with_provider("anthropic")
        .with_key_env("LOCAL_KEY")?
        .with_rates(rates)
        .with_price_percent(110)
        .with_cap_field(CapField::MaxTokens)
        .with_context_tokens(8192)
        .with_max_output_tokens(1024)
        .with_effort("low");
    let vote = VoteConfig::default()
        .with_strategy(Strategy::Supermajority)
        .with_panel(Panel::Seven)
        .with_escalate_on_no_consensus(true)
        .with_precision_weighted(true)
        .with_correlation(CorrelationForm::Linear)
        .with_min_distinct_classes(3)
        .with_provider_diverse(true);
    let config = LoopConfig::default()
        .with_max_replans(2)?
        .with_review_drives_iteration(true)
        .with_parsimony_drives_iteration(true)
        .with_headroom(Headroom::try_from(0.1)?)
        .with_vote(vote)
        .with_gate_executor("review", "strict")?;
    let playbook = Playbook::default()
        .with_guidance("plan", "Split it.")?
        .with_setting("gates.vote.panel", json!(7))?;
    let run: Recording = fixture::read("format-1/exported-loop.jsonl").parse()?;
    Ok(Values {
        task,
        brief: Brief::new("api")?.with_section(section).with_compiler_version("1")?.trimmed_to(50),
        verdict,
        outcome,
        request,
        playbook_version: playbook.version(),
        playbook,
        endpoint,
        graph: Graph::standard_loop(&config)?.build()?,
        track_record: TrackRecord::new(0.75, 8)?,
        children: run.report().children().to_vec(),
    })
}

#[test]
fn each_value_reads_back_whole() {
    let stored: Values = serde_json::from_str(&fixture::read("format-1/values.json")).unwrap();
    assert_eq!(stored, values().unwrap());
}

#[test]
#[ignore = "writes a fixture, after those of the runs"]
fn record() {
    fixture::keep(
        "format-1/values.json",
        serde_json::to_string_pretty(&values().unwrap()).unwrap(),
    );
}
