//! Thirty days across a change of the clocks, with two watchers that are killed and started again.
//! The scripted model finds everything urgent.

use std::collections::{BTreeMap, HashSet};

use flyball_contracts::{Clock, Timestamp, Usd};
use flyball_coworker::{Window, Zone};

use crate::world::{World, at, poll, settings};

const ZONE: &str = "Europe/Berlin";

fn local(at: Timestamp) -> jiff::civil::DateTime {
    jiff::tz::TimeZone::get(ZONE)
        .unwrap()
        .to_datetime(jiff::Timestamp::from_millisecond(at.as_millis() as i64).unwrap())
}

fn simulate(seed: u64) {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
    let zone: Zone = ZONE.parse().unwrap();
    let (start, end) = random.choice([(8, 20), (22, 6), (2, 5)]).unwrap();
    let (calls, cents, messages) = (random.u32(6..14), random.u64(6..14), random.u32(1..4));
    let settings =
        (settings().with_calls_a_day(calls).unwrap().with_messages_a_day(messages).unwrap())
            .with_usd_a_day(Usd::cents(cents))
            .with_window(
                Window::new(&format!("{start}:00"), &format!("{end}:00"), zone.clone()).unwrap(),
            )
            .with_day_zone(zone);
    let watcher = || {
        let coworker = world.by_model(settings.clone());
        Box::pin(async move { coworker.watch(|_| ()).await.map(drop) })
    };
    let mut watchers = [watcher(), watcher()];
    // Nothing changes from the 3rd on, and it has four days to catch up.
    let (still, settled, over) =
        (at("2026-04-03T00:00:00Z"), at("2026-04-07T00:00:00Z"), at("2026-04-14T12:00:00Z"));
    let mut kills = 0;
    while world.now() < over {
        world.pass_minutes(random.u64(1..9));
        if world.now() < still && random.u32(..40) == 0 {
            world.change(random.choice(["a", "b", "c"]).unwrap());
        }
        let is_rough = world.now() < still;
        world.facts().hangs_at = random
            .choice(["sources", "objective", "message", "timing"])
            .filter(|_| is_rough && random.bool());
        world.facts().cannot_deliver = is_rough && random.u32(..5) == 0;
        random.shuffle(&mut watchers);
        for running in &mut watchers {
            assert!(poll(running.as_mut()).is_pending(), "seed {seed}");
            let last_call = world.facts().calls.last().map(|(at, _)| *at);
            if random.u32(..if last_call == Some(world.now()) { 6 } else { 200 }) == 0 {
                (*running, kills) = (watcher(), kills + 1);
            }
        }
    }

    let facts = world.facts();
    let is_active = |at| {
        let hour = local(at).hour();
        if start < end { (start..end).contains(&hour) } else { !(end..start).contains(&hour) }
    };
    let mut days = BTreeMap::<_, (u32, u32)>::new();
    for (at, _) in &facts.calls {
        assert!(is_active(*at) && *at < settled, "seed {seed}: a call at {}", local(*at));
        days.entry(local(*at).date()).or_default().0 += 1;
    }
    let (mut ids, mut told) = (HashSet::new(), HashSet::new());
    for (at, message) in &facts.handed {
        assert!(is_active(*at), "seed {seed}: a message at {}", local(*at));
        assert!(
            ids.insert(&message.id) && told.insert(&message.draft.sources),
            "seed {seed}: {message:?} again"
        );
        days.entry(local(*at).date()).or_default().1 += 1;
    }
    // Each call costs at least a cent.
    let is_within = |(made, sent): &(u32, u32)| {
        *made <= calls && u64::from(*made) <= cents && *sent <= messages
    };
    assert!(days.values().all(is_within), "seed {seed}: {days:?}");
    assert!(
        facts.handed.len() >= 5 && kills >= 20,
        "seed {seed}: {} messages, {kills} kills",
        facts.handed.len()
    );
}

#[test]
fn it_keeps_its_hours_and_its_caps_never_repeats_and_rests_when_nothing_changes() {
    (0..std::env::var("FLYBALL_MONTHS").map_or(2, |count| count.parse().unwrap()))
        .for_each(simulate);
}
