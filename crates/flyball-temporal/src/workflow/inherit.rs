//! Taking a run over from the workflow that this one continues.

use std::sync::Arc;
use std::time::Duration;

use flyball_engine::{Error, ErrorKind, Result};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{ActivityOptions, ApplicationFailure, WorkflowCancellationToken};

use super::host::{Host, Live};
use super::{Context, now};
use crate::line::{Line, Miss};
use crate::parcel::Parcel;
use crate::replica::Replica;
use crate::stream::{Inbox, Outbox};
use crate::wire::{Cursor, Document};

pub(super) async fn inherit(cx: &Context, journal: Parcel, live: Parcel) -> Result<Host> {
    let (mut replica, mut entries) = (Replica::default(), Outbox::default());
    let mut inbox = Inbox::default();
    let mut next = Some(journal);
    while let Some(parcel) = next {
        let has_more = parcel.has_more;
        for entry in inbox.accept(parcel)? {
            replica.read(&entry, |_, _| ())?;
            entries.push(&entry);
        }
        next = if has_more { Some(fetch(cx, Document::Journal, &inbox).await?) } else { None };
    }

    let (mut inbox, mut parcel) = (Inbox::default(), live);
    loop {
        if let Some(live) = inbox.accept_json::<Live>(parcel)?.pop() {
            return Host::succeed(replica, entries, live, now(cx.workflow_time()));
        }
        parcel = fetch(cx, Document::Live, &inbox).await?;
    }
}

/// What did not fit in the input is read from the workflow before, which can still be queried.
async fn fetch(cx: &Context, document: Document, inbox: &Inbox) -> Result<Parcel> {
    let before = cx.info().continued_from_run_id().unwrap_or_default().to_owned();
    let options = ActivityOptions::with_start_to_close_timeout(Duration::from_secs(60))
        .cancellation_token(WorkflowCancellationToken::new());
    let request = Request { before, cursor: Cursor { document, offset: inbox.received() } };
    cx.execute_activity(Archive::read, request, options.build()).await.map_err(|error| {
        Error::new(ErrorKind::Corrupt, format!("the run's earlier history is gone: {error}"))
    })
}

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Request {
    before: String,
    cursor: Cursor,
}

pub(crate) struct Archive(pub(crate) temporalio_client::Client);

#[activities]
impl Archive {
    #[activity(name = "flyball.inherit")]
    pub(crate) async fn read(
        self: Arc<Self>,
        cx: ActivityContext,
        request: Request,
    ) -> Result<Parcel, ActivityError> {
        let workflow = cx.info().workflow_id.clone().unwrap_or_default();
        let line = Line::new(&self.0, workflow).to_closed(request.before);
        let failure = match line.read(request.cursor).await.map(|reading| reading.parcel) {
            Ok(Some(parcel)) => return Ok(parcel),
            Ok(None) | Err(Miss::Unknown) => ApplicationFailure::non_retryable("it was deleted"),
            Err(miss) => ApplicationFailure::new(format!("{miss:?}")),
        };
        Err(ActivityError::application(failure))
    }
}
