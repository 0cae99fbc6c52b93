//! When a review is due.

use super::state::{Backoff, Basis, Failure, Reserved, State};
use super::status::Pause;
use super::{Coworker, Trigger};
use crate::{Code, Context, Entry, Result};
use std::cmp::Reverse;

/// A review that may begin.
pub(super) struct Due {
    pub(super) entries: Vec<Entry>,
    pub(super) context: Context,
    pub(super) basis: Basis,
    pub(super) resumed: Option<Reserved>,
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
}
