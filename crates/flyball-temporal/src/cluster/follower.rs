use flyball_engine::machine::{Machine, Record};
use flyball_engine::{Error, ErrorKind, Event, Result};

use crate::client::persist;
use crate::replica::Replica;
use crate::server::Server;
use crate::stream::Inbox;
use crate::wire::{Cursor, Document};

const REREADINGS: usize = 3;

/// A client's copy of a run, which reads only what is new.
///
/// A query can, rarely, show a workflow task that then fails to commit and is done again in another
/// order. So the copy is checked against the workflow's checksum, and made afresh if it differs.
pub(crate) struct Follower<'a> {
    server: &'a Server,
    id: &'a str,
    inbox: Inbox,
    replica: Replica,
    pub(crate) obstacle: Option<String>,
}

/// Each record of a journal, with what it tells of.
pub(crate) type Told = Vec<(Record, Vec<Event>)>;

impl<'a> Follower<'a> {
    pub(crate) fn new(server: &'a Server, id: &'a str) -> Self {
        Self { server, id, inbox: Inbox::default(), replica: Replica::default(), obstacle: None }
    }

    /// Reads the journal to its end. Returns the last of its records: at least all that are new.
    pub(crate) async fn catch_up(&mut self) -> Result<Told> {
        for _ in 0..REREADINGS {
            match self.read_on().await {
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    *self = Self::new(self.server, self.id);
                }
                read => return read,
            }
        }
        self.read_on().await
    }

    async fn read_on(&mut self) -> Result<Told> {
        let (client, mut told) = (self.server.workflow_client(self.id), Told::new());
        let changed = || Error::new(ErrorKind::Corrupt, "the journal changed while it was read");
        loop {
            let cursor = Cursor { document: Document::Journal, offset: self.inbox.received() };
            let reading = match persist(self.server.settings.patience, || client.read(cursor)).await
            {
                Ok(reading) => reading,
                Err(miss) => return Err(self.server.explain(self.id, miss).await),
            };
            let chunk = reading.chunk.ok_or_else(changed)?;
            let has_more = chunk.has_more;
            for entry in self.inbox.accept(chunk)? {
                self.replica.read(&entry, |record, events| told.push((record, events)))?;
            }
            match reading.checksum.filter(|_| !has_more) {
                Some(sum) if sum != self.replica.checksum.clone().finalize() => {
                    return Err(changed());
                }
                None if has_more => {}
                _ => {
                    self.obstacle = reading.obstacle;
                    return Ok(told);
                }
            }
        }
    }

    /// How many records it has.
    pub(crate) fn position(&self) -> usize {
        self.replica.records
    }

    pub(crate) fn machine(&self) -> Result<&Machine> {
        self.replica.machine()
    }
}
