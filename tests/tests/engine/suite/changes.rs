//! New code over a run that is under way.

use flyball_engine::{Call, Context, FaultKind, OnChange, Result, Status};

use super::{World, case, rig};

async fn renamed(cx: Context, world: &World) -> Result<()> {
    world
        .pay(&cx, if world.is_deployed() { "issue_refund" } else { "refund" }, "order 7", 0)
        .await?;
    cx.ask("close", &()).await
}

case! { a_renamed_call_stops_the_run_before_it_is_repeated
    let (world, rig) = rig(renamed).await;
    rig.start(100).await;
    world.deploy();
    rig.answer("close:1", &()).await.unwrap();
    let report = rig.resume().await;
    assert_eq!((report.fault().map(|it| it.kind()), world.made().len()), (Some(FaultKind::ChangedCall), 1));

    world.is_deployed.store(false, std::sync::atomic::Ordering::SeqCst);
    assert_eq!((rig.resume().await.status(), world.made().len()), (Status::Completed, 1));
}

case! { a_kept_result_is_not_given_to_two_requests
    async fn agent(cx: Context, world: &World) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for order in if world.is_deployed() { &["B2", "A1"][..] } else { &["A1"] } {
            found.push(world.pay(&cx, Call::new("lookup").on_change(OnChange::Keep), order, 1).await?);
        }
        cx.ask::<()>("go", &()).await.map(|()| found)
    }
    let (world, rig) = rig(agent).await;
    rig.start(100).await;
    world.deploy();
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.fault().map(|it| it.kind()), Some(FaultKind::ChangedCall));
}

case! { a_check_names_the_run_that_new_code_would_break_and_has_no_effect
    let (world, rig) = rig(renamed).await;
    rig.start(100).await;
    let before = rig.history().await;
    assert_eq!(rig.check().await, []);
    world.deploy();
    let broken = rig.check().await;
    assert_eq!(broken.iter().map(|it| (it.run_id(), it.step())).collect::<Vec<_>>(), [("r", Some("main"))]);
    assert!(broken[0].reason().contains("`issue_refund` is new, and call `refund`"), "{}", broken[0]);
    assert_eq!((rig.history().await, world.made().len()), (before, 1));
}

case! { new_code_takes_a_branch_in_new_runs_only
    async fn agent(cx: Context, world: &World) -> Result<()> {
        if world.is_deployed() && cx.version() >= 2 {
            world.pay(&cx, "screen", cx.label("customer").unwrap_or_default(), 1).await?;
        }
        world.pay(&cx, "draft", "draft", 1).await?;
        cx.ask("go", &()).await
    }
    let ((world, old), (new_world, new)) = (rig(agent).await, rig(agent).await);
    old.start(100).await;
    world.deploy();
    assert_eq!(old.check().await, []);
    old.answer("go:1", &()).await.unwrap();
    assert_eq!((old.resume().await.status(), world.made()), (Status::Completed, vec!["draft".into()]));

    new_world.deploy();
    let report = new.start_as(2, "acme").await;
    assert_eq!((report.version(), report.label("customer")), (2, Some("acme")));
    assert_eq!(new_world.made(), ["acme", "draft"]);
}
