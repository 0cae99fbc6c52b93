//! The one live message: it expires, is withdrawn, waits, or is handed over.

use std::collections::HashSet;

use super::state::Backoff;
use super::status::Pause;
use super::{Coworker, Trigger};
use crate::{Code, Entry, Error, Message, MessageStatus, Result};

impl Coworker {
    /// What a pending message is to become, if its time has passed or a source has changed.
    pub(super) async fn ending_of(&self, message: &Message) -> Result<Option<MessageStatus>> {
        if message.draft.expires_at <= self.clock.now() {
            return Ok(Some(MessageStatus::Expired));
        }
        Ok((!self.is_current(message).await?).then_some(MessageStatus::Withdrawn))
    }

    fn end(&self, message: &Message, ending: MessageStatus) -> Result<()> {
        let status = self.inbox.update(|state, changed| {
            // If the user may have received the message, it counts as delivered and is not raised
            // again.
            let status = if std::mem::take(&mut state.is_handing_over) {
                MessageStatus::Delivered
            } else {
                ending
            };
            state.today(&self.settings, self.clock.now()).messages +=
                u32::from(status == MessageStatus::Delivered);
            // Unless the reviewer meant it to lapse, what is left of it is still to be told.
            if state.delivery.take().is_some() || ending == MessageStatus::Withdrawn {
                state.reviewed.retain(|source| !message.draft.sources.contains(source));
            }
            changed.extend(self.inbox.pending()?.map(|pending| Message { status, ..pending }));
            Ok(status)
        })?;
        let (code, reason) = match status {
            MessageStatus::Expired => (Code::Expired, "was not delivered in time"),
            MessageStatus::Withdrawn => (Code::Withdrawn, "was withdrawn, as a source has changed"),
            _ => (Code::Delivered, "counts as delivered, as its delivery was cut off"),
        };
        self.note(&Error::new(code, format!("message {} {reason}", message.id)))
    }

    async fn is_current(&self, message: &Message) -> Result<bool> {
        let state = self.inbox.read()?.1;
        for failure in state.failure.iter().chain(&state.unreadable) {
            if message.draft.sources == [failure.source()?] {
                return Ok(true);
            }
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
        let Some(message) = self.inbox.pending()? else { return Ok(false) };
        // While it has to wait anyway, the sources are not read again at every round.
        if trigger == Trigger::Schedule && self.clock.now() < message.draft.expires_at {
            self.check_may_deliver(trigger)?;
        }
        if let Some(ending) = self.ending_of(&message).await? {
            return Ok(self.end(&message, ending).map(|()| false)?);
        }
        *shown = Some(message.clone());
        self.check_may_deliver(trigger)?;
        let began = self.clock.now();
        if self.delivery.is_some() {
            self.inbox
                .update(|state, _| Ok(std::mem::replace(&mut state.is_handing_over, true)))?;
        }
        if let Some(delivery) = &self.delivery
            && let Err(error) = delivery.deliver(&message).await
        {
            let error = Error::new(
                Code::DeliveryFailed,
                format!("message {} is not delivered yet: {error}", message.id),
            );
            let backoff = self.inbox.update(|state, _| {
                state.is_handing_over = false;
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
            (state.delivery, state.is_handing_over) = (None, false);
            state.today(&self.settings, began).messages += 1;
            // A message that was dismissed meanwhile stays dismissed.
            changed.extend(
                self.inbox.pending()?.map(|it| Message { status: MessageStatus::Delivered, ..it }),
            );
            Ok(())
        })?;
        *shown = self.inbox.message(&message.id)?;
        Ok(true)
    }
}
