//! A project's co-worker: its settings, and the built-in sources and delivery.
//!
//! This folder reads runs and proposals, and must not know how either is driven or changed.

mod commands;
mod file;
mod records;

use commands::Shell;
pub use file::{COWORKER_FILE, CoworkerFile};
use flyball_contracts::{Budget, ProposalStatus};
use flyball_coworker::{Coworker, Inbox, Message, MessageStatus, ModelReviewer, Source, WallClock};
use records::{MANY, Records, about_run};

use crate::runs::Project;
use crate::views::RunView;
use crate::{Error, ErrorKind, Result};

impl Project {
    /// The co-worker's inbox, which also holds the user's notes.
    pub fn inbox(&self) -> Result<Inbox> {
        Ok(Inbox::open(self.state.join("coworker.db"))?)
    }

    /// The messages that are pending or delivered, less those whose runs and proposals no longer need anything.
    pub async fn open_messages(&self) -> Result<Vec<Message>> {
        let mut messages = self.inbox()?.messages()?;
        messages
            .retain(|it| matches!(it.status, MessageStatus::Pending | MessageStatus::Delivered));
        let (to_review, mut open) =
            (if messages.is_empty() { Vec::new() } else { self.to_review().await? }, Vec::new());
        for message in messages {
            let mut is_settled = !message.draft.sources.is_empty();
            for source in &message.draft.sources {
                is_settled = is_settled && self.is_settled(source, &to_review).await?;
            }
            open.extend((!is_settled).then_some(message));
        }
        Ok(open)
    }

    async fn is_settled(&self, source: &Source, to_review: &[RunView]) -> Result<bool> {
        let pending = ProposalStatus::PendingReview;
        let settled = match (source.kind(), source.id()) {
            ("run", MANY) => self
                .list()
                .await
                .map(|runs| to_review.is_empty() && runs.iter().all(|it| it.status.is_final())),
            ("run", id) => match self.view(&id.parse()?).await {
                Ok(view) => {
                    let now = about_run(self, &view, to_review).await.map_err(Error::input)?;
                    // A message stays for as long as its run is in the state that it tells of.
                    Ok(now.is_none_or(|now| {
                        now.tags().iter().all(|state| !source.version().starts_with(state))
                    }))
                }
                Err(error) => Err(error),
            },
            ("proposal", MANY) => self.proposals("")?.count(pending).map(|count| count == 0),
            ("proposal", id) => self
                .proposals("")?
                .view(id.parse().map_err(Error::input)?)
                .map(|it| it.entry.proposal.status != pending),
            _ => Ok(false),
        };
        // What cannot be read may still matter. What is gone does not.
        Ok(settled.unwrap_or_else(|error| error.kind() == ErrorKind::NotFound))
    }

    /// Hands some JSON to the file's delivery command, as the co-worker does with a message. Fails if it has none.
    #[doc(hidden)]
    pub async fn send(&self, file: &CoworkerFile, message: &serde_json::Value) -> Result<()> {
        let missing = || {
            Error::input("there is no delivery command")
                .with_hint(format!("give one after --deliver, or set `deliver` in {COWORKER_FILE}"))
        };
        let shell = Shell::new(self, file.deliver.as_ref().ok_or_else(missing)?);
        let sent = shell.run(format!("{message}\n").as_bytes()).await;
        sent.map(drop).map_err(|why| {
            Error::new(ErrorKind::System, format!("it could not be delivered: {why}"))
        })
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
