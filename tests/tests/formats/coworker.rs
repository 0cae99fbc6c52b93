use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use flyball_contracts::model::{ModelError, Reply};
use flyball_contracts::{Timestamp, Usd};
use flyball_coworker::{
    BoxError, Code, Context, Coworker, Entry, History, Inbox, MessageStatus, Method, ModelReviewer,
    Next, Progress, Review, Settings, Source, Sources, Stage, async_trait,
};
use flyball_testkit::{ScriptedModel, VirtualClock};
use flyball_tests::fixture;
use tempfile::TempDir;

const CHOSEN: &str = r#"{"sourceRefs": ["k1"]}"#;

/// One source, in this version.
struct Disk(&'static str);

fn entry(version: &str) -> Entry {
    Entry::new(Source::new("host", "disk", version).unwrap(), "The disk is filling up.")
        .with_tag("disk")
        .with_score(0.8)
}

#[async_trait]
impl Sources for Disk {
    async fn entries(&self) -> Result<Vec<Entry>, BoxError> {
        Ok(vec![entry(self.0)])
    }
}

/// Tells the stage by its evidence.
fn model(can_word: bool) -> Arc<ScriptedModel> {
    let says = |json| Ok(Reply::new(json).with_cost(Usd::cents(1)));
    let outage = Err(ModelError::new("an outage").with_retry_after(Duration::ZERO));
    let model = ScriptedModel::new(Usd::cents(2))
        .on(r#""history":"#, [says(r#"{"objective": "Warn"}"#)])
        .on(
            r#""objective":"#,
            [if can_word { says(r#"{"title": "Disk", "message": "Free some."}"#) } else { outage }],
        )
        .on(r#""message":"#, [says(r#"{"expiresInMinutes": 600, "reconsiderInMinutes": 9000}"#)])
        .on(r#""knowledge":"#, [says(CHOSEN)]);
    Arc::new(model)
}

fn coworker(inbox: &Path, hour: u64, disk: Disk, model: Arc<ScriptedModel>) -> Coworker {
    let clock = VirtualClock::new();
    clock.advance(Duration::from_secs(hour * 3600));
    let settings = Settings::new()
        .with_enabled(true)
        .with_usd_a_day(Usd::dollars(1))
        .with_messages_a_day(9)
        .unwrap();
    Coworker::new(Inbox::open(inbox).unwrap(), clock, settings)
        .with_sources(disk)
        .with_reviewer(ModelReviewer::new(model, Method::Staged))
}

#[tokio::test]
async fn an_inbox_keeps_its_messages_and_its_half_done_review_goes_on() {
    let dir = TempDir::new().unwrap();
    let (path, model) = (dir.path().join("inbox.db"), model(true));
    fixture::copy("format-1/inbox.db", &path);
    let status = coworker(&path, 5, Disk("over 95"), model.clone()).tick().await.unwrap();
    assert_eq!((status.code, model.requests().len()), (Code::Delivered, 2));
    assert_eq!(
        (status.today.calls, status.today.messages, status.today.usd),
        (13, 3, Usd::cents(14))
    );

    let again = coworker(&path, 7, Disk("over 80"), model);
    assert_eq!(again.tick().await.unwrap().code, Code::Repeat);
    let statuses: Vec<_> = again.inbox().messages().unwrap().iter().map(|it| it.status).collect();
    assert_eq!(
        statuses,
        [MessageStatus::Delivered, MessageStatus::Delivered, MessageStatus::Dismissed]
    );
    assert_eq!(again.inbox().notes().unwrap()[0].text, "The release is on Friday.");
    assert!(again.inbox().silences(9).unwrap().iter().any(|it| it.code == Code::ModelUnavailable));
}

fn review() -> Review {
    let context = Context::new(vec![entry("over 80")], Timestamp::default()).unwrap();
    Review::new("r", Method::Staged, "scripted", context, History::default()).unwrap()
}

#[test]
fn a_saved_review_and_saved_progress_go_on_at_their_next_stage() {
    let (progress, now) = (
        Progress::from_json(&fixture::read("format-1/review-progress.json")).unwrap(),
        Timestamp::default(),
    );
    let whole: Review = serde_json::from_str(&fixture::read("format-1/review.json")).unwrap();
    for review in [whole, review().resume(progress, now).unwrap()] {
        assert!(matches!(review.next(now), Ok(Next::Ask(Stage::Objective, _))));
    }
}

#[tokio::test]
#[ignore = "writes a fixture"]
async fn record() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("inbox.db");
    let told =
        coworker(&path, 0, Disk("over 80"), model(true)).tick().await.unwrap().message.unwrap();
    Inbox::open(&path).unwrap().dismiss(&told.id).unwrap();
    Inbox::open(&path).unwrap().add_note("The release is on Friday.").unwrap();
    coworker(&path, 2, Disk("over 90"), model(true)).tick().await.unwrap();
    let status = coworker(&path, 4, Disk("over 95"), model(false)).tick().await.unwrap();
    assert_eq!(status.code, Code::ModelUnavailable);
    fixture::keep("format-1/inbox.db", std::fs::read(path).unwrap());

    let mut review = review();
    review.accept(Stage::Sources, CHOSEN, Timestamp::default()).unwrap();
    fixture::keep("format-1/review-progress.json", review.progress().to_json());
    fixture::keep("format-1/review.json", serde_json::to_string_pretty(&review).unwrap());
}
