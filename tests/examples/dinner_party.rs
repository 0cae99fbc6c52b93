//! A graph of one's own, with no code or git in it: dishes are cooked in parallel, each is tasted
//! until it is right, and the host has the last word on one that never is.

use flyball_engine::contracts::{Finding, Ruling, Severity, Task, Usd, Verdict};
use flyball_engine::{
    Child, Context, Decision, FanOut, Gate, Graph, Nodes, OnEscalation, Result, ok,
};
use flyball_testkit::Transcript;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Dish {
    salt: u32,
    salt_wanted: u32,
}

fn graph() -> Result<Graph> {
    let kitchen = FanOut::new("kitchen").step("cook").gate(Gate::new("taste").retry("cook", 1));
    Graph::builder()
        .step("menu")
        .fan_out(kitchen)
        .step("serve")
        .parallel(2)
        .on_escalation(OnEscalation::Ask)
        .build()
}

async fn menu(_: Context, guests: u32) -> Result<Vec<Task>> {
    let dish = |name: &str, salt: u32| {
        Task::new(name, format!("{name} for {guests}"))?.with_payload(&salt)
    };
    Ok(vec![dish("stock", 1)?, dish("soup", 2)?.with_after("stock")?, dish("fish", 9)?])
}

async fn cook(cx: Context, task: Task) -> Result<Dish> {
    // The shopping reports no cost of its own, so it is charged at its bound.
    cx.call("shop", task.goal(), Usd::dollars(4), async |_| ok(())).await?;
    Ok(Dish { salt: cx.attempt(), salt_wanted: task.payload()? })
}

async fn taste(cx: Context, dish: Dish) -> Result<Verdict> {
    Ok(match dish.salt < dish.salt_wanted {
        true => {
            cx.verdict(Ruling::Reject).with_findings([Finding::new(Severity::Warn, "needs salt")?])
        }
        false => cx.verdict(Ruling::Approve),
    })
}

fn nodes() -> Nodes<'static> {
    Nodes::new().add("menu", menu).add("cook", cook).add("taste", taste).add(
        "serve",
        async |_, dishes: Vec<Child>| {
            ok(dishes
                .iter()
                .filter(|dish| dish.is_done())
                .map(|dish| dish.id().to_owned())
                .collect::<Vec<_>>())
        },
    )
}

async fn run() -> Result<Transcript> {
    let engine = flyball_testkit::engine();
    engine.run("friday").budget(Usd::dollars(30)).graph(&graph()?, &6, &nodes()).await?;
    engine.answer("friday", "fish:taste:1", &Decision::Approve).await?;
    engine.run("friday").resume(&nodes()).await?;
    Transcript::of(&engine, "friday").await
}

#[tokio::main]
#[expect(clippy::print_stdout, reason = "an example")]
async fn main() -> Result<()> {
    println!("{}", run().await?);
    Ok(())
}

#[tokio::test]
async fn friday() {
    insta::assert_snapshot!(run().await.unwrap());
}

#[tokio::test]
async fn it_survives_a_crash_anywhere() {
    let test = flyball_testkit::CrashTest::new().answer("fish:taste:1", &Decision::Approve);
    let crashes = test
        .check(async |engine| engine.run("friday").graph(&graph()?, &6, &nodes()).await)
        .await
        .unwrap();
    assert!(crashes > 20);
}
