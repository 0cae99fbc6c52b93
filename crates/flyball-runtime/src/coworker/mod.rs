//! A project's co-worker: its settings, and the built-in sources and delivery.
//!
//! This folder reads runs and proposals, and must not know how either is driven or changed.

mod commands;
mod file;
mod records;

use commands::Shell;
pub use file::{COWORKER_FILE, CoworkerFile};
use flyball_contracts::Budget;
use flyball_coworker::{Coworker, Inbox, ModelReviewer, WallClock};
use records::Records;

use crate::Result;
use crate::runs::Project;

impl Project {
    /// The co-worker's inbox, which also holds the user's notes.
    pub fn inbox(&self) -> Result<Inbox> {
        Ok(Inbox::open(self.state.join("coworker.db"))?)
    }

    /// A co-worker that knows this project's runs, proposals and notes, and whatever `file` adds.
    ///
    /// Fails if its model has no key or no price, or costs money and has no dollars for a day.
    pub fn coworker(&self, file: &CoworkerFile) -> Result<Coworker> {
        let shell = |script: &String| Shell::new(self, script);
        let records = Records::new(self.clone(), self.inbox()?);
        let mut coworker = Coworker::new(self.inbox()?, WallClock::new(), file.settings.clone())
            .with_sources(records);
        coworker = file.sources.iter().map(shell).fold(coworker, Coworker::with_sources);
        if let Some(script) = &file.deliver {
            coworker = coworker.with_delivery(shell(script));
        }
        let Some(name) = &file.model else { return Ok(coworker) };

        let budget = file.usd_a_day.map_or_else(Budget::new, Budget::from);
        let fix = format!(
            "give it dollars for a day: pass --budget, or set `usd_a_day` in {COWORKER_FILE}"
        );
        let (_, model) = self.model(name, budget, &fix)?;
        Ok(coworker.with_reviewer(ModelReviewer::new(model, file.method)))
    }
}
