//! The standard loop with nodes of one's own. It writes slogans, with a scripted model.

use flyball_engine::contracts::model::{Model, Reply, Request};
use flyball_engine::contracts::{
    Brief, Finding, Outcome, OutcomeStatus, Ruling, Section, Severity, Task, Usd, Verdict,
};
use flyball_engine::store::MemoryStore;
use flyball_engine::vote::{Ballot, Vote};
use flyball_engine::{
    Child, Context, Engine, Graph, LoopConfig, Node, Nodes, Result, async_trait, ok,
};
use flyball_testkit::{ScriptedModel, Transcript};

async fn vote(model: &impl Model, cx: Context, plan: Brief) -> Result<Verdict> {
    let config: LoopConfig = cx.config()?;
    let ballots = config.vote().panel().roles().iter().map(async |&role| {
        let request =
            Request::new(format!("As {role}, vote on: {}", plan.sections()[0].content()), 10);
        match cx.complete(role, model, &request).await {
            Ok(reply) if reply.text() == "yes" => Ballot::new(role, Vote::Approve, ""),
            Ok(reply) => Ballot::new(role, Vote::Reject, reply.text()),
            Err(error) => Ballot::failed(role, error.to_string()),
        }
    });
    config
        .vote()
        .count(&futures_util::future::join_all(ballots).await)
        .verdict(cx.task_id(), cx.step())
}

async fn implement(model: &impl Model, cx: Context, task: Task) -> Result<Outcome> {
    let notes: String = cx.findings().iter().map(|finding| format!("\n{finding}")).collect();
    let reply =
        cx.complete("write", model, &Request::new(format!("{}{notes}", task.goal()), 50)).await?;
    Ok(cx.outcome(OutcomeStatus::Success).with_payload(&reply.text())?)
}

/// A node with settings of its own can be a type.
struct AtMost(usize);

#[async_trait]
impl Node for AtMost {
    type Input = Outcome;
    type Output = Verdict;
    type Error = flyball_engine::Error;

    async fn run(&self, cx: Context, outcome: Outcome) -> Result<Verdict> {
        Ok(match outcome.payload::<String>()?.split(' ').count() <= self.0 {
            true => cx.verdict(Ruling::Pass),
            false => {
                cx.verdict(Ruling::Fail).with_findings([Finding::new(Severity::Error, "too long")?])
            }
        })
    }
}

async fn integrate(cx: Context, children: Vec<Child>) -> Result<Outcome> {
    let status = if children.iter().all(Child::is_done) {
        OutcomeStatus::Success
    } else {
        OutcomeStatus::Partial
    };
    Ok(cx.outcome(status))
}

async fn run() -> Result<Transcript> {
    let says = |text| [Ok(Reply::new(text).with_cost(Usd::cents(1)))];
    let model = ScriptedModel::new(Usd::cents(5))
        .on("vote on", says("yes"))
        .on("too long", says("Tea, now"))
        .on("tea", says("The finest tea that money can buy"))
        .on("jam", says("Jam today"));

    let graph = Graph::standard_loop(&LoopConfig::default())?
        .skip("frame")?
        .skip("review")?
        .skip("parsimony")?
        .skip("retrospect")?;
    let nodes = Nodes::new()
        .add("research", async |_, task: Task| {
            ok(Brief::new(task.id())?.with_section(Section::new("goal", task.goal())?))
        })
        .add("plan", async |_, research: Brief| ok(research))
        .add("vote", |cx, plan| vote(&model, cx, plan))
        .add("decompose", async |cx: Context, _: Verdict| {
            let root: Task = cx.run_input()?;
            ok([root.child("tea", "A slogan for tea")?, root.child("jam", "A slogan for jam")?])
        })
        .add("implement", |cx, task| implement(&model, cx, task))
        .add_node("quality", AtMost(3))
        .add("integrate", integrate);

    let engine = Engine::new(MemoryStore::new());
    let task = Task::new("shop", "Slogans for the shop")?.with_budget(Usd::cents(50));
    engine.run("slogans").graph(&graph.build()?, &task, &nodes).await?;
    Transcript::of(&engine, "slogans").await
}

#[tokio::main]
#[expect(clippy::print_stdout, reason = "an example")]
async fn main() -> Result<()> {
    println!("{}", run().await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn slogans() {
    insta::assert_snapshot!(run().await.unwrap());
}
