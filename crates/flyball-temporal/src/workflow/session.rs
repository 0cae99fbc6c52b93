//! What the workflow keeps for each running node: the orders to it, and the messages from it.

use std::collections::BTreeMap;

use flyball_contracts::Timestamp;
use flyball_engine::Result;
use flyball_engine::machine::{Order, Ticket};
use serde::{Deserialize, Serialize};

use crate::stream::{Inbox, Outbox};
use crate::wire::SessionId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) id: SessionId,
    step: String,
    child: Option<String>,
    /// Whether its worker has spoken. Until then it has made no call, so another may replace it.
    pub(super) is_claimed: bool,
    pub(super) orders: Outbox,
    pub(super) messages: Inbox,
}

impl Session {
    pub(super) fn title(&self) -> String {
        let Self { step, child, .. } = self;
        let title = child.as_ref().map_or_else(|| step.clone(), |child| format!("{child}: {step}"));
        title.chars().take(100).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Sessions {
    #[serde(with = "as_list")]
    open: BTreeMap<Ticket, Session>,
    named: u64,
    pub(super) created: Timestamp,
}

impl Sessions {
    pub(super) fn new(created: Timestamp) -> Self {
        Self { open: BTreeMap::new(), named: 0, created }
    }

    pub(super) fn send(&mut self, order: &Order) -> Result<()> {
        let ticket = order.ticket();
        if let Some((step, child)) = order.starts() {
            self.named += 1;
            let session = Session {
                id: SessionId { ticket, name: name(step, self.named, self.created) },
                step: step.to_owned(),
                child: child.map(str::to_owned),
                is_claimed: false,
                orders: Outbox::default(),
                messages: Inbox::default(),
            };
            self.open.insert(ticket, session);
        }
        self.open.get_mut(&ticket).map_or(Ok(()), |session| session.orders.push_json(order))
    }

    /// Fences off whoever may have begun a session without a word, so that it can be given out again.
    pub(super) fn recall_unclaimed(&mut self) {
        for session in self.open.values_mut().filter(|session| !session.is_claimed) {
            self.named += 1;
            session.id.name = name(&session.step, self.named, self.created);
        }
    }

    pub(super) fn retain(&mut self, is_running: impl Fn(Ticket) -> bool) {
        self.open.retain(|ticket, _| is_running(*ticket));
    }

    pub(super) fn get(&self, id: &SessionId) -> Option<&Session> {
        self.open.get(&id.ticket).filter(|session| session.id == *id)
    }

    pub(super) fn get_mut(&mut self, id: &SessionId) -> Option<&mut Session> {
        self.open.get_mut(&id.ticket).filter(|session| session.id == *id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Session> {
        self.open.values()
    }

    /// The bytes that are on their way.
    pub(super) fn size(&self) -> usize {
        self.iter().map(|session| session.orders.len() + session.messages.len()).sum()
    }
}

fn name(step: &str, number: u64, created: Timestamp) -> String {
    format!("{step:.40}/{number}/{}", created.as_millis())
}

/// A ticket cannot be a key in JSON.
mod as_list {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, Session, Ticket};

    type Open = BTreeMap<Ticket, Session>;

    pub(super) fn serialize<S: Serializer>(open: &Open, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(open.values())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Open, D::Error> {
        let sessions = Vec::<Session>::deserialize(input)?;
        Ok(sessions.into_iter().map(|session| (session.id.ticket, session)).collect())
    }
}
