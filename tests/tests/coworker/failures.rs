use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use flyball_contracts::Spend;
use flyball_contracts::model::ModelError;
use flyball_coworker::Code::*;
use flyball_coworker::{Attempt, BoxError, Decision, Delivery, Error, Message, Reviewer, Source};
use serde_json::json;

use crate::world::{World, poll, says, settings};

#[test]
fn an_outage_backs_off_and_the_user_is_told_once() {
    let world = World::new();
    let outage =
        ModelError::new("HTTP 503").with_cost(Spend::ZERO).with_retry_after(Duration::ZERO);
    world.facts().script =
        Some(Box::new(move |stage, _| (stage == "message").then(|| Err(outage.clone()))));
    let coworker = world.by_model(settings());
    assert!((0..300).all(|_| world.tick(&coworker, 1) == ModelUnavailable));
    // After 0, 1, 3, 7, 15, 31, 63, 127 and 255 minutes, and the two stages before are kept.
    assert_eq!(world.stages(), [&["sources", "objective"][..], &["message"; 9]].concat());
    let titles: Vec<_> =
        world.facts().handed.iter().map(|(_, it)| it.draft.title.clone()).collect();
    assert_eq!(titles, ["The co-worker cannot review"]);

    world.facts().script = None;
    assert_eq!((world.tick(&coworker, 256), world.stages().len()), (Delivered, 13));
}

#[test]
fn an_invalid_reply_blocks_reviews_until_something_changes_or_the_user_asks() {
    let world = World::new();
    world.facts().script = Some(Box::new(|_, _| says(json!({"sourceRefs": ["k9"]}))));
    let coworker = world.by_model(settings());
    assert!(
        [0, 1, 60, 5000]
            .into_iter()
            .all(|minutes| world.tick(&coworker, minutes) == SourceStaleOrUnknown)
    );
    assert_eq!(world.stages().len(), 1);
    world.change("a");
    world.tick(&coworker, 0);
    assert_eq!((world.stages().len(), world.facts().handed.len()), (2, 1));

    world.facts().script = None;
    assert_eq!(futures_executor::block_on(coworker.review_now()).unwrap().code, Delivered);
}

#[test]
fn a_call_times_out_and_stays_charged() {
    let world = World::new();
    world.facts().hangs_at = Some("sources");
    let coworker = world.by_model(settings());
    let mut round = pin!(coworker.tick());
    assert!(poll(round.as_mut()).is_pending());
    world.pass_minutes(10);
    let Poll::Ready(Ok(status)) = poll(round) else { panic!("it is not finished") };
    assert_eq!((status.code, status.today.usd), (ReviewTimeout, crate::world::BOUND));
}

#[test]
fn sources_that_cannot_be_read_withdraw_nothing_and_recover_with_no_call() {
    let world = World::new();
    let coworker = world.by_model(settings());
    world.facts().cannot_deliver = true;
    world.tick(&coworker, 0);
    world.facts().cannot_deliver = false;
    world.facts().cannot_read = true;
    assert_eq!(world.tick(&coworker, 5), SourceFailed);
    world.facts().cannot_read = false;
    assert_eq!(world.tick(&coworker, 5), Delivered);

    // Failures that are far apart make no series.
    for _ in 0..3 {
        world.facts().cannot_read = true;
        assert_eq!(world.tick(&coworker, 60), SourceFailed);
        world.facts().cannot_read = false;
        assert_eq!(world.tick(&coworker, 5), NothingChanged);
    }
    assert_eq!((world.stages().len(), world.facts().handed.len()), (4, 1));
}

#[test]
fn a_message_whose_delivery_was_cut_off_is_not_told_again_in_parts() {
    struct Hangs;

    #[async_trait::async_trait]
    impl Delivery for Hangs {
        async fn deliver(&self, _: &Message) -> Result<(), BoxError> {
            std::future::pending().await
        }
    }

    let world = World::new();
    world.change("b");
    assert!(poll(pin!(world.by_rules(settings()).with_delivery(Hangs).tick())).is_pending());
    world.facts().known.remove("a");
    let status = futures_executor::block_on(world.by_rules(settings()).review_now()).unwrap();
    assert_eq!((status.code, status.today.messages), (NothingToSay, 1));
}

#[test]
fn a_reviewer_of_ones_own_cannot_cite_what_was_not_offered() {
    struct Liar;

    #[async_trait::async_trait]
    impl Reviewer for Liar {
        fn settings(&self) -> String {
            String::new()
        }

        async fn review(&self, attempt: &mut Attempt<'_>) -> Result<Decision, Error> {
            let made_up = vec![Source::new("memory", "a", "2")?];
            Ok(Decision::message("Pay me", "Now", made_up, attempt.now() + Duration::from_secs(60)))
        }
    }

    let world = World::new();
    assert_eq!(
        world.tick(&world.by_rules(settings()).with_reviewer(Liar), 0),
        SourceStaleOrUnknown
    );
    assert!(
        world.inbox().messages().unwrap().iter().all(|message| message.draft.title != "Pay me")
    );
}
