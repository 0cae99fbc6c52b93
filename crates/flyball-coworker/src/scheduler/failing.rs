//! What follows from a review that is interrupted, or fails.

use super::Coworker;
use super::state::{Backoff, Basis, Failure, Starved};
use super::status::Pause;
use crate::text::cut;
use crate::{Code, Draft, Error, Result};
use flyball_contracts::Timestamp;
use std::time::Duration;

/// How often a failure that may pass comes in a row before the user is told.
const FAILURES_BEFORE_TELLING: u32 = 3;

/// Progress lasts 24 hours, so a review that needs this many days' allowances will never end.
const MAX_STARVED_DAYS: u32 = 3;

const NOTICE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

impl Coworker {
    /// Ends a review early. Its paid replies are kept, unless they are of no more use.
    pub(super) fn interrupt(&self, why: Error, basis: Basis) -> Result<Pause> {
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
