//! When a review is due, and what is kept of it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use flyball_contracts::{Fingerprint, Timestamp};

use super::state::{Backoff, Basis, Failure, Reserved, Starved, State};
use super::status::Pause;
use super::{Attempt, Coworker, Trigger};
use crate::text::cut;
use crate::{Code, Context, Decision, Draft, Entry, Error, Message, MessageStatus, Result};

/// How often a failure that may pass comes in a row before the user is told.
const FAILURES_BEFORE_TELLING: u32 = 3;
/// Progress lasts 24 hours, so a review that needs this many days' allowances will never end.
const MAX_STARVED_DAYS: u32 = 3;
const NOTICE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// A review that may begin.
pub(super) struct Due {
    entries: Vec<Entry>,
    context: Context,
    basis: Basis,
    resumed: Option<Reserved>,
}

impl Coworker {
    /// The checks that need no source come first, so that a co-worker with nothing to do reads none.
    pub(super) async fn due(&self, trigger: Trigger) -> Result<Due, Pause> {
        self.check_may_speak()?;
        if self.is_user_busy.as_ref().is_some_and(|is_busy| is_busy()) {
            return Err(Pause::new(Code::UserBusy, "the user is busy", None));
        }
        let (mut state, now, settings) =
            (self.inbox.read()?.1, self.clock.now(), self.reviewer.settings());
        let is_scheduled = trigger == Trigger::Schedule;
        let caps = self.settings.caps();
        let holds =
            |it: &Failure| is_scheduled && (&it.basis.settings, it.caps) == (&settings, caps);
        let (lasting, passing): (Vec<_>, Vec<_>) = [&state.unreadable, &state.failure]
            .into_iter()
            .filter_map(|failure| failure.clone().filter(holds))
            .partition(|it| !it.backoff.error.code().may_pass());
        if let Some(Backoff { error, until, .. }) =
            passing.into_iter().map(|it| it.backoff).find(|it| now < it.until)
        {
            return Err(Pause { why: error, until: Some(until) });
        }
        let (lasting, today) = (lasting.into_iter().next(), *state.today(&self.settings, now));
        if let Some(starved) =
            state.starved.take().filter(|it| (it.until, it.caps) == (today.until, caps))
        {
            return Err(Pause { why: starved.why, until: Some(starved.until) });
        }
        // A review that began in the future was made by a clock that has since been corrected.
        let last_began = state.last_began.filter(|at| *at <= now + self.settings.interval);
        let earliest =
            last_began.map(|at| at + self.settings.interval).filter(|at| is_scheduled && now < *at);
        let too_soon = earliest.map(|at| match &lasting {
            Some(failure) => failure.backoff.error.clone().into(),
            None => {
                Pause::new(Code::TooSoon, "the interval since the last review has not passed", at)
            }
        });
        let too_soon = match too_soon {
            Some(pause) if state.attempt.is_none() => return Err(pause),
            other => other,
        };

        let entries = self.in_order(&state).await?;
        if state.unreadable.is_some() {
            self.inbox.update(|state, _| Ok(state.unreadable.take()))?;
        }
        let context = Context::fitting(&entries, now);
        let basis = Basis { knowledge: context.knowledge_revision().to_owned(), settings };
        let resumed = state.attempt.take().filter(|attempt| attempt.basis == basis);
        if resumed.is_none() {
            too_soon.map_or(Ok(()), Err)?;
            if entries.is_empty() {
                return Err(Pause::new(Code::NoKnowledge, "the sources have nothing", None));
            }
            if let Some(failure) = lasting.filter(|it| it.basis == basis) {
                return Err(failure.backoff.error.into());
            }
            let is_known = state
                .last_review
                .as_ref()
                .is_some_and(|(_, knowledge)| *knowledge == basis.knowledge)
                && entries.iter().all(|entry| state.reviewed.contains(entry.source()));
            if is_known && state.next_review_at.is_none_or(|at| now < at) {
                let reason = "nothing has changed since the last review, and nothing is due";
                return Err(Pause::new(Code::NothingChanged, reason, state.next_review_at));
            }
            if today.calls >= self.settings.calls_a_day {
                return Err(Pause::new(
                    Code::DailyBudgetUsed,
                    format!("the day's {} calls are used up", today.calls),
                    today.until,
                ));
            }
        }
        Ok(Due { entries, context, basis, resumed })
    }

