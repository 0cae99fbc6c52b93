//! Timers, deadlines and events.

use flyball_engine::{Context, ErrorKind, Result, Status};

use super::{DAY, MOMENT, World, case, questions, rig};

case! { a_run_that_only_sleeps_rests_and_goes_on_when_its_timer_fires
    async fn agent(cx: Context, world: &World) -> Result<String> {
        world.pay(&cx, "before", "before", 1).await?;
        cx.timer("pause", 2 * MOMENT).await?;
        world.pay(&cx, "after", "after", 1).await
    }
    let (world, rig) = rig(agent).await;
    let report = rig.start(100).await;
    assert_eq!((report.status(), report.is_ready(), world.made().len()), (Status::Waiting, false, 1));
    assert!(report.wake_at().unwrap() >= report.created() + 2 * MOMENT);
    assert_eq!((rig.wake().await.status(), world.made().len()), (Status::Completed, 2));
}

case! { a_timer_for_a_time_that_has_passed_holds_nothing_up
    async fn agent(cx: Context, _: &World) -> Result<()> {
        cx.timer_until("long ago", flyball_engine::contracts::Timestamp::default()).await?;
        cx.ask("close", &()).await
    }
    let (_, rig) = rig(agent).await;
    assert_eq!(questions(&rig.start(100).await), ["close:1"]);
}

case! { a_question_with_a_deadline_takes_an_answer_in_time_and_refuses_a_late_one
    async fn agent(cx: Context, _: &World) -> Result<(Option<bool>, Option<bool>)> {
        let answers = (cx.ask_within("soon", &(), DAY).await?, cx.ask_within("late", &(), 2 * MOMENT).await?);
        cx.ask::<()>("close", &()).await.map(|()| answers)
    }
    let (_, rig) = rig(agent).await;
    assert!(rig.start(100).await.questions()[0].deadline().is_some());
    rig.answer("soon:1", &true).await.unwrap();
    assert_eq!(questions(&rig.resume().await), ["late:1"]);
    assert_eq!(questions(&rig.wake().await), ["close:1"]);
    rig.answer("close:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.output::<(_, Option<bool>)>().unwrap(), (Some(true), None));
}

case! { an_answer_that_lost_a_race_is_told_from_one_with_a_wrong_id
    async fn agent(cx: Context, _: &World) -> Result<((), ())> {
        futures_util::future::try_join(cx.ask("first", &()), cx.ask("second", &())).await
    }
    let (_, rig) = rig(agent).await;
    rig.start(100).await;
    rig.answer("first:1", &()).await.unwrap();
    let kinds = [rig.answer("first:1", &()).await, rig.answer("first:2", &()).await].map(|it| it.unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::QuestionClosed, ErrorKind::InvalidInput]);
}

case! { an_event_may_come_early_or_twice
    async fn agent(cx: Context, _: &World) -> Result<Vec<Option<u32>>> {
        cx.ask::<()>("go", &()).await?;
        let first = Some(cx.receive("parcel").await?);
        Ok(vec![first, cx.receive_within("parcel", DAY).await?, cx.receive_within("parcel", MOMENT).await?])
    }
    let (_, rig) = rig(agent).await;
    rig.start(100).await;
    rig.send("parcel", "a", &1).await.unwrap();
    rig.send("parcel", "a", &9).await.unwrap();
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.status(), Status::Waiting);
    rig.send("parcel", "b", &2).await.unwrap();
    rig.resume().await;
    assert_eq!(rig.wake().await.output::<Vec<Option<u32>>>().unwrap(), [Some(1), Some(2), None]);
    assert!(rig.send("parcel", "b", &2).await.is_ok() && rig.send("parcel", "c", &3).await.is_err());
}
