//! Ctrl-C, SIGTERM and Ctrl-Z.

use std::sync::Once;

use flyball::runtime::{Error, ErrorKind, suspend};
use tokio::signal::unix::{SignalKind, signal};

/// Ready at Ctrl-C or SIGTERM, which from now on no longer end the process. From now on Ctrl-Z
/// suspends the workers too.
pub(crate) fn interrupted() -> Result<impl Future<Output = ()> + Send, Error> {
    let listen = |kind| signal(kind).map_err(|error| Error::new(ErrorKind::System, error));
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    // With two listeners, one Ctrl-Z would suspend the process twice.
    static LISTENER: Once = Once::new();
    let mut suspensions = listen(SignalKind::from_raw(rustix::process::Signal::TSTP.as_raw()))?;
    LISTENER.call_once(|| {
        tokio::spawn(async move {
            while suspensions.recv().await.is_some() {
                suspend();
            }
        });
    });
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