    /// What no review has seen goes first, so that nothing is left out for ever.
    async fn in_order(&self, state: &State) -> Result<Vec<Entry>> {
        let mut ranked = Vec::new();
        for entry in self.entries().await? {
            let is_old =
                (state.reviewed.contains(entry.source()), self.inbox.has_told(entry.source())?);
            ranked.push(((is_old, Reverse(entry.score().to_bits())), entry));
        }
        ranked.sort_by(|(a, first), (b, second)| (a, first.source()).cmp(&(b, second.source())));
        Ok(ranked.into_iter().map(|(_, entry)| entry).collect())
    }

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

    fn post(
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

    /// What has been paid for is kept, unless it is of no more use.
    fn interrupt(&self, why: Error, basis: Basis) -> Result<Pause> {
        let is_void = matches!(why.code(), Code::Superseded | Code::ProgressExpired);
        let starved = self.inbox.update(|state, _| {
            state.attempt.take_if(|attempt| is_void || attempt.progress.is_none());
            if why.code() != Code::DailyBudgetUsed {
                return Ok(None);
            }
            let (until, caps) =
                (state.today(&self.settings, self.clock.now()).until, self.settings.caps());
            let days = state
                .starved
                .as_ref()
                .filter(|it| it.caps == caps)
                .map_or(1, |it| it.days.saturating_add(1));
            Ok(Some(state.starved.insert(Starved { why: why.clone(), caps, until, days }).clone()))
        })?;
        if starved.as_ref().is_some_and(|it| it.days >= MAX_STARVED_DAYS) {
            let message = "no review has fitted in a day's calls and dollars; raise them, or use the direct method";
            return self.fail(Error::new(Code::SettingInvalid, message), basis, None);
        }
        Ok(Pause { why, until: starved.map(|it| it.until) })
    }

    /// Backs off or blocks, and tells the user once for each series of failures.
    pub(super) fn fail(
        &self,
        error: Error,
        basis: Basis,
        retry_at: Option<Timestamp>,
    ) -> Result<Pause> {
        let (now, may_pass) = (self.clock.now(), error.code().may_pass());
        let until = self.inbox.update(|state, messages| {
            let is_of_sources = error.code() == Code::SourceFailed;
            let earlier =
                if is_of_sources { state.unreadable.take() } else { state.failure.take() };
            let mut backoff =
                Backoff::after(earlier.as_ref().map(|it| &it.backoff), error.clone(), now);
            backoff.until = backoff.until.max(retry_at.unwrap_or(now));
            let failure = Failure {
                since: earlier.map_or(now, |it| it.since),
                basis: basis.clone(),
                caps: self.settings.caps(),
                backoff,
            };
            let (source, until) = (failure.source()?, failure.backoff.until);
            let review = format!("failure {}", source.version());
            let is_worth_telling = !may_pass || failure.backoff.failures >= FAILURES_BEFORE_TELLING;
            if is_worth_telling && !self.inbox.has_told(&source)? && self.inbox.pending()?.is_none()
            {
                let then = if may_pass {
                    "It keeps trying, less and less often."
                } else {
                    "It tries again when its sources or settings change, or when you ask."
                };
                let message =
                    format!("{} ({}). {then}", cut(&error.to_string(), 1000), error.code());
                let title = "The co-worker cannot review".to_owned();
                let draft = Draft {
                    title,
                    message,
                    sources: vec![source],
                    expires_at: now + NOTICE_LIFETIME,
                };
                self.post(
                    state,
                    messages,
                    &review,
                    draft,
                    Some("until this is mended, it can tell you nothing".to_owned()),
                )?;
            }
            state.attempt.take_if(|_| !may_pass);
            *(if is_of_sources { &mut state.unreadable } else { &mut state.failure }) =
                Some(failure);
            Ok(until)
        })?;
        Ok(Pause { why: error, until: may_pass.then_some(until) })
    }
}
