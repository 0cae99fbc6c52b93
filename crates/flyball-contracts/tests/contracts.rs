//! What each contract accepts and refuses, and the arithmetic of money.

use std::collections::HashMap;
use std::time::Duration;

use flyball_contracts::{
    Account, Authority, Brief, Budget, BudgetMode, Finding, Fit, Headroom, Outcome, Payload,
    Ruling, Section, Severity, Spend, Task, ToolSpec, Usd, Verdict,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// `full` must survive a round trip. Each fault, put in at its JSON pointer, must be refused.
fn check<T: Serialize + DeserializeOwned>(full: Value, faults: &[(&str, Value)]) {
    let parsed: T = serde_json::from_value(full.clone()).unwrap();
    assert_eq!(serde_json::to_value(parsed).unwrap(), full);
    for (pointer, fault) in faults.iter().chain([&("/unknown", json!(1))]) {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let mut broken = full.clone();
        broken.pointer_mut(parent).unwrap()[key] = fault.clone();
        assert!(serde_json::from_value::<T>(broken).is_err(), "accepted {fault} at {pointer}");
    }
}

#[test]
fn task_fields() {
    check::<Task>(
        json!({
            "id": "t.a", "parent": "t", "goal": "g", "after": ["t.b"], "constraints": ["c"],
            "budget": {"usd": 0.5, "tokens": 10, "wallClockMin": 1.5},
            "evidence": [{"kind": "ci", "ref": "job"}],
            "definitionOfDone": [{"name": "test", "command": "cargo test"}],
            "authorityCeiling": "enforce", "overlay": "o", "payload": {"mine": [1]},
        }),
        &[
            ("/id", json!("")),
            ("/goal", json!("")),
            ("/parent", json!("")),
            ("/constraints", json!([""])),
            ("/budget/usd", json!(-1)),
            ("/budget/tokens", json!(1.5)),
            ("/budget/wallClockMin", json!(-1)),
            ("/budget/dollars", json!(1)),
            ("/evidence/0/kind", json!("hunch")),
            ("/definitionOfDone/0/command", json!("")),
            ("/authorityCeiling", json!("root")),
        ],
    );
}

#[test]
fn brief_fields() {
    check::<Brief>(
        json!({
            "taskId": "t", "budget": {"allotted": 9, "used": 3}, "compilerVersion": "1",
            "sections": [
                {"name": "n", "content": "", "tokens": 3, "priority": -0.5, "provenance": [{"ref": "r"}]},
            ],
        }),
        &[
            ("/taskId", json!("")),
            ("/sections/0/name", json!("")),
            ("/sections/0/tokens", json!(-1)),
            ("/sections/0/provenance/0/ref", json!("")),
        ],
    );
}

#[test]
fn verdict_fields() {
    let served =
        json!({"provider": "p", "family": "f", "generation": "1", "tier": "small", "variant": "v"});
    check::<Verdict>(
        json!({
            "taskId": "t", "gate": "vote", "result": "reject", "confidence": 0.25,
            "findings": [{"severity": "warn", "message": "m", "path": "a.rs"}],
            "voters": [{"voter": "v", "vote": "abstain", "reasoning": "", "served": served}],
            "cost": {"usd": 0.125, "tokens": 7, "wallClockMs": 5, "byAdapter": {"a": {"usd": 0.125, "tokens": 7}}},
        }),
        &[
            ("/gate", json!("")),
            ("/result", json!("maybe")),
            ("/confidence", json!(1.01)),
            ("/findings/0/message", json!("")),
            ("/findings/0/severity", json!("fatal")),
            ("/voters/0/served/tier", json!("huge")),
            ("/cost/usd", json!(-0.01)),
        ],
    );
}

#[test]
fn outcome_fields() {
    check::<Outcome>(
        json!({
            "taskId": "t", "status": "partial", "traceRef": "r", "distillCandidates": ["d"],
            "signals": [{"name": "test", "passed": false, "detail": "2 failed"}],
        }),
        &[("/status", json!("fine")), ("/traceRef", json!("")), ("/signals/0/name", json!(""))],
    );
}

#[test]
fn tool_fields() {
    check::<ToolSpec>(
        json!({"name": "read_file", "description": "", "parameters": {"type": "object"}}),
        &[("/name", json!("a b")), ("/name", json!("a".repeat(65))), ("/parameters", json!(1))],
    );
}

#[test]
fn constructors_name_the_field() {
    assert_eq!(Task::new("t", "").unwrap_err().to_string(), "a task's goal must not be empty");
    assert!(Finding::new(Severity::Warn, "").is_err());
    assert!(Verdict::new("t", "g", Ruling::Pass).unwrap().with_confidence(f64::NAN).is_err());
    assert!(Section::new("n", "").unwrap().with_priority(f64::INFINITY).is_err());
}

#[test]
fn a_child_inherits_its_rules_and_not_its_budget() {
    let root = Task::new("t", "g").unwrap().with_constraint("no network").unwrap();
    let root = root.with_authority(Authority::Observe).with_budget(Usd::dollars(1));
    let child = root.child("t.a", "part").unwrap();
    assert_eq!((child.parent(), child.authority()), (Some("t"), Authority::Observe));
    assert_eq!(child.constraints().collect::<Vec<_>>(), ["no network"]);
    assert_eq!(child.budget(), Budget::new());
}

#[test]
fn trimming_drops_low_priority_and_keeps_order() {
    let brief = [("a", 1.0), ("b", 0.0), ("c", 2.0), ("d", 1.0)].into_iter().fold(
        Brief::new("t").unwrap(),
        |brief, (name, priority)| {
            let section = Section::new(name, "").unwrap().with_tokens(10);
            brief.with_section(section.with_priority(priority).unwrap())
        },
    );
    let brief = brief.trimmed_to(25);
    assert_eq!(brief.sections().iter().map(Section::name).collect::<Vec<_>>(), ["a", "c"]);
    assert_eq!((brief.used_tokens(), brief.allotted_tokens()), (20, Some(25)));
}

#[test]
fn money_is_exact_through_text_and_json() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let digits = random.u32(1..=15);
        let amount = Usd::nanos(random.u64(..=10_u64.pow(digits)));
        assert_eq!(amount.to_string().parse(), Ok(amount));
        assert_eq!(Payload::new(&amount).unwrap().parse(), Ok(amount));
    }
    let total: Usd = std::iter::repeat_n(Usd::cents(3), 16).sum();
    assert_eq!(Payload::new(&total).unwrap().json(), "0.48");
    assert_eq!(Usd::try_from(0.1 + 0.2), Ok(Usd::cents(30)));
    assert_eq!(Usd::MAX + Usd::MAX, Usd::MAX);
}

