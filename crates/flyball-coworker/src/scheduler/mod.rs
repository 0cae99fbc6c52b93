//! The scheduler. Each round hands over the live message if there is one, or else reviews if that is due.
//!
//! This folder must not know where entries come from or how a message reaches the user.

mod allowance;
mod attempt;
mod delivering;
mod due;
mod failing;
mod inbox;
mod reviewers;
mod reviewing;
mod state;
mod status;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

pub use attempt::Attempt;
use flyball_contracts::{Clock, Timestamp};
use flyball_support::lock::FileLock;
pub use inbox::{Inbox, Note, Silence};
pub use reviewers::{ModelReviewer, Reviewer, Rules};
use state::Basis;
pub use state::Counts;
use status::Pause;
pub use status::{Phase, Status};

use crate::{Code, Delivery, Entry, Error, Message, Result, Settings, Sources};

/// How often a watcher looks for changes.
const POLL: Duration = Duration::from_secs(60);

/// Sources, a reviewer and an inbox, under a schedule and daily caps.
///
/// Any number of them may share an inbox, in one process or several: one acts at a time, and the caps
/// hold for all together. Dropping one of its futures is safe, and like a crash.
pub struct Coworker {
    inbox: Inbox,
    clock: Box<dyn Clock>,
    settings: Settings,
    sources: Vec<Box<dyn Sources>>,
    reviewer: Box<dyn Reviewer>,
    delivery: Option<Box<dyn Delivery>>,
    is_user_busy: Option<Box<dyn Fn() -> bool + Send + Sync>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    Schedule,
    User,
}

impl Coworker {
    /// A co-worker with no sources yet, that reviews by [`Rules`] and delivers only to its inbox.
    pub fn new(inbox: Inbox, clock: impl Clock + 'static, settings: Settings) -> Self {
        let (clock, reviewer) = (Box::new(clock), Box::new(Rules::new()));
        Self {
            inbox,
            clock,
            settings,
            sources: Vec::new(),
            reviewer,
            delivery: None,
            is_user_busy: None,
        }
    }

    /// Adds sources. Of two entries with one kind and id, the later counts.
    pub fn with_sources(mut self, sources: impl Sources + 'static) -> Self {
        self.sources.push(Box::new(sources));
        self
    }

    /// Replaces the reviewer.
    pub fn with_reviewer(self, reviewer: impl Reviewer + 'static) -> Self {
        Self { reviewer: Box::new(reviewer), ..self }
    }

    /// Has each message handed over too. It counts as delivered only once that succeeds.
    pub fn with_delivery(self, delivery: impl Delivery + 'static) -> Self {
        Self { delivery: Some(Box::new(delivery)), ..self }
    }

