use anyhow::{Context as _, Result, ensure};
use flyball_contracts::Timestamp;
use flyball_coworker::{Context, Decision, Entry, History, Method, Next, Review, Source};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Input {
    method: Method,
    now: String,
    sources: Vec<Source>,
    replies: Vec<String>,
}

pub(super) fn run(input: &Value) -> Result<Value> {
    let Input { method, now, sources, replies } = Input::deserialize(input)?;
    let now = Timestamp::from_millis(now.parse::<jiff::Timestamp>()?.as_millisecond().try_into()?);
    let entries = sources.into_iter().map(|source| Entry::new(source, "Some content.")).collect();
    let started = Context::new(entries, now)
        .and_then(|it| Review::new("case", method, "scripted", it, History::default()));
    let (mut review, mut replies) = (started, replies.iter());
    let result = loop {
        match review.and_then(|review| Ok((review.next(now)?, review))) {
            Ok((Next::Ask(stage, _), asking)) => {
                // So that every case also shows that the machine can be stored at any point.
                let mut asking: Review = serde_json::from_value(json!(asking))?;
                let reply = replies.next().context("it asks for more replies than there are")?;
                review = asking.accept(stage, reply, now).map(|()| asking);
            }
            Ok((Next::Done(decision), _)) => break json!({"decision": described(&decision)?}),
            Err(error) => break json!({"refusal": error.code()}),
        }
    };
    ensure!(replies.next().is_none(), "it left a reply unused, and ended with {result}");
    Ok(result)
}

fn described(decision: &Decision) -> Result<Value> {
    let time = |at: Timestamp| {
        anyhow::Ok(format!("{:.3}", jiff::Timestamp::from_millisecond(at.as_millis().try_into()?)?))
    };
    let draft = decision.draft();
    Ok(json!({
        "kind": if draft.is_some() { "proposal" } else { "none" },
        "title": draft.map(|it| &it.title),
        "message": draft.map(|it| &it.message),
        "reason": decision.reason(),
        "sources": draft.map_or(&[][..], |it| &it.sources),
        "expiresAt": draft.map(|it| time(it.expires_at)).transpose()?,
        "reconsiderAt": decision.reconsider_at().map(time).transpose()?,
    }))
}
