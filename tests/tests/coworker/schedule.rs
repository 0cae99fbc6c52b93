use flyball_contracts::Usd;
use flyball_coworker::Code::{self, *};
use flyball_coworker::{MessageStatus, Settings, Window};
use futures_executor::block_on;
use serde_json::json;

use crate::world::{World, at, poll, says, settings};

fn window(start: &str, end: &str, zone: &str) -> Window {
    Window::new(start, end, zone.parse().unwrap()).unwrap()
}

#[test]
fn a_window_follows_its_zones_clocks() {
    let cases = [
        // Across midnight, eight hours ahead.
        (
            window("22:00", "06:00", "Asia/Singapore"),
            "2026-03-15T21:59:59Z",
            "2026-03-15T21:59:59Z",
        ),
        (
            window("22:00", "06:00", "Asia/Singapore"),
            "2026-03-15T22:00:00Z",
            "2026-03-16T14:00:00Z",
        ),
        (window("09:00", "09:00", "UTC"), "2026-03-15T03:00:00Z", "2026-03-15T03:00:00Z"),
        // There is no 02:30 on this day.
        (window("02:30", "04:00", "Europe/Berlin"), "2026-03-28T12:00:30Z", "2026-03-29T01:00:00Z"),
        (window("9:00", "17:00", "Europe/Berlin"), "2026-10-24T15:00:00Z", "2026-10-25T08:00:00Z"),
    ];
    for (window, from, opening) in cases {
        assert_eq!(window.next_opening(at(from)), at(opening), "{from}");
    }
    assert!(Window::new("24:00", "09:00", "UTC".parse().unwrap()).is_err());
}

#[test]
fn it_speaks_once_and_then_costs_nothing_until_something_changes() {
    let world = World::new();
    assert_eq!(world.tick(&world.by_model(Settings::new()), 0), Disabled);
    let coworker = world.by_model(settings());
    assert_eq!(
        [0, 30, 30, 14 * 24 * 60].map(|minutes| world.tick(&coworker, minutes)),
        [Delivered, TooSoon, NothingChanged, NothingChanged]
    );
    assert_eq!(world.stages(), ["sources", "objective", "message", "timing"]);

    // New wording for what has been told is stopped, whatever the model thinks.
    world.change("b");
    world.facts().script = Some(Box::new(|stage, _| {
        says(json!({"sourceRefs": ["k2"]})).filter(|_| stage == "sources")
    }));
    assert_eq!((world.tick(&coworker, 0), world.facts().handed.len()), (Repeat, 1));
    let log: Vec<Code> = world.inbox().silences(9).unwrap().iter().map(|it| it.code).collect();
    assert_eq!(log, [Repeat, NothingChanged, TooSoon, Delivered]);
}

#[test]
fn a_year_of_sleep_is_one_digest_once_the_hours_begin() {
    let world = World::new();
    let coworker =
        world.by_rules(settings().with_window(window("08:00", "21:00", "Asia/Singapore")));
    let (mut rounds, mut wake) = (Vec::new(), None);
    let mut watching = Box::pin(coworker.watch(|status| {
        rounds.push(status.code);
        wake = wake.or(status.next_wake);
    }));
    for (minutes, news) in
        [(0, &["b", "c"][..]), (365 * 24 * 60 + 6 * 60, &[]), (6 * 60, &[]), (1, &[])]
    {
        world.pass_minutes(minutes);
        assert!(poll(watching.as_mut()).is_pending());
        news.iter().for_each(|id| world.change(id));
    }
    drop(watching);
    assert_eq!(
        (rounds, wake),
        (vec![Delivered, OutsideWindow, Delivered, TooSoon], Some(at("2027-03-16T00:00:00Z")))
    );
    assert_eq!(world.facts().handed[1].1.draft.sources.len(), 2);
}

#[test]
fn more_entries_than_fit_are_all_reviewed_in_turn() {
    let world = World::new();
    (0..29).for_each(|number| world.change(&number.to_string()));
    let coworker = world.by_rules(settings().with_messages_a_day(9).unwrap());
    assert_eq!(
        [0, 60, 60, 60].map(|minutes| world.tick(&coworker, minutes)),
        [Delivered, Delivered, Delivered, NothingChanged]
    );
    let cited: Vec<_> = world.facts().handed.iter().map(|(_, it)| it.draft.sources.len()).collect();
    assert_eq!(cited, [12, 12, 6]);
}

#[test]
fn a_time_to_reconsider_brings_a_review_with_no_change() {
    let world = World::new();
    let silent = |stage: &str, _: &_| {
        says(if stage == "sources" {
            json!({"sourceRefs": []})
        } else {
            json!({"reconsiderInMinutes": 180})
        })
    };
    world.facts().script = Some(Box::new(silent));
    let coworker = world.by_model(settings());
    assert_eq!(
        [0, 179, 1].map(|minutes| world.tick(&coworker, minutes)),
        [NothingToSay, NothingChanged, NothingToSay]
    );
    assert_eq!(world.tick(&world.by_model(settings()).unless_busy(|| true), 180), UserBusy);
}

