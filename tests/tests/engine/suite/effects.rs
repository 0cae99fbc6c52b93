//! Paid work is kept, and an effect that may have happened is not repeated unasked.

use std::collections::HashMap;

use flyball_contracts::{Payload, Spend, Usd};
use flyball_engine::{
    BoxError, Call, Context, Decision, Error, ErrorKind, EventKind, InDoubt, Permit, Result,
    Status, ok,
};

use super::{MOMENT, World, case, questions, rig};

case! { a_failure_that_a_later_attempt_made_good_is_never_tried_again
    async fn agent(cx: Context, world: &World) -> Result<usize> {
        let work = async |permit: Permit| match world.note("reply", &permit) {
            1 => Err(BoxError::from("429")),
            count => Ok(count),
        };
        let attempt = || cx.call("reply", &(), Usd::cents(1), work);
        let reply = if let Ok(reply) = attempt().await { reply } else { attempt().await? };
        if world.is_deployed() { Ok(reply) } else { Err(Error::new(ErrorKind::Node, "a bug")) }
    }
    let (world, rig) = rig(agent).await;
    assert_eq!((rig.start(100).await.status(), rig.resume().await.status()), (Status::Error, Status::Error));
    world.deploy();
    assert_eq!((rig.resume().await.output::<usize>().unwrap(), world.made().len()), (2, 2));
}

case! { an_unrepeatable_call_that_failed_is_repeated_only_on_a_persons_word_and_under_its_key
    async fn agent(cx: Context, world: &World) -> Result<()> {
        let work = async |permit: Permit| match world.note("refund", &permit) {
            1 => Err("the response timed out"),
            _ => Ok(()),
        };
        cx.call(Call::new("refund").unrepeatable(), &(), Usd::ZERO, work).await
    }
    let (world, rig) = rig(agent).await;
    assert_eq!(rig.start(100).await.status(), Status::Error);
    assert_eq!((questions(&rig.resume().await), world.made().len()), (vec!["refund:1"], 1));
    rig.answer("refund:1", &Decision::Retry(String::new())).await.unwrap();
    assert_eq!(rig.resume().await.status(), Status::Completed);
    assert_eq!((world.made().len(), world.distinct_keys()), (2, 1));
}

case! { an_unrepeatable_call_whose_result_cannot_be_stored_is_not_repeated
    async fn agent(cx: Context, world: &World) -> Result<()> {
        let work = async |permit: Permit| ok(HashMap::from([((world.note("mail", &permit), 0), 0)]));
        cx.call(Call::new("mail").unrepeatable(), &(), Usd::ZERO, work).await.map(drop)
    }
    let (world, rig) = rig(agent).await;
    assert_eq!(rig.start(100).await.status(), Status::Error);
    assert_eq!((questions(&rig.resume().await), world.made().len()), (vec!["mail:1"], 1));
}

case! { calls_of_unknown_cost_are_charged_their_bounds_and_so_meet_the_ceiling
    async fn agent(cx: Context, world: &World) -> Result<()> {
        for turn in 0..10 {
            let work = async |permit: Permit| ok((world.note("turn", &permit), permit.charge(Spend::unpriced(7))).0);
            cx.call("turn", &turn, Usd::cents(30), work).await?;
        }
        Ok(())
    }
    let report = rig(agent).await.1.start(100).await;
    assert_eq!((report.status(), report.presumed()), (Status::OutOfBudget, Spend::new(Usd::cents(90), 21)));
}

case! { a_free_call_is_made_although_the_budget_is_below_the_spend
    async fn agent(cx: Context, world: &World) -> Result<String> {
        world.pay(&cx, "draft", "draft", 50).await?;
        cx.ask::<()>("go", &()).await?;
        world.pay(&cx, "save", "save", 0).await
    }
    let (_, rig) = rig(agent).await;
    rig.start(100).await;
    rig.set_budget(10).await;
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.status(), Status::Completed);
}

