//! Taking a run over from the workflow that this one continues.

use std::time::Duration;

use flyball_engine::{Error, ErrorKind, Result};
use temporalio_sdk::{ActivityOptions, WorkflowCancellationToken};

use super::host::{Host, Live};
use super::{Context, now};
use crate::chunk::Chunk;
use crate::replica::Replica;
use crate::stream::{Inbox, Outbox};
use crate::wire::{ArchiveRequest, Cursor, Document, ReadArchive};

pub(super) async fn inherit(cx: &Context, journal: Chunk, live: Chunk) -> Result<Host> {
    let (mut replica, mut entries) = (Replica::default(), Outbox::default());
    let mut inbox = Inbox::default();
    let mut next = Some(journal);
    while let Some(chunk) = next {
        let has_more = chunk.has_more;
        for entry in inbox.accept(chunk)? {
            replica.read(&entry, |_, _| ())?;
            entries.push(&entry);
        }
        next = if has_more { Some(fetch(cx, Document::Journal, &inbox).await?) } else { None };
    }

    let (mut inbox, mut chunk) = (Inbox::default(), live);
    loop {
        if let Some(live) = inbox.accept_json::<Live>(chunk)?.pop() {
            return Host::succeed(replica, entries, live, now(cx.workflow_time()));
        }
        chunk = fetch(cx, Document::Live, &inbox).await?;
    }
}

/// What did not fit in the input is read from the workflow before, which can still be queried.
async fn fetch(cx: &Context, document: Document, inbox: &Inbox) -> Result<Chunk> {
    let before = cx.info().continued_from_run_id().unwrap_or_default().to_owned();
    let options = ActivityOptions::with_start_to_close_timeout(Duration::from_secs(60))
        .cancellation_token(WorkflowCancellationToken::new());
    let request = ArchiveRequest { before, cursor: Cursor { document, offset: inbox.received() } };
    cx.execute_activity(ReadArchive, request, options.build()).await.map_err(|error| {
        Error::new(ErrorKind::Corrupt, format!("the run's earlier history is gone: {error}"))
    })
}
