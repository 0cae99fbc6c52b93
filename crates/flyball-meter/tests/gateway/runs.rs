//! A gateway's requests in the life of a run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flyball_contracts::Usd;
use flyball_engine::pools::{Group, MemoryPools, Pool, Pools, SpendQuery};
use flyball_engine::{Context, Nodes, Replayed, Result, Status, SystemClock, ok};
use flyball_meter::Gateway;
use flyball_tests::server::{Answer, Say};

use crate::rig::{CHAT, KEY, Program, Rig, micros, send};

/// Asks until it is refused or has had so many replies, and returns how many it has had.
async fn ask_up_to(rig: &Rig, cx: &Context, most: u32) -> Result<u32> {
    let work = async |gateway: Gateway| {
        let (program, mut replies) = (Program::of(&gateway), 0);
        while replies < most && send(program.ask(CHAT, false)).await.0 == 200 {
            replies += 1;
        }
        gateway.close().await;
        ok(replies)
    };
    rig.meter.run(cx, "program", &(), work).await
}

async fn until_received(rig: &Rig, count: usize) {
    while rig.server.received().len() < count {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn a_crash_charges_the_request_in_flight_and_a_program_that_has_ended_does_not_run_again() {
    static HANGS: AtomicBool = AtomicBool::new(true);
    let rig = Rig::new(|it| {
        if HANGS.swap(false, Ordering::SeqCst) {
            Answer::Silence
        } else {
            it.reply(Say::text("Hi"))
        }
    });
    let node = async |cx: Context| {
        let replies =
            cx.scope("attempt", Usd::dollars(1), async |cx| ask_up_to(&rig, &cx, 2).await).await?;
        cx.ask::<()>("go", &()).await.map(|()| replies)
    };
    tokio::select! {
        report = rig.engine.run("r").budget(Usd::dollars(1)).function(node) => panic!("{report:?}"),
        () = until_received(&rig, 1) => {}
    }
    assert_eq!(rig.engine.run("r").function(node).await.unwrap().status(), Status::Waiting);
    rig.engine.answer("r", "go:1", &()).await.unwrap();
    let report = rig.engine.run("r").function(node).await.unwrap();
    assert_eq!((report.output::<u32>().unwrap(), rig.server.received().len()), (2, 3));
    assert!(report.presumed().usd() > micros(163_840));
    assert_eq!(report.spend().usd(), report.presumed().usd() + micros(400));

    let recording = rig.engine.export("r").await.unwrap();
    let replayed = recording.replay(&Nodes::function(node), SystemClock::new()).await.unwrap();
    let Replayed::Same(replayed) = replayed else { panic!("{replayed:?}") };
    assert_eq!((replayed.report().spend(), rig.server.received().len()), (report.spend(), 3));
}

#[tokio::test]
async fn programs_side_by_side_keep_to_their_pool_and_their_spend_is_by_model() {
    let mut rig = Rig::new(|request| request.reply_using(Say::text("Hi"), 10, request.cap()));
    let pools = Pools::new(MemoryPools::new());
    pools.set(Pool::new("p", Usd::cents(50)).unwrap()).await.unwrap();
    rig.engine = rig.engine.with_pools(pools.clone());
    let run = |id| rig.engine.run(id).pool("p").function(async |cx| ask_up_to(&rig, &cx, 99).await);
    for report in futures_util::future::join_all(["a", "b", "c"].map(run)).await {
        assert_eq!(report.unwrap().status(), Status::Completed);
    }
    let billed: u64 = rig.server.received().iter().map(|it| 10 + 10 * it.cap()).sum();
    let totals = pools.spend(SpendQuery::by(Group::Model)).await.unwrap();
    assert_eq!((totals[0].key(), totals[0].spend().usd()), (Some("m"), micros(billed)));
    assert!((480_000..=500_000).contains(&billed), "{billed}");
}

#[tokio::test]
async fn a_drain_refuses_the_next_request_and_keeps_what_the_program_returns() {
    let rig = Rig::new(|request| request.reply(Say::text("Hi")));
    let node = async |cx: Context| ask_up_to(&rig, &cx, u32::MAX).await;
    let report =
        rig.engine.run("r").drain_on(until_received(&rig, 2)).function(node).await.unwrap();
    let replies = rig.server.received().len() as u64;
    assert_eq!((report.spend().usd(), report.presumed().usd()), (micros(200 * replies), Usd::ZERO));
    assert_eq!(rig.engine.run("r").function(node).await.unwrap().output::<u64>().unwrap(), replies);
}

#[tokio::test]
async fn the_journal_has_no_key_and_has_a_prompt_only_if_asked() {
    for is_asked in [false, true] {
        let mut rig = Rig::new(|request| request.reply(Say::text("Hi")));
        if is_asked {
            rig.meter = rig.meter.recording_prompts();
        }
        rig.engine.run("r").function(async |cx| ask_up_to(&rig, &cx, 1).await).await.unwrap();
        let journal = rig.engine.export("r").await.unwrap().to_string();
        assert_eq!(
            [KEY, "sk-flyball", "a private prompt"].map(|it| journal.contains(it)),
            [false, false, is_asked]
        );
    }
}
