//! `select!` and `join!` mean after a resume what they meant before it.

use flyball_contracts::{Spend, Usd};
use flyball_engine::{Call, Cause, Context, OnChange, Permit, Result, Status, ok};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{MOMENT, World, case, questions, rig};

case! { a_call_that_timed_out_is_not_made_again_when_the_node_wakes
    async fn agent(cx: Context, world: &World) -> Result<String> {
        let reply = tokio::select! {
            reply = world.hang(&cx, "slow", 5) => reply?,
            () = cx.sleep(MOMENT) => "timed out".to_owned(),
        };
        cx.ask::<()>("go", &reply).await.map(|()| reply)
    }
    let (world, rig) = rig(agent).await;
    rig.start(100).await;
    rig.answer("go:1", &()).await.unwrap();
    let report = rig.resume().await;
    assert_eq!(report.output::<String>().unwrap(), "timed out");
    assert_eq!((world.made().len(), report.spend().usd()), (1, Usd::cents(5)));
}

case! { a_question_that_timed_out_is_closed_and_a_late_answer_changes_nothing
    async fn agent(cx: Context, _: &World) -> Result<bool> {
        let approved = tokio::select! {
            answer = cx.ask("approve", &()) => answer?,
            () = cx.sleep(MOMENT) => false,
        };
        cx.ask::<()>("close", &()).await.map(|()| approved)
    }
    let (_, rig) = rig(agent).await;
    assert_eq!(questions(&rig.start(100).await), ["close:1"]);
    assert!(rig.answer("approve:1", &true).await.is_err());
    rig.answer("close:1", &()).await.unwrap();
    assert!(!rig.resume().await.output::<bool>().unwrap());
}

case! { results_come_in_the_order_in_which_they_came_the_first_time
    async fn agent(cx: Context, _: &World) -> Result<Vec<u32>> {
        let cx = &cx;
        let slow = |n: u32| async move { cx.call("wait", &n, Usd::ZERO, async |_| ok((cx.sleep(MOMENT / 2 * n).await, n).1)).await };
        let order: Vec<_> = [3, 1, 2].map(slow).into_iter().collect::<FuturesUnordered<_>>().collect().await;
        let order = order.into_iter().collect::<Result<Vec<_>>>()?;
        cx.ask::<()>("go", &order).await.map(|()| order)
    }
    let (_, rig) = rig(agent).await;
    rig.start(100).await;
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.output::<Vec<u32>>().unwrap(), [1, 2, 3]);
}

case! { a_new_call_does_not_take_the_record_of_a_sibling_that_is_slow_to_replay
    async fn agent(cx: Context, world: &World) -> Result<(String, String)> {
        let call = || Call::new("lookup").on_change(OnChange::Keep);
        let recorded = async {
            // The second time it is busy with something that the engine does not see, such as reading a file.
            if world.is_deployed() {
                tokio::time::sleep(MOMENT).await;
            }
            world.pay(&cx, call(), "a", 1).await
        };
        // Its bound does not fit at first, so it has no record when the node runs again.
        futures_util::future::try_join(recorded, world.pay(&cx, call(), "b", 50)).await
    }
    let (world, rig) = rig(agent).await;
    assert_eq!(rig.start(10).await.status(), Status::OutOfBudget);
    world.deploy();
    rig.set_budget(100).await;
    assert_eq!(rig.resume().await.output::<(String, String)>().unwrap(), ("a".into(), "b".into()));
}

case! { a_cost_over_the_bound_is_booked_although_the_call_then_times_out
    async fn agent(cx: Context, _: &World) -> Result<()> {
        let work = async |permit: Permit| {
            permit.charge(Usd::dollars(5));
            std::future::pending::<Result<()>>().await
        };
        tokio::select! {
            result = cx.call("agent", &(), Usd::dollars(1), work) => result,
            () = cx.sleep(MOMENT) => Ok(()),
        }
    }
    let report = rig(agent).await.1.start(1000).await;
    assert_eq!((report.spend().usd(), report.reserved()), (Usd::dollars(5), Spend::ZERO));
    assert_eq!(report.escalation().map(|it| it.cause()), Some(Cause::Overrun));
}

case! { a_timeout_that_is_not_the_engines_fires_if_it_is_short
    async fn agent(cx: Context, _: &World) -> Result<bool> {
        let asked = tokio::time::timeout(MOMENT / 10, cx.ask::<()>("approve", &()));
        Ok(asked.await.is_err())
    }
    assert!(rig(agent).await.1.start(100).await.output::<bool>().unwrap());
}

case! { a_loser_that_is_slow_to_replay_is_dropped_where_it_was_the_first_time
    async fn agent(cx: Context, world: &World) -> Result<String> {
        let slow = async {
            // It reads a file first, say.
            tokio::time::sleep(MOMENT / 10).await;
            world.hang(&cx, "slow", 5).await
        };
        tokio::select! {
            reply = slow => drop(reply?),
            () = cx.sleep(MOMENT) => {}
        }
        cx.ask::<()>("go", &()).await?;
        world.pay(&cx, "fallback", "fallback", 1).await
    }
    let (world, rig) = rig(agent).await;
    rig.start(100).await;
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!((rig.resume().await.status(), world.made().len()), (Status::Completed, 2));
}
