//! The bodies of a gateway's responses.

use std::io;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use tokio::sync::mpsc;

/// A program that reads slowly holds the provider up once so many pieces wait for it.
const WAITING_PIECES: usize = 16;

pub(crate) type Body = BoxBody<Bytes, io::Error>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

/// The writing end of a body. Dropping it ends the body.
pub(crate) struct Relay(mpsc::Sender<io::Result<Frame<Bytes>>>);

impl Relay {
    pub(crate) fn new() -> (Self, Body) {
        let (sender, mut pieces) = mpsc::channel(WAITING_PIECES);
        let pieces = futures_util::stream::poll_fn(move |task| pieces.poll_recv(task));
        (Self(sender), StreamBody::new(pieces).boxed())
    }

    /// A program that has hung up is no fault: its reply is still read to the end, for the usage.
    pub(crate) async fn send(&self, bytes: Bytes) {
        if !bytes.is_empty() {
            let _ = self.0.send(Ok(Frame::data(bytes))).await;
        }
    }

    /// Breaks the connection, as the provider's was broken.
    pub(crate) async fn abort(self) {
        // The server drops what it has not written yet when it meets the error.
        drop(self.0.reserve_many(WAITING_PIECES).await);
        tokio::task::yield_now().await;
        let _ = self.0.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
    }
}