#[test]
fn what_is_not_money_is_refused() {
    for text in ["-1", "nan", "inf", "1e30", "1,50", "", "two"] {
        assert!(text.parse::<Usd>().is_err(), "{text}");
    }
}

#[test]
fn headroom_holds_back_a_share_and_equality_fits() {
    let (budget, half) = (Budget::new().with_tokens(400), Headroom::try_from(0.5).unwrap());
    let tokens = |count| Spend::new(Usd::ZERO, count);
    let mut account = Account::default();
    account.settle(Spend::ZERO, tokens(200));
    assert_eq!(account.fit(&budget, half, tokens(200)), Fit::Now);
    assert_eq!(account.fit(&budget, half, tokens(201)), Fit::Never);
    account.reserve(tokens(1));
    assert_eq!(account.fit(&budget, half, tokens(0)), Fit::Later);
    account.presume(tokens(1));
    assert_eq!(account.fit(&budget, half, tokens(0)), Fit::Never);
    assert_eq!(account.fit(&budget.with_mode(BudgetMode::Unlimited), half, tokens(999)), Fit::Now);
}

#[test]
fn a_time_limit_survives_json() {
    let budget = Budget::new().with_time(Duration::from_millis(1234));
    assert_eq!(Payload::new(&budget).unwrap().parse(), Ok(budget));
}

#[test]
fn canonical_json_sorts_keys_at_every_depth() {
    let inner: HashMap<_, _> = ('a'..='e').map(|key| (key, 0)).collect();
    let json = Payload::canonical(&[HashMap::from([("z", &inner)])]).unwrap();
    assert_eq!(json.json(), r#"[{"z":{"a":0,"b":0,"c":0,"d":0,"e":0}}]"#);
}

#[test]
fn an_oversized_payload_is_refused() {
    let error = Payload::new(&"x".repeat(Payload::MAX_BYTES)).unwrap_err();
    assert!(error.to_string().contains("16 MiB"));
}
