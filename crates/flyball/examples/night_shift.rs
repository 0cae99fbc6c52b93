//! All five core crates in one runtime. A model reasons its way to an improvement under a budget, the
//! proposal is stored for review, and the co-worker tells of it. A second start pays for nothing, and
//! tells nothing twice.
//!
//! `OPENAI_API_KEY=… cargo run --example night_shift openai/gpt-6.2-sol FOLDER`

#![expect(clippy::print_stdout, reason = "an example")]

use std::path::Path;
use std::sync::Arc;

use flyball::contracts::model::{Message, Model, Reply, Request};
use flyball::contracts::{Clock, Playbook, Proposal, ProposalStatus, Spend, Usd, async_trait};
use flyball::coworker::{self, Coworker, Entry, Inbox, Settings, Source, Sources, WallClock};
use flyball::engine::store::SqliteStore;
use flyball::engine::{BoxError, Context, Engine};
use flyball::models::{Endpoint, HttpModel};
use flyball::proposals::{Change, Note, ProposalStore, Query};
use flyball::reasoning::Cycle;
use serde_json::json;

const RECORDS: &str =
    "Of last week's 40 tasks, 14 were sent back because the code was not formatted.";

/// `reasoning` says what to ask next, and the engine pays for each answer once.
async fn think(cx: Context, model: &HttpModel) -> Result<Proposal, BoxError> {
    let form = json!({"type": "object", "required": ["summary"], "properties": {"summary": {"type": "string"}}});
    let (mut steps, mut request) =
        (Cycle::start(), Request::new(RECORDS, model.profile().cap_for(2000)).with_schema(form));
    while let Some(tool) = steps.tool() {
        request = request.with_message(Message::User(tool.spec().description().into()));
        let reply = cx.complete(tool.spec().name(), model, &request).await?;
        tool.run(&mut steps, reply.parse()?, cx.now())?;
        request = request.with_message(Message::Assistant(Reply::new(reply.text())));
    }
    Ok(Cycle::proposal(&steps, cx.now()).ok_or("a step is missing")?)
}

struct AwaitingReview(Arc<ProposalStore>);

#[async_trait]
impl Sources for AwaitingReview {
    async fn entries(&self) -> Result<Vec<Entry>, BoxError> {
        let page = self.0.page(&Query::new().with_status(ProposalStatus::PendingReview))?;
        let mut entries = Vec::new();
        for stored in page.entries {
            let id = stored?.id.to_string();
            entries.push(Entry::new(
                Source::new("proposal", &id, "new")?,
                format!("Proposal {id} awaits review."),
            ));
        }
        Ok(entries)
    }
}

async fn night_shift(
    model: &HttpModel,
    folder: &Path,
) -> Result<(Spend, coworker::Status), BoxError> {
    let engine = Engine::new(SqliteStore::open(folder.join("runs.db"))?);
    let report =
        engine.run("week-1").budget(Usd::cents(50)).function(|cx| think(cx, model)).await?;

    let proposal: Proposal = report.output()?;
    let advice = proposal.hypotheses["summary"].as_str().unwrap_or_default();
    let change =
        Change::new(Playbook::default().with_guidance("implement", advice)?, &Playbook::default());
    let store = Arc::new(ProposalStore::open(folder.join("proposals.db"))?);
    store.record_if_new(
        &proposal,
        &change,
        &Note::new(model.profile().name(), WallClock::new().now()),
    )?;

    let coworker =
        Coworker::new(Inbox::open(folder.join("inbox.db"))?, WallClock::new(), Settings::new());
    Ok((report.spend(), coworker.with_sources(AwaitingReview(store)).review_now().await?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, folder] = &arguments[..] else {
        return Err("give a provider/model and a folder".into());
    };
    let variable = |name: &str| std::env::var(name).ok();
    let model = HttpModel::new(Endpoint::named(model)?.redirected(variable)?, variable)?;
    std::fs::create_dir_all(folder)?;
    let (spend, status) = night_shift(&model, folder.as_ref()).await?;
    println!("Spent {spend}. {}", status.message.map_or(status.reason, |it| it.draft.title));
    Ok(())
}

#[tokio::test]
async fn against_a_scripted_server_it_pays_once_and_tells_once() -> Result<(), BoxError> {
    use flyball::models::{Api, Rates};
    use flyball_tests::server::{Say, Server};

    let server =
        Server::start(|request| request.reply(Say::text(json!({"summary": "Format it."}))));
    let rates = Rates::new(Usd::dollars(1), Usd::dollars(2));
    let model = HttpModel::new(
        Endpoint::new(Api::OpenAi, &server.url(), "scripted")?.with_rates(rates),
        |_| None,
    )?;
    let folder = tempfile::tempdir()?;
    for expected in [Some("Proposal 1 awaits review."), None] {
        let (spend, status) = night_shift(&model, folder.path()).await?;
        assert_eq!(status.message.map(|it| it.draft.title).as_deref(), expected);
        assert_eq!(
            (spend.to_string().as_str(), server.received().len()),
            ("$0.00048 and 440 tokens", 4)
        );
    }
    Ok(())
}
