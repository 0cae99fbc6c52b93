//! Making a review, and keeping what it decides.

use std::collections::HashSet;

use flyball_contracts::Fingerprint;

use super::due::Due;
use super::state::{Reserved, State};
use super::status::Pause;
use super::{Attempt, Coworker};
use crate::{Code, Decision, Draft, Entry, Error, Message, MessageStatus, Result};

impl Coworker {
    /// Makes the review. Afterwards there is a live message, unless this returns why not.
    pub(super) async fn review(
        &self,
        Due { entries, context, basis, resumed }: Due,
    ) -> Result<(), Pause> {
        let (revision, before) = self.inbox.read()?;
        if let Some(dropped) = before.attempt.filter(|_| resumed.is_none()) {
            let code = if dropped.basis.settings == basis.settings {
                Code::Superseded
            } else {
                Code::SettingsChanged
            };
            self.note(&Error::new(
                code,
                "an unfinished review was dropped, as what it rested on has changed",
            ))?;
        }
        let now = self.clock.now();
        let reserved = match resumed {
            Some(reserved) => {
                // No round has ended since it began.
                if self
                    .inbox
                    .silences(1)?
                    .first()
                    .is_none_or(|last| Some(last.at) < before.last_began)
                {
                    self.note(&Error::new(
                        Code::Stopped,
                        "a review was stopped, and goes on where it was",
                    ))?;
                }
                reserved
            }
            None => self.inbox.update(|state, _| {
                let id = format!("{}-{revision}", now.as_millis());
                state.last_began = Some(now);
                Ok(state
                    .attempt
                    .insert(Reserved { id, basis: basis.clone(), progress: None })
                    .clone())
            })?,
        };
        let mut attempt = Attempt {
            coworker: self,
            reserved,
            context,
            history: self.inbox.history()?,
            retry_at: None,
        };
        let decision = self.reviewer.review(&mut attempt).await;
        match decision.and_then(|it| it.check(&attempt.context, self.clock.now()).map(|()| it)) {
            Ok(decision) => self.commit(&attempt, &entries, &decision),
            Err(error) if error.code() == Code::Storage => Err(error.into()),
            Err(error) if error.code().is_interruption() => Err(self.interrupt(error, basis)?),
            Err(error) => Err(self.fail(error, basis, attempt.retry_at)?),
        }
    }

    fn commit(
        &self,
        attempt: &Attempt<'_>,
        entries: &[Entry],
        decision: &Decision,
    ) -> Result<(), Pause> {
        let current: HashSet<_> = entries.iter().map(Entry::source).collect();
        let is_news = self.inbox.update(|state, messages| {
            attempt.check_stands(state)?;
            let sources = decision.draft.iter().flat_map(|draft| &draft.sources);
            let is_news = sources
                .map(|source| self.inbox.has_told(source))
                .collect::<Result<Vec<_>>>()?
                .contains(&false);
            if let Some(draft) = decision.draft.clone().filter(|_| is_news) {
                self.post(state, messages, attempt.id(), draft, decision.reason.clone())?;
            }
            state.reviewed.retain(|source| current.contains(source));
            state.reviewed.extend(attempt.context.sources().cloned());
            state.last_review =
                Some((attempt.id().to_owned(), attempt.reserved.basis.knowledge.clone()));
            (state.attempt, state.failure, state.starved) = (None, None, None);
            state.next_review_at = decision.reconsider_at;
            Ok(is_news)
        })?;
        let (code, reason) = match &decision.draft {
            _ if is_news => return Ok(()),
            Some(_) => (Code::Repeat, "the message cited only what you have been told of already"),
            None => (
                Code::NothingToSay,
                decision.reason().unwrap_or("the reviewer found nothing worth an interruption"),
            ),
        };
        Err(Pause::new(code, reason, decision.reconsider_at))
    }

    pub(super) fn post(
        &self,
        state: &mut State,
        messages: &mut Vec<Message>,
        review: &str,
        draft: Draft,
        reason: Option<String>,
    ) -> Result<()> {
        if self.inbox.pending()?.is_some() {
            return Code::PendingProposalExists
                .because("an earlier message is yet to be delivered");
        }
        let id = Fingerprint::of(review).to_string()[..12].to_owned();
        (state.delivery, state.is_handing_over) = (None, false);
        messages.push(Message {
            id,
            status: MessageStatus::Pending,
            draft,
            reason,
            created_at: self.clock.now(),
        });
        Ok(())
    }
}
