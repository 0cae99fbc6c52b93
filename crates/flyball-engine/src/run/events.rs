use std::pin::Pin;
use std::task::Poll;

use futures_channel::mpsc;
use futures_util::{Stream, StreamExt};

use crate::Event;

/// The events of a run that is being driven. They are kept until they are read.
#[derive(Debug)]
pub struct Events(mpsc::UnboundedReceiver<Event>);

impl Events {
    /// The two ends, for a driver in another crate.
    #[doc(hidden)]
    pub fn channel() -> (mpsc::UnboundedSender<Event>, Self) {
        let (watcher, events) = mpsc::unbounded();
        (watcher, Self(events))
    }

    /// The next event, or `None` once the driver has stopped.
    pub async fn recv(&mut self) -> Option<Event> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut std::task::Context<'_>,
    ) -> Poll<Option<Event>> {
        self.0.poll_next_unpin(task)
    }
}
