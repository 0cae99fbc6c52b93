//! Conversations that outgrow their room.

use flyball_agent::{Agent, Tool};
use flyball_contracts::model::{Finish, Reply, Request};
use flyball_engine::{OnChange, Status, ok};
use serde_json::json;

use crate::scripted::{Number, Scripted, answer_of, calls, last, text_of};

pub(crate) fn read() -> Tool<'static> {
    let read = async |Number { n }| ok(format!("<page {n}> {}", "word ".repeat(100)));
    Tool::new("read", "", read).repeatable()
}

/// Reads pages 1 to `pages`, by the last page that it can see.
pub(crate) fn reader(request: &Request, pages: u32) -> Reply {
    if last(request).contains("replaced by your summary") {
        return Reply::new("I have been reading.");
    }
    let told: String = request.messages().iter().map(text_of).collect();
    let page = told.rsplit_once("<page ").and_then(|(_, it)| it.split('>').next()?.parse().ok());
    match page.unwrap_or(0) {
        page if page < pages => calls([("read", json!({"n": page + 1}))]),
        _ => Reply::new("All is read."),
    }
}

fn size(request: &Request) -> usize {
    request.messages().iter().map(|it| text_of(it).len()).sum()
}

fn is_summary(request: &Request) -> bool {
    last(request).contains("replaced by your summary")
}

#[tokio::test]
async fn each_request_starts_with_the_one_before_until_a_summary_takes_its_place() {
    let model = Scripted::new(|request| reader(request, 40));
    let agent = Agent::new(&model).instructions("Read.").tool(read()).compact_at(2000);
    assert_eq!(answer_of(&agent).await.unwrap(), "All is read.");

    let requests = model.requests();
    for [before, after] in requests.windows(2).map(|pair| [&pair[0], &pair[1]]) {
        assert_eq!((before.system(), before.tools()), (after.system(), after.tools()));
        match is_summary(before) {
            true => {
                assert!(last(after).starts_with("Go\n") && last(after).contains("been reading"))
            }
            false => assert!(after.messages().starts_with(before.messages())),
        }
    }
    assert_eq!((requests.iter().filter(|it| is_summary(it)).count(), requests.len()), (3, 44));
    assert!(requests.iter().all(|it| size(it) < 7000));
}

#[tokio::test]
async fn a_server_with_less_room_than_was_thought_refuses_only_once() {
    let model = Scripted::new(|request| match size(request) > 8000 {
        true => Reply::new("").with_finish(Finish::ContextFull),
        false => reader(request, 60),
    });
    assert_eq!(answer_of(&Agent::new(&model).tool(read())).await.unwrap(), "All is read.");
    assert_eq!(model.requests().iter().filter(|it| size(it) > 8000).count(), 1);
}

#[tokio::test]
async fn a_resume_with_a_model_of_another_size_pays_for_no_turn_again() {
    let script = |request: &Request| match reader(request, 30) {
        _ if last(request).contains("Done.") => Reply::new("Filed."),
        reply if reply.text() == "All is read." => calls([("file", json!({"n": 0}))]),
        reply => reply,
    };
    let (engine, mut small, large) =
        (flyball_testkit::engine(), Scripted::new(script), Scripted::new(script));
    small.context_tokens = 4000;
    let drive = async |model: &Scripted| {
        let file = Tool::new("file", "", async |_: Number| ok(())).needs_approval();
        let agent = Agent::new(model).tools([read(), file]).on_change(OnChange::Keep);
        engine.run("r").function(async |cx| agent.run(&cx, "Go").await).await.unwrap()
    };
    assert_eq!(drive(&small).await.status(), Status::Waiting);
    engine.answer("r", "file:1", &true).await.unwrap();
    assert_eq!(drive(&large).await.output::<String>().unwrap(), "Filed.");
    assert!(small.requests().iter().any(is_summary));
    assert_eq!(large.requests().len(), 1);
}

#[tokio::test]
async fn if_the_model_gives_no_summary_it_is_still_told_what_it_has_done() {
    let model = Scripted::new(|request| match is_summary(request) {
        true => Reply::new("I will not.").with_finish(Finish::Refused),
        false => reader(request, 20),
    });
    answer_of(&Agent::new(&model).tool(read()).compact_at(2000)).await.unwrap();
    let requests = model.requests();
    let next = &requests[requests.iter().position(is_summary).unwrap() + 1];
    let opening = last(next);
    let (summary, _) = opening.split_once("## Your last turn").unwrap();
    assert!(summary.contains("You called read") && !summary.contains("I will not"), "{summary}");
}
