//! What an engine asks of its pools before a run is driven, and while it rests.

use flyball_pools::{Pools, Refusal};

use super::Engine;
use super::books::Books;
use crate::journal::snapshot;
use crate::machine::{Bookkeeper, Machine, Note, Tags};
use crate::store::Lease;
use crate::{Error, ErrorKind, Event, EventKind, Result};

impl Engine {
    /// Fails unless every pool that a run names exists.
    pub(super) async fn check_pools(&self, tags: &Tags) -> Result<()> {
        for name in tags.pools.iter() {
            let why = "this engine has no pools; give it them with `Engine::with_pools`";
            let absent = || {
                Error::new(
                    ErrorKind::UnknownPool,
                    format!("the run is in pool `{name}`, and {why}"),
                )
            };
            self.pools.as_ref().ok_or_else(absent)?.get(name).await?;
        }
        Ok(())
    }

    pub(super) async fn has_room_again(&self, refusal: Option<&Refusal>) -> bool {
        let (Some(pools), Some(refusal)) = (&self.pools, refusal) else { return false };
        let status = pools.get(refusal.pool()).await;
        status.is_ok_and(|status| refusal.need().is_some_and(|need| need <= status.room()))
    }

    /// The books of a run that has just been created.
    pub(super) fn new_books(&self, machine: &Machine, lease: &Lease) -> Option<Books<'_>> {
        let keeper = || Bookkeeper::new(machine, lease.epoch());
        self.pools.as_ref().map(|pools| Books::new(pools, &*self.clock, keeper()))
    }

    /// The books of a run that has just been claimed, with the charges that the pools have yet to book.
    /// A run in no pool does without them if the index cannot be read.
    pub(super) async fn open_books(
        &self,
        id: &str,
        machine: &Machine,
        lease: &Lease,
    ) -> Result<Option<Books<'_>>> {
        let Some(pools) = &self.pools else { return Ok(None) };
        let mut keeper = Bookkeeper::new(machine, lease.epoch());
        match self.unbooked(pools, id, machine).await {
            Ok(notes) => notes.into_iter().for_each(|note| keeper.note(note)),
            Err(error) if keeper.is_pooled() => return Err(error),
            Err(error) => {
                tracing::warn!(run = id, %error, "its spend will be missing from the index for now");
                return Ok(None);
            }
        }
        if keeper.is_pooled() {
            keeper.ask();
        }
        Ok(Some(Books::new(pools, &*self.clock, keeper)))
    }

    async fn unbooked(&self, pools: &Pools, id: &str, machine: &Machine) -> Result<Vec<Note>> {
        let last = machine.state.last_charge;
        let booked = if last == 0 { 0 } else { pools.booked(&machine.spender().key).await? };
        if booked >= last {
            return Ok(Vec::new());
        }
        let mut later = Later { booked, first: None, notes: Vec::new() };
        if let (Some(snapshot), entries) = self.store.latest(id).await?
            && snapshot::restore(&snapshot, entries, |events| later.read(events)).is_some()
            && later.first.is_some_and(|first| first <= booked + 1)
        {
            return Ok(later.notes);
        }
        later.notes.clear();
        self.load_whole(id, |events| later.read(events)).await.map(|_| later.notes)
    }
}

/// Collects the charges after a position in a journal.
struct Later {
    booked: u64,
    /// The position of the first event that it was given.
    first: Option<u64>,
    notes: Vec<Note>,
}

impl Later {
    fn read(&mut self, events: &[Event]) {
        for event in events {
            self.first.get_or_insert(event.position);
            match event.kind {
                // What a fork inherits was booked for its original.
                EventKind::Forked { .. } => self.notes.clear(),
                _ => self.notes.extend(Note::of(event).filter(|_| event.position > self.booked)),
            }
        }
    }
}
