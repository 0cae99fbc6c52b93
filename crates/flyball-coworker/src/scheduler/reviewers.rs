use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flyball_contracts::model::{Finish, Model};
use serde_json::json;

use super::Attempt;
use crate::decision::{MAX_MESSAGE_CHARS, MAX_TITLE_CHARS};
use crate::text::cut;
use crate::{Code, Decision, Method, Next, Progress, Result, Review, Source, Stage};

/// Decides on one message, or none. Whatever it returns is [checked](Decision::check).
#[async_trait]
pub trait Reviewer: Send + Sync {
    /// Text that changes when its behaviour does. A change ends a lasting failure, and discards progress.
    fn settings(&self) -> String;

    /// Makes one review.
    async fn review(&self, attempt: &mut Attempt<'_>) -> Result<Decision>;
}

/// A reviewer with no model. It puts into one message all that the user has not been told of, has a
/// score of 0.5 or more, and is not a candidate.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Rules;

impl Rules {
    const MIN_SCORE: f64 = 0.5;
    const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

    /// The rules.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Reviewer for Rules {
    fn settings(&self) -> String {
        "rules".to_owned()
    }

    async fn review(&self, attempt: &mut Attempt<'_>) -> Result<Decision> {
        let mut news = Vec::new();
        for entry in attempt.context().entries() {
            let matters =
                entry.score() >= Self::MIN_SCORE && entry.source().kind() != Source::CANDIDATE;
            if matters && !entry.content().trim().is_empty() && !attempt.has_told(entry.source())? {
                news.push(entry);
            }
        }
        let (title, message) = match news[..] {
            [] => {
                return Ok(Decision::none().with_reason(
                    "all has been told already, or has a score under 0.5, or is a candidate",
                ));
            }
            [only] => (
                shortened(
                    only.content().trim().lines().next().unwrap_or_default(),
                    MAX_TITLE_CHARS,
                ),
                only.content().to_owned(),
            ),
            _ => {
                let room = MAX_MESSAGE_CHARS / news.len() - "- \n".len();
                let items: Vec<_> = news
                    .iter()
                    .map(|entry| format!("- {}", shortened(entry.content().trim(), room)))
                    .collect();
                (format!("{} things need a look", news.len()), items.join("\n"))
            }
        };
        let sources = news.iter().map(|entry| entry.source().clone()).collect();
        Ok(Decision::message(title, message, sources, attempt.now() + Self::LIFETIME)
            .with_reason("this is new or has changed, and you have not been told of it"))
    }
}

/// Text that is too long ends after a word, with a mark that more is left out.
fn shortened(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    let start = cut(text, max_chars.saturating_sub(1));
    format!("{}…", start.rsplit_once(' ').map_or(&*start, |(words, _)| words))
}

/// A reviewer that asks a model, and saves each reply before it pays for the next.
pub struct ModelReviewer {
    model: Arc<dyn Model>,
    method: Method,
}

impl ModelReviewer {
    /// Asks this model in this way.
    pub fn new(model: Arc<dyn Model>, method: Method) -> Self {
        Self { model, method }
    }
}

#[async_trait]
impl Reviewer for ModelReviewer {
    fn settings(&self) -> String {
        let profile = self.model.profile();
        json!([self.method, profile.provider(), profile.name(), profile.max_output_tokens()])
            .to_string()
    }

    async fn review(&self, attempt: &mut Attempt<'_>) -> Result<Decision> {
        let (context, history) = (attempt.context().clone(), attempt.history().clone());
        let mut review =
            Review::new(attempt.id(), self.method, &self.settings(), context, history)?;
        if let Some(saved) = attempt.saved() {
            review = review.resume(Progress::from_json(saved)?, attempt.now())?;
        }
        loop {
            let (stage, request) = match review.next(attempt.now())? {
                Next::Ask(stage, request) => (stage, request),
                Next::Done(decision) => return Ok(decision),
            };
            // The sources were read just before the first stage.
            if !matches!(stage, Stage::Direct | Stage::Sources) {
                attempt.check_current().await?;
            }
            let cap = self.model.profile().cap_for(request.max_output_tokens());
            let reply = attempt.call(&*self.model, &request.with_max_output_tokens(cap)).await?;
            if reply.finish() != Finish::Complete {
                return Code::OutputIncomplete
                    .because("the model's reply was cut off, or it declined");
            }
            review.accept(stage, reply.text(), attempt.now())?;
            attempt.save(review.progress().to_json())?;
        }
    }
}

impl fmt::Debug for ModelReviewer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ModelReviewer").field(&self.settings()).finish()
    }
}
