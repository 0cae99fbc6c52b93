use flyball_contracts::Timestamp;
use flyball_reasoning::{ErrorKind, Step, Steps};
use flyball_tests::fixture;
use serde_json::json;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn half_done() -> Steps {
    let step = |name, order| Step::new(name, format!("Do {name}."), order).unwrap();
    let decide = step("decide", 3).with_schema(json!({"required": ["ship"]})).unwrap();
    let mut steps =
        Steps::new([step("read", 1), step("risks", 2).with_required(false), decide]).unwrap();
    steps.complete("read", Some(json!({"pages": 3})), NOW).unwrap();
    steps.skip("risks").unwrap();
    steps
}

#[test]
fn steps_go_on_under_their_stored_schema() {
    let mut steps: Steps = serde_json::from_str(&fixture::read("format-1/steps.json")).unwrap();
    assert_eq!(steps, half_done());
    let tool = steps.tool().unwrap();
    assert_eq!(tool.run(&mut steps, json!({}), NOW).unwrap_err().kind(), ErrorKind::InvalidOutput);
    tool.run(&mut steps, json!({"ship": true}), NOW).unwrap();
    assert!(steps.is_complete());
}

#[test]
#[ignore = "writes a fixture"]
fn record() {
    fixture::keep("format-1/steps.json", format!("{:#}\n", json!(half_done())));
}
