use std::pin::pin;
use std::task::Poll;

use flyball_contracts::Timestamp;
use flyball_coworker::Code::*;
use flyball_coworker::{Context, Entry, History, Method, Next, Progress, Review, Source, Stage};

use crate::world::{World, poll, settings};

const STAGES: [&str; 4] = ["sources", "objective", "message", "timing"];

/// Runs a round until the model is asked at this stage, and ends it there as a kill would.
fn killed_at(stage: &'static str) -> World {
    let world = World::new();
    world.facts().hangs_at = Some(stage);
    assert!(poll(pin!(world.by_model(settings()).tick())).is_pending());
    world.facts().hangs_at = None;
    world
}

#[test]
fn a_review_goes_on_at_the_stage_where_it_was_stopped() {
    for (index, stage) in STAGES.into_iter().enumerate() {
        let world = killed_at(stage);
        let status = futures_executor::block_on(world.by_model(settings()).tick()).unwrap();
        assert_eq!(world.stages(), [&STAGES[..=index], &STAGES[index..]].concat());
        // The call that was cut off stays charged at its bound.
        assert_eq!(
            (status.code, status.today.calls, status.today.usd.to_decimal()),
            (Delivered, 5, "0.06".into())
        );
        assert_eq!(world.inbox().silences(9).unwrap()[1].code, Stopped);
    }
}

#[test]
fn progress_is_dropped_when_it_is_old_or_its_sources_have_changed() {
    for (minutes, changes) in [(24 * 60, false), (60, true)] {
        let world = killed_at("timing");
        changes.then(|| world.change("a"));
        assert_eq!(world.tick(&world.by_model(settings()), minutes), Delivered);
        assert_eq!(world.stages(), [STAGES, STAGES].concat());
    }
}

#[test]
fn during_a_review_a_rival_waits_a_dismissal_wastes_nothing_and_a_change_supersedes() {
    let world = World::new();
    let (first, rival) = (world.by_model(settings()), world.by_model(settings()));
    world.tick(&first, 0);
    for (changes_midway, expected, calls) in [(true, Superseded, 4 + 2), (false, Delivered, 6 + 4)]
    {
        world.change("a");
        world.pass_minutes(60);
        world.facts().hangs_at = Some("objective");
        let mut round = pin!(first.tick());
        assert!(poll(round.as_mut()).is_pending());
        assert_eq!(world.tick(&rival, 0), ReviewAttemptConflict);
        world.inbox().dismiss(&world.inbox().messages().unwrap()[0].id).unwrap();
        changes_midway.then(|| world.change("a"));
        world.facts().hangs_at = None;
        let Poll::Ready(Ok(status)) = poll(round) else { panic!("it is not finished") };
        assert_eq!((status.code, world.stages().len()), (expected, calls));
    }
}

fn minutes(count: u64) -> Timestamp {
    Timestamp::from_millis(count * 60_000)
}

fn review(model: &str, now: Timestamp) -> Review {
    let entry = Entry::new(Source::new("memory", "m", "1").unwrap(), "Text");
    Review::new(
        "r",
        Method::Staged,
        model,
        Context::new(vec![entry], now).unwrap(),
        History::default(),
    )
    .unwrap()
}

#[test]
fn saved_progress_serves_only_its_own_review_and_stale_timing_is_asked_again_alone() {
    let mut first = review("m", minutes(0));
    assert_eq!(
        first.accept(Stage::Timing, "{}", minutes(0)).unwrap_err().code(),
        StageOrderInvalid
    );
    first.accept(Stage::Sources, r#"{"sourceRefs": []}"#, minutes(0)).unwrap();
    first.accept(Stage::Timing, r#"{"reconsiderInMinutes": 10}"#, minutes(5)).unwrap();
    assert_eq!(first.next(minutes(15)).unwrap_err().code(), StageOrderInvalid);
    assert_eq!(first.next(minutes(24 * 60)).unwrap_err().code(), ProgressExpired);

    let saved = first.progress().to_json();
    let next = |model, now| match review(model, now)
        .resume(Progress::from_json(&saved).unwrap(), now)
        .unwrap()
        .next(now)
        .unwrap()
    {
        Next::Ask(stage, _) => Err(stage),
        Next::Done(decision) => Ok(decision.reconsider_at().unwrap()),
    };
    assert_eq!(next("m", minutes(14)), Ok(minutes(15)));
    assert_eq!(next("m", minutes(15)), Err(Stage::Timing));
    assert_eq!(next("another", minutes(14)), Err(Stage::Sources));

    let huge = saved.replace("[]", &format!("[{}]", " ".repeat(256 << 10)));
    for broken in [&saved.replace("\"timing\"", "\"sources\""), &huge, "{}"] {
        assert_eq!(Progress::from_json(broken).unwrap_err().code(), ProgressInvalid);
    }
}

#[test]
fn input_over_a_limit_is_refused_before_any_call() {
    let entry = |id: u32| {
        Entry::new(Source::new("memory", id.to_string(), "1").unwrap(), "\u{1}".repeat(9000))
    };
    let entries: Vec<_> = (0..13).map(entry).collect();
    assert_eq!(
        Context::new(entries[..3].to_vec(), minutes(0)).unwrap_err().code(),
        KnowledgeContextTooLarge
    );
    assert_eq!(
        Context::new(vec![], Timestamp::from_millis(u64::MAX)).unwrap_err().code(),
        ReferenceTimeInvalid
    );
    let context = Context::fitting(&entries, minutes(0));
    assert_eq!((context.entries().len(), context.omitted()), (2, 11));
    assert_eq!(
        Review::new(" ", Method::Direct, "", context, History::default()).unwrap_err().code(),
        ReviewIdInvalid
    );
}