case! { a_call_with_a_key_keeps_one_idempotency_key_across_errors_resumes_and_a_rename
    async fn agent(cx: Context, world: &World) -> Result<()> {
        let name = if world.is_deployed() { "issue_refund" } else { "refund" };
        let work = async |permit: Permit| if world.note("refund", &permit) < 4 { Err("503") } else { Ok(()) };
        let attempt = || cx.call(Call::new(name).key("order-7"), &(), Usd::ZERO, work);
        if attempt().await.is_ok() { Ok(()) } else { attempt().await }
    }
    let (world, rig) = rig(agent).await;
    assert_eq!(rig.start(100).await.status(), Status::Error);
    world.deploy();
    assert_eq!(rig.resume().await.status(), Status::Completed);
    assert_eq!((world.made().len(), world.distinct_keys()), (4, 1));
}

case! { work_that_does_not_know_goes_to_a_person_who_can_supply_its_result
    async fn agent(cx: Context, world: &World) -> Result<String> {
        let work = async |permit: Permit| Err((world.note("refund", &permit), InDoubt::new("no reply from the bank")).1);
        cx.call(Call::new("refund").unrepeatable(), &(), Usd::ZERO, work).await
    }
    let (world, rig) = rig(agent).await;
    let topic = rig.start(100).await.questions()[0].topic().to_string();
    assert_eq!(topic, "`refund` may or may not have happened: no reply from the bank");
    rig.answer_as("finance", "refund:1", &Decision::Done(Payload::new("re_1").unwrap())).await;
    assert_eq!((rig.resume().await.output::<String>().unwrap(), world.made().len()), ("re_1".into(), 1));
    let is_signed = |kind: &EventKind| matches!(kind, EventKind::Answered { by: Some(by), .. } if by == "finance");
    assert!(rig.history().await.iter().any(|event| is_signed(event.kind())));
}

case! { a_call_whose_failure_the_node_reported_is_tried_again_and_the_run_goes_on
    async fn agent(cx: Context, world: &World) -> Result<String> {
        let work = async |permit: Permit| if world.note("charge", &permit) == 1 { Err("503") } else { Ok(()) };
        if let Err(error) = cx.call(Call::new("charge").key("o"), "order", Usd::ZERO, work).await {
            world.pay(&cx, Call::new("notify").key("o"), "order", 1).await?;
            return Err(error);
        }
        world.pay(&cx, Call::new("ship").key("o"), "order", 1).await?;
        cx.ask::<()>("go", &()).await?;
        world.pay(&cx, "close", "close", 1).await
    }
    let (world, rig) = rig(agent).await;
    assert_eq!((rig.start(100).await.status(), rig.resume().await.status()), (Status::Error, Status::Waiting));
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.status(), Status::Completed);
    assert_eq!(world.made(), ["charge", "order", "charge", "order", "close"]);
}

case! { an_effect_in_doubt_goes_to_a_person_although_a_retry_before_it_changes_its_request
    async fn agent(cx: Context, world: &World) -> Result<()> {
        let draft = async |permit: Permit| if world.note("draft", &permit) == 1 { Err("503") } else { Ok(1) };
        let note = cx.call("draft", &(), Usd::ZERO, draft).await.unwrap_or_default();
        let refund = async |permit: Permit| Err((world.note("refund", &permit), "timed out").1);
        cx.call(Call::new("refund").unrepeatable(), &note, Usd::ZERO, refund).await
    }
    let (world, rig) = rig(agent).await;
    rig.start(100).await;
    assert_eq!(questions(&rig.resume().await), ["refund:1"]);
    assert_eq!(world.made(), ["draft", "refund", "draft"]);
}

case! { an_unrepeatable_call_that_timed_out_goes_to_a_person_from_a_loop_of_retries_too
    async fn agent(cx: Context, world: &World) -> Result<String> {
        let bank = async |permit: Permit| (world.note("refund", &permit), std::future::pending::<Result<String>>().await).1;
        loop {
            tokio::select! {
                result = cx.call(Call::new("refund").unrepeatable(), &(), Usd::ZERO, bank) => return result,
                () = cx.sleep(2 * MOMENT) => {}
            }
        }
    }
    let (world, rig) = rig(agent).await;
    assert_eq!(questions(&rig.start(100).await), ["refund:1"]);
    rig.answer("refund:1", &Decision::Done(Payload::new(&5).unwrap())).await.unwrap();
    assert!(rig.resume().await.questions()[0].topic().to_string().contains("expected a string"));
    rig.answer("refund:2", &Decision::Done(Payload::new("re_1").unwrap())).await.unwrap();
    assert_eq!((rig.resume().await.output::<String>().unwrap(), world.made().len()), ("re_1".into(), 1));
}
