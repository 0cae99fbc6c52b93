//! Scopes, races, refusals and fan-outs inside fan-outs.

use std::sync::atomic::{AtomicU32, Ordering};

use flyball_contracts::{Budget, Task, Usd};
use flyball_engine::{
    Child, Context, ErrorKind, EventKind, FanOut, Graph, Nodes, Result, Status, ok,
};
use futures_util::future::BoxFuture;

use super::{MOMENT, Rig, World, case, questions, rig};

case! { scopes_nest_and_a_call_must_fit_every_budget_around_it
    /// Pays four cents at each level, until a budget has no room. Returns how deep it got.
    fn descend(cx: Context, world: &World, level: u32) -> BoxFuture<'_, Result<u32>> {
        Box::pin(async move {
            match world.pay(&cx, "step", "step", 4).await {
                Err(error) if error.kind() == ErrorKind::OverBudget => Ok(level),
                paid => paid.and(cx.scope("deeper", Usd::dollars(1), |cx| descend(cx, world, level + 1)).await),
            }
        })
    }
    async fn agent(cx: Context, world: &World) -> Result<u32> {
        cx.scope("research", Usd::cents(10), |cx| descend(cx, world, 0)).await
    }
    let (_, rig) = rig(agent).await;
    assert_eq!(rig.start(100).await.output::<u32>().unwrap(), 2);
    let closed: Vec<_> = (rig.history().await.iter())
        .filter_map(|event| match event.kind() {
            EventKind::ScopeClosed { scope, spend, .. } => Some(format!("{scope} {spend}")),
            _ => None,
        })
        .collect();
    assert_eq!(closed, ["research/deeper/deeper $0.00", "research/deeper $0.04", "research $0.08"]);
}

case! { a_closed_scope_replays_as_its_result_and_one_that_waits_keeps_its_calls
    let (world, bodies) = (World::new(), &*Box::leak(Box::new(AtomicU32::new(0))));
    let rig = Rig::new(Nodes::function(move |cx: Context| async move {
        let closed = cx.scope("closed", Budget::new(), async |cx| {
            bodies.fetch_add(1, Ordering::SeqCst);
            world.pay(&cx, "work", "a", 1).await
        });
        let closed = closed.await?;
        cx.scope("open", Budget::new(), async |cx| {
            let open = world.pay(&cx, "work", "b", 1).await?;
            cx.ask::<()>("go", &()).await.map(|()| closed + &open)
        })
        .await
    }))
    .await;
    rig.start(100).await;
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.output::<String>().unwrap(), "ab");
    assert_eq!((bodies.load(Ordering::SeqCst), world.made().len()), (1, 2));
}

case! { a_race_is_won_once_and_its_losers_never_run_again
    async fn agent(cx: Context, world: &World) -> Result<(usize, String)> {
        let branch = async |cx: Context, entrant| match entrant {
            "hangs" => world.hang(&cx, "hangs", 5).await,
            "asks" => cx.ask("opinion", &()).await,
            "fails" => world.pay(&cx, "draft", "too dear", 50).await,
            _ => (cx.sleep(MOMENT).await, world.pay(&cx, "draft", entrant, 1).await).1,
        };
        let won = cx.race("drafts", Usd::cents(20), ["hangs", "asks", "fails", "wins"], branch).await?;
        cx.ask::<()>("go", &()).await.map(|()| won)
    }
    let (world, rig) = rig(agent).await;
    assert_eq!(questions(&rig.start(100).await), ["go:1"]);
    rig.answer("go:1", &()).await.unwrap();
    let report = rig.resume().await;
    assert_eq!(report.output::<(usize, String)>().unwrap(), (3, "wins".into()));
    assert_eq!((world.made(), report.spend().usd()), (vec!["hangs".into(), "wins".into()], Usd::cents(6)));
}

case! { a_refusal_stands_although_the_budget_is_then_raised
    async fn agent(cx: Context, world: &World) -> Result<String> {
        let large = cx.try_call("large", &(), Usd::dollars(5), async |_| ok("large".to_owned())).await?;
        let reply = if let Some(reply) = large { reply } else { world.pay(&cx, "small", "small", 1).await? };
        cx.ask::<()>("go", &()).await.map(|()| reply)
    }
    let (_, rig) = rig(agent).await;
    rig.start(100).await;
    rig.set_budget(10_000).await;
    rig.answer("go:1", &()).await.unwrap();
    assert_eq!(rig.resume().await.output::<String>().unwrap(), "small");
}

case! { fan_outs_nest_and_a_childs_budget_covers_its_own_children
    let world = World::new();
    let parts = FanOut::new("parts").step("write");
    let chapters = FanOut::new("chapters").step("divide").fan_out(parts).step("gather");
    let graph = Graph::builder().step("outline").fan_out(chapters).step("bind").parallel(1).build().unwrap();
    let tasks = |ids: &[&str]| ids.iter().map(|id| Task::new(*id, "Write").unwrap().with_budget(Usd::cents(10))).collect::<Vec<_>>();
    let nodes = Nodes::new()
        .add("outline", move |_, (): ()| async move { ok(tasks(&["one", "two"])) })
        .add("divide", move |_, _: Task| async move { ok(tasks(&["a", "b", "c"])) })
        .add("write", move |cx: Context, task: Task| async move {
            world.pay(&cx, "draft", task.id(), 4).await?;
            if task.id() == "a" { cx.ask("good", &()).await } else { Ok(()) }
        })
        .add("gather", async |_, parts: Vec<Child>| ok(parts.iter().filter(|it| it.is_done()).count()))
        .add("bind", async |_, all: Vec<Child>| all.iter().map(|it| it.output_of::<usize>("gather")).collect::<Result<Vec<_>>>());
    let rig = Rig::new(nodes).await;
    let report = rig.start_graph(&graph).await;
    assert_eq!((report.status(), questions(&report)), (Status::Waiting, vec!["one/a:good:1", "two/a:good:1"]));
    rig.answer("one/a:good:1", &()).await.unwrap();
    rig.answer("two/a:good:1", &()).await.unwrap();
    let report = rig.resume().await;
    assert_eq!(report.output::<Vec<Option<usize>>>().unwrap(), [Some(2), Some(2)]);
    let first = &report.children()[0];
    assert_eq!((report.spend().usd(), first.spend().usd()), (Usd::cents(16), Usd::cents(8)));
    assert_eq!(first.children()[2].state().to_string(), "escalated: the child's own budget ran out at write");
}

case! { a_call_made_with_the_outer_context_still_counts_against_the_scope
    async fn agent(cx: Context, world: &World) -> Result<bool> {
        let paid = cx.scope("capped", Usd::cents(1), async |_| world.pay(&cx, "dear", "dear", 3).await);
        Ok(paid.await.is_err_and(|error| error.kind() == ErrorKind::OverBudget))
    }
    assert!(rig(agent).await.1.start(100).await.output::<bool>().unwrap());
}
