//! What the model is told of its budget. Each turn is bounded at ten cents.

use flyball_agent::Agent;
use flyball_contracts::Usd;
use flyball_contracts::model::{Reply, Request};
use flyball_engine::Status;
use serde_json::json;

use crate::scripted::{Scripted, calls, double, last, text_of, turn};

fn dear_turn(request: &Request) -> Reply {
    calls([("double", json!({"n": turn(request)}))]).with_cost(Usd::cents(10))
}

fn count(request: &Request, words: &str) -> usize {
    request.messages().iter().filter(|it| text_of(it).contains(words)).count()
}

#[tokio::test]
async fn a_model_is_told_in_time_to_finish() {
    let model = Scripted::new(|request| match last(request).contains("nearly used up") {
        true => Reply::new("This is what I have.").with_cost(Usd::cents(10)),
        false => dear_turn(request),
    });
    let (engine, agent) = (flyball_testkit::engine(), Agent::new(&model).tool(double()));
    let run = engine.run("r").budget(Usd::cents(55));
    let report = run.function(async |cx| agent.run(&cx, "Go").await).await.unwrap();
    assert_eq!((report.status(), report.spend().usd()), (Status::Completed, Usd::cents(50)));
}

#[tokio::test]
async fn after_the_budget_is_raised_the_model_does_not_think_that_it_is_low() {
    for (cents, warnings) in [(5, 0), (35, 1)] {
        let model =
            Scripted::new(|it| if turn(it) < 5 { dear_turn(it) } else { Reply::new("Done") });
        let (engine, agent) = (flyball_testkit::engine(), Agent::new(&model).tool(double()));
        let drive = async |usd| {
            let run = engine.run("r").budget(usd).function(async |cx| agent.run(&cx, "Go").await);
            run.await.unwrap().status()
        };
        assert_eq!(drive(Usd::cents(cents)).await, Status::OutOfBudget);
        assert_eq!(drive(Usd::dollars(5)).await, Status::Completed);
        let requests = model.requests();
        let told = ["nearly used up", "has been raised"].map(|words| count(&requests[5], words));
        assert_eq!((requests.len(), told), (6, [warnings; 2]));
    }
}

#[tokio::test]
async fn a_sub_agent_that_runs_out_costs_its_own_budget_and_its_parent_goes_on() {
    let (model, helper) =
        (Scripted::of([calls([("dig", json!({"task": "Dig"}))])]), Scripted::new(dear_turn));
    let dig = Agent::new(&helper).tool(double()).into_tool("dig", "", Usd::cents(30));
    let (engine, agent) = (flyball_testkit::engine(), Agent::new(&model).tool(dig));
    let run = engine.run("r").budget(Usd::dollars(9));
    let report = run.function(async |cx| agent.run(&cx, "Go").await).await.unwrap();
    let said: String = report.output().unwrap();
    assert!(said.starts_with("Error: ") && said.contains("scope `dig 1.1`"), "{said}");
    assert_eq!(report.spend().usd(), Usd::cents(32));
}