#[test]
fn another_zone_gives_no_second_allowance() {
    let world = World::new();
    let in_zone = |zone: &str| {
        world.by_rules(
            settings().with_messages_a_day(1).unwrap().with_day_zone(zone.parse().unwrap()),
        )
    };
    assert_eq!(world.tick(&in_zone("UTC"), 0), Delivered);
    // Midnight comes at 16:00 UTC in one zone, and at 04:00 in the other.
    for (zone, hours, expected) in [
        ("Asia/Singapore", 5, DailyBudgetUsed),
        ("America/New_York", 7, Delivered),
        ("America/New_York", 5, DailyBudgetUsed),
        ("America/New_York", 23, Delivered),
    ] {
        world.change("a");
        assert_eq!(world.tick(&in_zone(zone), hours * 60), expected, "{zone} {hours}");
    }
}

#[test]
fn a_call_is_not_made_unless_its_bound_fits_the_day() {
    let world = World::new();
    assert_eq!(world.tick(&world.by_model(Settings::new().with_enabled(true)), 0), SettingInvalid);
    let coworker = world.by_model(settings().with_usd_a_day(Usd::cents(3)));
    let status = block_on(coworker.review_now()).unwrap();
    assert_eq!(
        (status.code, status.today.usd, world.stages().len()),
        (DailyBudgetUsed, Usd::cents(2), 2)
    );
    assert_eq!(status.next_wake, Some(at("2026-03-16T00:00:00Z")));
}

#[test]
fn a_message_that_waits_is_withdrawn_or_expires_and_what_is_left_of_it_is_told() {
    let world = World::new();
    world.change("b");
    world.facts().cannot_deliver = true;
    let coworker = world.by_rules(settings());
    assert_eq!(
        [0, 0, 1, 7 * 24 * 60].map(|minutes| world.tick(&coworker, minutes)),
        [DeliveryFailed; 4]
    );

    world.facts().known.remove("a");
    world.facts().cannot_deliver = false;
    assert_eq!(
        block_on(coworker.status()).unwrap().message.unwrap().status,
        MessageStatus::Pending
    );
    assert_eq!(world.tick(&coworker, 60), Delivered);
    let messages = world.inbox().messages().unwrap();
    let messages: Vec<_> = messages.iter().map(|it| (it.status, it.draft.sources.len())).collect();
    assert_eq!(
        messages,
        [(MessageStatus::Delivered, 1), (MessageStatus::Withdrawn, 2), (MessageStatus::Expired, 2)]
    );
}

#[test]
fn a_review_that_never_fits_in_a_day_is_given_up_until_the_caps_are_raised() {
    let world = World::new();
    let with_calls = |calls| world.by_model(settings().with_calls_a_day(calls).unwrap());
    let days = [0, 1, 1, 1, 1].map(|days| world.tick(&with_calls(3), days * 24 * 60));
    assert_eq!(
        days,
        [DailyBudgetUsed, DailyBudgetUsed, SettingInvalid, SettingInvalid, SettingInvalid]
    );
    assert_eq!((world.stages().len(), world.facts().handed.len()), (9, 1));
    assert_eq!(world.tick(&with_calls(4), 0), Delivered);
}

#[test]
fn a_clock_that_was_a_year_ahead_blocks_nothing_past_the_day() {
    let world = World::new();
    let coworker = world.by_rules(settings().with_messages_a_day(1).unwrap());
    assert_eq!(world.tick(&coworker, 365 * 24 * 60), Delivered);
    world.facts().now = at("2026-03-15T12:00:00Z");
    world.change("a");
    assert_eq!(
        [0, 12 * 60].map(|minutes| world.tick(&coworker, minutes)),
        [DailyBudgetUsed, Delivered]
    );
}

#[test]
fn an_urgent_model_that_is_restarted_at_night_after_a_year_waits_for_the_morning() {
    let world = World::new();
    let start =
        || world.by_model(settings().with_window(window("08:00", "21:00", "Asia/Singapore")));
    assert_eq!(world.tick(&start(), 0), Delivered);
    ["b", "c"].into_iter().for_each(|id| world.change(id));
    world.facts().script = Some(Box::new(|stage, _| {
        says(json!({"sourceRefs": ["k1", "k2"]})).filter(|_| stage == "sources")
    }));

    // That is 02:00 in Singapore.
    world.facts().now = at("2027-03-15T18:00:00Z");
    let night = block_on(start().tick()).unwrap();
    assert_eq!(
        (night.code, night.next_wake, world.stages().len()),
        (OutsideWindow, Some(at("2027-03-16T00:00:00Z")), 4)
    );
    assert_eq!([6 * 60, 1].map(|minutes| world.tick(&start(), minutes)), [Delivered, TooSoon]);
    assert_eq!(
        world.facts().handed.iter().map(|(_, it)| it.draft.sources.len()).collect::<Vec<_>>(),
        [1, 2]
    );
}
