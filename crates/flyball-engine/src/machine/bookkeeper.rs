//! What a driver has yet to tell the pools. Like the machine, this has no clock and does no I/O.
//!
//! The pools follow the journal: a driver gives its bookkeeper only what is durable, and after a crash
//! the next one begins with the charges that the pools have not booked.

use std::collections::BTreeSet;
use std::time::Duration;

use flyball_contracts::Spend;
use flyball_pools::protocol::{Charge, Grant, Spender, Update};
use serde::{Deserialize, Serialize};

use super::{Commands, Input, Machine};
use crate::{Event, EventKind};

/// Something that the pools have to hear of.
#[derive(Debug, Clone)]
#[doc(hidden)]
#[non_exhaustive]
pub enum Note {
    Want(u64, Spend),
    Release(u64),
    Charge(Charge),
}

impl Note {
    pub(crate) fn of(event: &Event) -> Option<Self> {
        let EventKind::Settled { payee, cost, hold, .. } = &event.kind else { return None };
        let (position, at) = (event.position, event.at);
        let charge = || Charge { position, at, hold: *hold, payee: payee.clone(), cost: *cost };
        event.kind.is_charge().then(charge).map(Self::Charge)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Bookkeeper {
    /// All that the pools have not confirmed.
    next: Update,
    /// How many of its charges and releases, and which of its wants, were in the last update.
    sent: (usize, usize, Vec<u64>),
    /// The holds that have been granted, and not charged or given back.
    open: BTreeSet<u64>,
    has_news: bool,
}

impl Machine {
    /// The run, as the pools and the index of spend know it.
    pub(crate) fn spender(&self) -> Spender {
        let (run, tags) = (&self.state.run, &self.state.tags);
        // Postgres cannot store a NUL.
        let storable = |text: &String| text.replace('\0', "\u{fffd}");
        Spender {
            key: format!("{} {} {run}", self.state.created.as_millis(), tags.nonce.unwrap_or(0)),
            id: run.to_string(),
            labels: tags.labels.iter().map(|(key, it)| (storable(key), storable(it))).collect(),
            pools: tags.pools.iter().cloned().collect(),
        }
    }
}

impl Bookkeeper {
    pub fn new(machine: &Machine, epoch: u64) -> Self {
        let (sent, open, has_news) = Default::default();
        Self {
            next: Update { run: machine.spender(), epoch, ..Update::default() },
            sent,
            open,
            has_news,
        }
    }

    pub fn is_pooled(&self) -> bool {
        !self.next.run.pools.is_empty()
    }

    /// Takes what concerns the pools from commands whose records are durable.
    pub fn follow(&mut self, commands: &mut Commands) {
        let charges = commands.events.iter().filter_map(Note::of);
        charges.chain(commands.notes.drain(..)).for_each(|note| self.note(note));
    }

    pub(crate) fn note(&mut self, note: Note) {
        self.has_news = true;
        match note {
            Note::Want(number, bound) => self.next.wants.push((number, bound)),
            Note::Release(number) => {
                self.next.wants.retain(|want| want.0 != number);
                self.open.remove(&number);
                self.next.releases.push(number);
            }
            Note::Charge(charge) => {
                charge.hold.inspect(|number| _ = self.open.remove(number));
                self.next.charges.push(charge);
            }
        }
    }

    /// Asks for an update. A driver's first gives back whatever holds an earlier one has left.
    pub fn ask(&mut self) {
        self.has_news = true;
    }

    /// Gives up on the holds that are wanted.
    pub fn withdraw_wants(&mut self) {
        self.next.releases.extend(self.next.wants.drain(..).map(|want| want.0));
    }

    /// Whether there is something that no update has held yet.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn has_wants(&self) -> bool {
        !self.next.wants.is_empty()
    }

    /// Whether the pools know all, and hold nothing for the run.
    pub fn is_settled(&self) -> bool {
        let Update { charges, releases, wants, .. } = &self.next;
        !self.has_news
            && charges.is_empty()
            && releases.is_empty()
            && wants.is_empty()
            && self.open.is_empty()
    }

    /// The next update. Until one is [answered](Bookkeeper::answered), each repeats the last.
    /// `keep_for` is how long the pools are to wait for the one after, and `None` once the run rests.
    pub fn update(&mut self, keep_for: Option<Duration>) -> Update {
        if keep_for.is_none() {
            self.withdraw_wants();
            self.next.releases.extend(std::mem::take(&mut self.open));
        }
        let next = &mut self.next;
        (next.serial, next.keep_for, self.has_news) = (next.serial + 1, keep_for, false);
        self.sent =
            (next.charges.len(), next.releases.len(), next.wants.iter().map(|it| it.0).collect());
        next.clone()
    }

    /// Takes the answer to the last update, and returns what the machine is to be told.
    pub fn answered(&mut self, grants: Vec<Grant>) -> Vec<Input> {
        let (charges, releases, wants) = std::mem::take(&mut self.sent);
        self.next.charges.drain(..charges);
        self.next.releases.drain(..releases);
        let mut wanted: BTreeSet<_> = self.next.wants.iter().map(|want| want.0).collect();
        let answers = wants.into_iter().zip(grants);
        let answers: Vec<_> = answers
            .filter(|(number, grant)| *grant != Grant::Later && wanted.remove(number))
            .collect();
        self.next.wants.retain(|want| wanted.contains(&want.0));
        self.open.extend(answers.iter().filter(|it| it.1 == Grant::Held).map(|it| it.0));
        answers.into_iter().map(|(number, grant)| Input::Pool(number, grant)).collect()
    }
}
