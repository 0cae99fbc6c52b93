//! The rules that the conformance cases leave out.

use flyball_reasoning::contracts::Timestamp;
use flyball_reasoning::{Cycle, ErrorKind, Step, Steps};
use serde_json::json;

fn step(name: &str) -> Step {
    Step::new(name, "Do it.", 0).unwrap()
}

#[test]
fn malformed_steps_are_refused() {
    for name in ["", "two words", "é", &"x".repeat(55)] {
        assert_eq!(Step::new(name, "", 1).unwrap_err().kind(), ErrorKind::InvalidStep, "{name}");
    }
    assert!(Step::new("x".repeat(54), "", 1).is_ok());
    assert_eq!(
        Steps::new([step("a"), step("A"), step("a")]).unwrap_err().kind(),
        ErrorKind::DuplicateName
    );

    let elsewhere = json!({"$ref": "file:///schema.json"});
    for schema in [json!(true), json!({"type": "string"}), json!({"required": 1}), elsewhere] {
        assert_eq!(step("a").with_schema(schema).unwrap_err().kind(), ErrorKind::InvalidStep);
    }
    let fractional = json!({"name": "a", "description": "", "order": 1.5, "required": true});
    assert!(serde_json::from_value::<Step>(fractional).is_err());
}

#[cfg(feature = "schema")]
#[test]
fn an_invalid_output_says_what_to_mend_and_does_not_advance() {
    let schema = json!({"required": ["n", "why"], "properties": {"n": {"type": "integer"}}});
    let mut steps = Steps::new([step("count").with_schema(schema).unwrap()]).unwrap();
    let (tool, now, before) = (steps.tool().unwrap(), Timestamp::default(), steps.clone());
    assert_eq!(tool.spec().parameters()["required"], json!(["n", "why"]));

    let error = tool.run(&mut steps, json!({"n": "three"}), now).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidOutput);
    for fault in [r#"at $/n: value is not of type "integer""#, r#""why" is a required property"#] {
        assert!(error.to_string().contains(fault), "{error}");
    }
    assert!(
        tool.run(&mut steps, json!([]), now).is_err()
            && steps.complete("count", None, now).is_err()
    );
    assert_eq!(steps, before);
    assert_eq!(tool.run(&mut steps, json!({"n": 3, "why": ""}), now).unwrap().next_step(), None);
}

#[test]
fn a_step_out_of_turn_is_told_the_current_one() {
    let (mut steps, now) = (Cycle::start(), Timestamp::default());
    for (name, kind) in [("validate", ErrorKind::NotAvailable), ("ponder", ErrorKind::NotFound)] {
        let error = steps.complete(name, None, now).unwrap_err();
        assert!(
            error.kind() == kind && error.to_string().ends_with("the current step is `observe`")
        );
    }
}

#[test]
fn the_percentage_is_exact() {
    let mut steps = Steps::new((0..40).map(|n| step(&n.to_string()).with_required(false))).unwrap();
    (0..23).for_each(|n| steps.skip(&n.to_string()).unwrap());
    assert_eq!(steps.progress().percentage(), 58);
}

#[test]
fn stored_steps_go_on_from_where_they_were_and_cannot_break_the_rules() {
    let spec = |name, required| json!({"name": name, "description": "Do it.", "order": 0, "required": required});
    let stored = json!({
        "format": 1,
        "steps": [spec("a", true), spec("b", false), spec("c", true)],
        "finished": [{"completed": {"output": {"n": 1}, "at": 7}}, "skipped"],
    });
    let steps: Steps = serde_json::from_value(stored.clone()).unwrap();
    assert!(steps.is_available("c") && steps.completed_at("a").unwrap().as_millis() == 7);
    assert_eq!(json!(steps), stored);

    let done = &stored["finished"][0];
    for (key, value) in [
        ("format", json!(2)),
        ("finished", json!(["skipped"])),
        ("finished", json!([done, done, done, done])),
    ] {
        let mut broken = stored.clone();
        broken[key] = value;
        assert!(serde_json::from_value::<Steps>(broken).is_err());
    }
}
