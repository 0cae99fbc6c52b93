//! The one live message: it expires, is withdrawn, waits, or is handed over.

use std::collections::HashSet;

use super::state::Backoff;
use super::status::Pause;
use super::{Coworker, Trigger};
use crate::{Code, Entry, Error, Message, MessageStatus, Result};

impl Coworker {
    /// Ends the pending message if its time has passed or a source has changed, and else returns it.
    pub(super) async fn live_message(&self) -> Result<Option<Message>> {
        let Some(message) = self.inbox.pending()? else { return Ok(None) };
        let (status, code, reason) = if message.draft.expires_at <= self.clock.now() {
            (MessageStatus::Expired, Code::Expired, "was not delivered in time")
        } else if !self.is_current(&message).await? {
            (MessageStatus::Withdrawn, Code::Withdrawn, "was withdrawn, as a source has changed")
        } else {
            return Ok(Some(message));
        };
        self.inbox.update(|state, changed| {
            state.delivery = None;
            if status == MessageStatus::Withdrawn {
                // What is left of it has still not been told.
                state.reviewed.retain(|source| !message.draft.sources.contains(source));
            }
            changed.extend(self.inbox.pending()?.map(|pending| Message { status, ..pending }));
            Ok(())
        })?;
        self.note(&Error::new(code, format!("message {} {reason}", message.id))).map(|()| None)
    }

    async fn is_current(&self, message: &Message) -> Result<bool> {
        let failure = self.inbox.read()?.1.failure.map(|failure| failure.source()).transpose()?;
        if failure.is_some_and(|source| message.draft.sources == [source]) {
            return Ok(true);
        }
        let entries = self.entries().await?;
        let current: HashSet<_> = entries.iter().map(Entry::source).collect();
        Ok(message.draft.sources.iter().all(|source| current.contains(source)))
    }

    pub(super) fn check_may_deliver(&self, trigger: Trigger) -> Result<(), Pause> {
        self.check_may_speak()?;
        let waits = |it: &Backoff| trigger == Trigger::Schedule && self.clock.now() < it.until;
        self.inbox
            .read()?
            .1
            .delivery
            .filter(waits)
            .map_or(Ok(()), |it| Err(Pause { why: it.error, until: Some(it.until) }))
    }

    /// Hands over the live message, if there is one, and says whether there was. `shown` gets it as it
    /// then stands.
    pub(super) async fn deliver(
        &self,
        trigger: Trigger,
        shown: &mut Option<Message>,
    ) -> Result<bool, Pause> {
        let Some(pending) = self.inbox.pending()? else { return Ok(false) };
        // While it has to wait anyway, the sources are not read again at every round.
        if trigger == Trigger::Schedule && self.clock.now() < pending.draft.expires_at {
            self.check_may_deliver(trigger)?;
        }
        let Some(message) = self.live_message().await? else { return Ok(false) };
        *shown = Some(message.clone());
        self.check_may_deliver(trigger)?;
        let began = self.clock.now();
        if let Some(delivery) = &self.delivery
            && let Err(error) = delivery.deliver(&message).await
        {
            let error = Error::new(
                Code::DeliveryFailed,
                format!("message {} is not delivered yet: {error}", message.id),
            );
            let backoff = self.inbox.update(|state, _| {
                Ok(state
                    .delivery
                    .insert(Backoff::after(
                        state.delivery.as_ref(),
                        error.clone(),
                        self.clock.now(),
                    ))
                    .clone())
            })?;
            return Err(Pause { why: error, until: Some(backoff.until) });
        }
        self.inbox.update(|state, changed| {
            state.delivery = None;
            state.today(&self.settings, began).messages += 1;
            // One that was dismissed meanwhile stays so.
            changed.extend(
                self.inbox.pending()?.map(|it| Message { status: MessageStatus::Delivered, ..it }),
            );
            Ok(())
        })?;
        *shown = self.inbox.message(&message.id)?;
        Ok(true)
    }
}