    /// No review starts while this says that the user is busy.
    pub fn unless_busy(self, is_user_busy: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_user_busy: Some(Box::new(is_user_busy)), ..self }
    }

    /// Its inbox.
    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    /// Does whatever is due now, if it is [enabled](Settings::with_enabled). Call it as often as you
    /// like. It fails only if the inbox does; any other failure is in the status.
    pub async fn tick(&self) -> Result<Status> {
        match self.settings.is_enabled {
            true => self.round(Trigger::Schedule).await,
            false => self.status_of(Pause::new(Code::Disabled, "the co-worker is off", None), None),
        }
    }

    /// A round that the user has asked for. It does not wait for the interval or after a failure, and
    /// keeps every other rule.
    pub async fn review_now(&self) -> Result<Status> {
        self.round(Trigger::User).await
    }

    /// Makes a round whenever one can be due, and at least once a minute, until it is dropped or the
    /// inbox fails. After a long sleep that is one round, and no backlog.
    pub async fn watch(&self, mut on_round: impl FnMut(&Status) + Send) -> Result<Infallible> {
        loop {
            let status = self.round(Trigger::Schedule).await?;
            on_round(&status);
            let now = self.clock.now();
            self.clock
                .sleep_until(
                    status.next_wake.filter(|at| *at > now).unwrap_or(now + POLL).min(now + POLL),
                )
                .await;
        }
    }

    /// Says what a scheduled round would wait for. It may read the sources, but makes no call and
    /// changes no message.
    pub async fn status(&self) -> Result<Status> {
        let mut message = None;
        let looked = async {
            let _turn = self.turn()?;
            message = self.inbox.pending()?;
            match &message {
                Some(pending) if self.ending_of(pending).await?.is_some() => Ok(()),
                Some(_) => self.check_may_deliver(Trigger::Schedule),
                None => self.due(Trigger::Schedule).await.map(drop),
            }
        };
        let pause = looked.await.err();
        self.status_of(
            pause.unwrap_or_else(|| {
                Pause::new(Code::Due, "a review or a delivery is due", self.clock.now())
            }),
            message,
        )
    }

    async fn round(&self, trigger: Trigger) -> Result<Status> {
        let mut message = None;
        let pause = match self.turn() {
            Ok(_turn) => {
                let Err(pause) = self.act(trigger, &mut message).await;
                self.note(&pause.why)?;
                pause
            }
            Err(pause) => pause,
        };
        self.status_of(pause, message)
    }

    async fn act(
        &self,
        trigger: Trigger,
        shown: &mut Option<Message>,
    ) -> Result<Infallible, Pause> {
        if !self.deliver(trigger, shown).await? {
            let reviewed = match self.due(trigger).await {
                Ok(due) => self.review(due).await,
                // A new failure has no time to wait for yet.
                Err(Pause { why, until: None }) if why.code() == Code::SourceFailed => Err(self
                    .fail(
                        why,
                        Basis { knowledge: String::new(), settings: self.reviewer.settings() },
                        None,
                    )?),
                Err(pause) => return Err(pause),
            };
            *shown = self.inbox.pending()?;
            // Delivery is tried after a failed review too, as there may be a message about that
            // failure.
            let delivered = self.deliver(trigger, shown).await;
            reviewed?;
            if !delivered? {
                *shown = None;
                return Err(Pause::new(
                    Code::Withdrawn,
                    "a source changed before the message was delivered",
                    None,
                ));
            }
        }
        let id = shown.as_ref().map_or("", |message| &message.id);
        Err(Pause::new(Code::Delivered, format!("message {id} was delivered"), None))
    }

    fn turn(&self) -> Result<FileLock, Pause> {
        self.inbox.take_turn()?.ok_or_else(|| {
            Pause::new(Code::ReviewAttemptConflict, "another process is at work", None)
        })
    }

    async fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = BTreeMap::new();
        for sources in &self.sources {
            let failed = |error| {
                Error::new(Code::SourceFailed, format!("the sources cannot be read: {error}"))
            };
            for entry in sources.entries().await.map_err(failed)? {
                entries.insert(
                    (entry.source().kind().to_owned(), entry.source().id().to_owned()),
                    entry,
                );
            }
        }
        Ok(entries.into_values().collect())
    }

    fn check_window(&self, now: Timestamp) -> Result<()> {
        match &self.settings.window {
            Some(window) if !window.contains(now) => {
                Code::OutsideWindow.because("it is outside the active hours")
            }
            _ => Ok(()),
        }
    }

    fn check_may_speak(&self) -> Result<(), Pause> {
        let now = self.clock.now();
        self.check_window(now)?;
        let mut state = self.inbox.read()?.1;
        if state.is_from_a_wrong_clock(now) {
            self.inbox.update(|state, _| Ok(*state.today(&self.settings, now)))?;
        }
        let today = *state.today(&self.settings, now);
        match today.messages < self.settings.messages_a_day {
            true => Ok(()),
            false => Err(Pause::new(
                Code::DailyBudgetUsed,
                format!("the day's {} messages are used up", today.messages),
                today.until,
            )),
        }
    }

    fn note(&self, why: &Error) -> Result<()> {
        tracing::debug!(code = %why.code(), "co-worker");
        self.inbox.note_silence(&Silence {
            at: self.clock.now(),
            code: why.code(),
            reason: why.to_string(),
        })
    }

    fn status_of(&self, pause: Pause, message: Option<Message>) -> Result<Status> {
        let (phase, code, now) = (pause.phase(), pause.why.code(), self.clock.now());
        if code == Code::Storage {
            return Err(pause.why);
        }
        let until = pause.until.or((code == Code::OutsideWindow).then_some(now));
        let next_wake = until
            .map(|at| self.settings.window.as_ref().map_or(at, |window| window.next_opening(at)));
        let today = *self.inbox.read()?.1.today(&self.settings, now);
        Ok(Status { phase, code, reason: pause.why.to_string(), message, next_wake, today })
    }
}

impl fmt::Debug for Coworker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coworker").field("settings", &self.settings).finish_non_exhaustive()
    }
}
