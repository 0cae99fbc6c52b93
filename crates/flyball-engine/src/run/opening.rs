//! Creating or claiming a run, up to the moment at which a driver can take it.

use std::sync::Arc;

use flyball_contracts::{Budget, Clock};

use super::Engine;
use super::books::Books;
use crate::journal::snapshot::Snapshots;
use crate::journal::{Decoder, Encoder, stored};
use crate::machine::{Charter, Commands, Input, Machine, Workers};
use crate::store::{Lease, errors};
use crate::{Nodes, Result, Status};

/// Who takes a run up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Taker {
    /// Someone who has named the run, and wants it to go on however it stopped.
    Caller,
    /// A host that found it due. Another may have driven it since.
    Host,
    /// A host that was asked for it. It goes on however it stopped, and is then the hosts' to finish.
    AskedHost,
}

/// A run that this driver owns, before its first order is obeyed.
pub(super) struct Opened<'a, 'n> {
    pub(super) clock: Arc<dyn Clock>,
    pub(super) lease: Lease,
    pub(super) machine: Machine,
    pub(super) encoder: Encoder,
    pub(super) snapshots: Snapshots,
    pub(super) workers: Workers<'n>,
    pub(super) books: Option<Books<'a>>,
    /// The first commands, of which the store has the records or has not.
    pub(super) stored: Commands,
    pub(super) unstored: Commands,
}

impl Engine {
    /// Fails as [`Engine::check_pools`] does, unless the run exists and so is not to be created.
    pub(super) async fn check_new(&self, charter: &Charter) -> Result<()> {
        let (id, checked) = (charter.run_id(), self.check_pools(&charter.tags).await);
        match checked.is_err() && self.store.signals(id, 0).await.is_ok() {
            true => Err(errors::exists(id)),
            false => checked,
        }
    }

    pub(super) async fn create<'n>(
        &self,
        mut machine: Machine,
        nodes: &Nodes<'n>,
    ) -> Result<Opened<'_, 'n>> {
        let charter = machine.charter();
        let clock = self.driver_clock();
        let workers = Workers::new(charter.clone(), nodes, clock.clone())?;
        self.check_new(&charter).await?;
        let stored = machine.handle(clock.now(), Input::Open(None))?;
        let (mut encoder, snapshots) = self.writers(&Decoder::default());
        let (entry, summary) =
            (encoder.encode(&stored.records)?, stored::summary(&machine.summary())?);
        let lease = self.store.create(charter.run_id(), entry, summary).await?;
        let (books, unstored) = (self.new_books(&machine, &lease), Commands::default());
        Ok(Opened { clock, lease, machine, encoder, snapshots, workers, books, stored, unstored })
    }

    /// `check` may turn the run down before anything is written.
    pub(super) async fn claim<'n>(
        &self,
        id: &str,
        (taker, budget): (Taker, Option<Budget>),
        nodes: &Nodes<'n>,
        check: impl FnOnce(&Charter) -> Result<()>,
    ) -> Result<Opened<'_, 'n>> {
        let lease = self.store.claim(id).await?;
        let (mut machine, journal) = self.load(id).await?;
        let charter = machine.charter();
        let clock = self.driver_clock();
        let workers = Workers::new(charter.clone(), nodes, clock.clone())?;
        check(&charter)?;
        if !machine.status().is_final() {
            self.check_pools(&charter.tags).await?;
        }
        let books = self.open_books(id, &machine, &lease).await?;

        let has_crashed = !machine.is_at_rest();
        let mut unstored = machine.catch_up(self.signals(id, machine.signals()).await?, false)?;
        let is_recovery = taker == Taker::Host && has_crashed && !machine.status().is_final();
        if is_recovery {
            unstored.append(machine.count_crash()?);
        }
        let goes_on = match machine.status() {
            Status::Queued | Status::Waiting | Status::OutOfBudget => true,
            Status::Interrupted if is_recovery => true,
            _ => taker != Taker::Host,
        };
        if goes_on {
            unstored.append(machine.handle(clock.now(), Input::Open(budget))?);
        }

        let ((mut encoder, snapshots), mut stored) = (self.writers(&journal), Commands::default());
        // A crash must be counted before any node can cause the next, and the pools must hear of the
        // calls that it cut off before they give back the rest of its holds.
        if !unstored.records.is_empty()
            && (is_recovery || books.as_ref().is_some_and(Books::is_pooled))
        {
            let summary = (!machine.is_at_rest()).then(|| stored::summary(&machine.summary()));
            let entry = encoder.encode(&unstored.records)?;
            self.store.append(id, lease.epoch(), entry, summary.transpose()?).await?;
            stored = std::mem::take(&mut unstored);
        }
        Ok(Opened { clock, lease, machine, encoder, snapshots, workers, books, stored, unstored })
    }

    fn writers(&self, journal: &Decoder) -> (Encoder, Snapshots) {
        let encoder = Encoder::after(journal).with_window(journal);
        (encoder, Snapshots::after(journal, self.snapshots_eagerly))
    }
}
