use std::time::Duration;

use flyball_contracts::{Budget, Usd};
use flyball_engine::Status;
use flyball_meter::Obstacle;
use flyball_tests::server::Say;
use futures_util::future::join_all;
use serde_json::json;

use crate::rig::{CHAT, Program, ROUTES, Rig, micros, send};

#[tokio::test]
async fn a_cap_is_lowered_only_as_far_as_the_money_needs_and_never_below_a_useful_reply() {
    for route in ROUTES {
        let rig = Rig::new(|request| request.reply_using(Say::text("Hi"), 10, request.cap()));
        let program =
            async |program: Program| while send(program.ask(route, false)).await.0 == 200 {};
        let (report, statement) = rig.run(Usd::cents(20), program).await;
        let caps: Vec<_> = rig.server.received().iter().map(|it| it.cap()).collect();
        assert!(matches!(caps[..], [16_384, 2000..3600]), "{route}: {caps:?}");
        assert!((Usd::cents(18)..=Usd::cents(20)).contains(&report.spend().usd()), "{route}");
        assert_eq!(
            (statement.lowered(), statement.refused(), report.status()),
            (1, 1, Status::Completed)
        );
    }
}

#[tokio::test]
async fn a_limit_on_tokens_and_several_choices_lower_the_cap_too() {
    let rig = Rig::new(|request| request.reply(Say::text("Hi")));
    let program = async |program: Program| {
        drop(send(program.post(CHAT, json!({"model": "m", "n": 4}))).await)
    };
    rig.run(Budget::new().with_tokens(10_000), program).await;
    assert_eq!(rig.server.received()[0].cap(), (10_000 - 2048 - 19) / 4);
}

#[tokio::test]
async fn requests_that_overlap_wait_for_each_other_and_none_is_refused_or_lowered() {
    let rig = Rig::new(|request| {
        std::thread::sleep(Duration::from_millis(10));
        request.reply(Say::text("Hi"))
    });
    let program = async |program: Program| {
        let statuses = join_all((0..20).map(async |_| send(program.ask(CHAT, true)).await.0)).await;
        assert_eq!(statuses, [200; 20]);
    };
    let (report, statement) = rig.run(Usd::cents(20), program).await;
    assert_eq!((report.spend().usd(), statement.lowered()), (micros(20 * 200), 0));
}

#[tokio::test]
async fn a_request_that_is_given_up_while_it_waits_is_never_made() {
    let rig = Rig::new(|request| {
        std::thread::sleep(Duration::from_secs(1));
        request.reply(Say::text("Hi"))
    });
    let program = async |program: Program| {
        let impatient = async {
            while rig.server.received().is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            assert!(
                program.ask(CHAT, false).timeout(Duration::from_millis(50)).send().await.is_err()
            );
        };
        tokio::join!(send(program.ask(CHAT, false)), impatient);
    };
    let (report, _) = rig.run(Usd::cents(20), program).await;
    assert_eq!((report.spend().usd(), rig.server.received().len()), (micros(200), 1));
}

#[tokio::test]
async fn a_long_conversation_is_bounded_by_the_providers_count_of_its_start() {
    let rig = Rig::new(|request| request.reply_using(Say::text("Hi"), 10_000, 10));
    let program = async |program: Program| {
        let mut messages = vec![json!({"role": "user", "content": "word ".repeat(10_000)})];
        for _ in 0..5 {
            messages.push(json!({"role": "user", "content": "More"}));
            let request = json!({"model": "m", "max_tokens": 100, "messages": messages});
            assert_eq!(send(program.post(CHAT, request)).await.0, 200);
        }
    };
    // By its bytes alone, no request after the first would fit.
    assert_eq!(rig.run(Usd::cents(7), program).await.0.spend().usd(), micros(5 * 10_100));
}

#[tokio::test]
async fn a_server_that_ignores_the_cap_is_charged_in_full_and_gets_no_further_request() {
    let rig = Rig::new(|request| request.reply_using(Say::text("Hi"), 100, 50_000));
    let program = async |program: Program| while send(program.ask(CHAT, true)).await.0 == 200 {};
    let (report, statement) = rig.run(Usd::dollars(9), program).await;
    assert_eq!((report.status(), report.spend().usd()), (Status::Escalated, micros(500_100)));
    let (obstacle, why) = statement.obstacle().unwrap();
    assert!(obstacle == Obstacle::Stopping && why.contains("cost $0.5001, though"), "{why}");
}
