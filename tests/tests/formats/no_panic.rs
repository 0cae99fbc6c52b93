//! What is stored may come back changed. It is then read or refused, and never makes a panic.

use flyball_contracts::{Timestamp, Usd};
use flyball_coworker::{Context, Entry, History, Method, Next, Progress, Review, Source};
use flyball_engine::Recording;
use flyball_engine::machine::{Input, Machine};
use flyball_reasoning::Steps;
use flyball_testkit::Transcript;
use flyball_tests::fixture;
use flyball_tests::fuzz::fuzz;

#[test]
fn a_journal() {
    let samples =
        ["format-1/exported.jsonl", "format-1/exported-loop.jsonl", "format-2/exported.jsonl"]
            .map(fixture::read);
    fuzz(&samples.each_ref().map(String::as_str), |text| {
        let Ok(recording) = text.parse::<Recording>() else { return false };
        let records = text.lines().skip(1).filter_map(|line| serde_json::from_str(line).ok());
        if let Ok(mut machine) = Machine::restore(records) {
            if let Err(error) = machine.handle(Timestamp::from_millis(1 << 41), Input::Open(None)) {
                panic!("a journal that was read cannot be opened: {error}");
            }
            drop((machine.deadline(), machine.report()));
        }
        !Transcript::of_recording(&recording).with_values().to_string().is_empty()
    });
}

#[test]
fn values_and_steps() {
    fuzz(&[&fixture::read("format-1/values.json")], |text| {
        serde_json::from_str::<crate::values::Values>(text).is_ok()
    });
    fuzz(&[&fixture::read("format-1/steps.json")], |text| {
        serde_json::from_str::<Steps>(text).is_ok()
    });
    fuzz(&["$2.50", "0.001", "12"], |text| text.parse::<Usd>().is_ok());
}

#[test]
fn a_review_and_its_replies() {
    let now = Timestamp::default();
    fuzz(&[&fixture::read("format-1/review-progress.json")], |text| {
        Progress::from_json(text).is_ok()
    });
    fuzz(&[&fixture::read("format-1/review.json")], |text| {
        serde_json::from_str::<Review>(text).is_ok_and(|it| it.next(now).is_ok())
    });

    let direct = r#"{"kind": "proposal", "title": "T", "message": "M", "sources": [{"kind": "k", "id": "i", "version": "1"}], "expiresAt": "1970-01-02T10:00:00.5+01:00", "reconsiderAt": "1970-01-03T00:00:00Z"}"#;
    let staged = r#"{"sourceRefs": ["k1"]}
        {"objective": "Warn"}
        {"title": "T", "message": "M"}
        {"expiresInMinutes": 60, "reconsiderInMinutes": 90}"#;
    for (method, replies) in [(Method::Direct, direct), (Method::Staged, staged)] {
        fuzz(&[replies], |replies| {
            let context =
                Context::new(vec![Entry::new(Source::new("k", "i", "1").unwrap(), "Text")], now);
            let mut review =
                Review::new("r", method, "", context.unwrap(), History::default()).unwrap();
            replies.lines().all(|reply| matches!(review.next(now), Ok(Next::Ask(stage, _)) if review.accept(stage, reply, now).is_ok()))
        });
    }
}
