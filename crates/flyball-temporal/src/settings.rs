use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use flyball_engine::{Error, ErrorKind, Result};
use temporalio_common::envconfig::{ClientConfigProfile, load_client_config_profile};

use crate::wire::Pace;

/// Where a [`Cluster`](crate::Cluster) is, and how its runs behave.
#[derive(Clone)]
#[must_use]
pub struct Settings {
    pub(crate) profile: ClientConfigProfile,
    pub(crate) queue: String,
    pub(crate) patience: Duration,
    pub(crate) pace: Pace,
}

impl Settings {
    /// For the server at `host:port`, with no TLS, in the namespace `default` and on the queue
    /// `flyball`.
    pub fn new(address: impl Into<String>) -> Self {
        Self::of(ClientConfigProfile::default()).with_address(address)
    }

    /// Reads what Temporal's own tools do: the profile in `temporal.toml`, and over it such variables
    /// as `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`, `TEMPORAL_API_KEY` and
    /// `TEMPORAL_TLS_CLIENT_CERT_PATH`. For the process's own, give it `std::env::vars()`.
    pub fn from_variables(variables: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let variables: HashMap<_, _> = variables.into_iter().collect();
        load_client_config_profile(Default::default(), Some(&variables))
            .map(Self::of)
            .map_err(unusable)
    }

    fn of(profile: ClientConfigProfile) -> Self {
        let pace = Pace { heartbeat: Duration::from_secs(30), rollover: 1000 };
        Self { profile, queue: "flyball".to_owned(), patience: Duration::from_secs(60), pace }
    }

    /// Sets the server, as `host:port`.
    pub fn with_address(mut self, address: impl Into<String>) -> Self {
        self.profile.address = Some(address.into());
        self
    }

    /// Sets the namespace.
    pub fn with_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.profile.namespace = Some(namespace.into());
        self
    }

    /// Logs in with an API key, which turns TLS on.
    pub fn with_api_key(mut self, key: impl Into<String>) -> Self {
        self.profile.api_key = Some(key.into());
        self
    }

    /// Uses TLS, trusting the system's certificates unless others have been set.
    pub fn with_tls(mut self) -> Self {
        self.profile.tls.get_or_insert_default().disabled = Some(false);
        self
    }

    /// Sets the task queue. A run's id need be unique only on its queue.
    pub fn with_queue(self, queue: impl Into<String>) -> Self {
        Self { queue: queue.into(), ..self }
    }

    /// Sets how long this client waits for a server or workers that do not answer, before it fails
    /// with [`ErrorKind::Unreachable`]. The default is a minute, and the most is a year.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: patience.min(Duration::from_secs(365 * 24 * 60 * 60)), ..self }
    }

    /// Sets, for the runs that this client starts, how long a worker may be silent before its node
    /// goes to another. The default is 30 seconds; it is kept between a second and a day.
    pub fn with_heartbeat(mut self, timeout: Duration) -> Self {
        self.pace.heartbeat =
            timeout.clamp(Duration::from_secs(1), Duration::from_secs(24 * 60 * 60));
        self
    }

    /// Sets, for the runs that this client starts, after how many updates, ended nodes and timers a
    /// workflow continues as new. The default and the most is 1,000, and the least is 10. Lower it
    /// for a server that allows fewer than 2,000 updates or 50,000 events in a history.
    pub fn with_rollover(mut self, steps: u32) -> Self {
        self.pace.rollover = steps.clamp(10, 1000);
        self
    }

    /// How long this client waits for a server or workers that do not answer.
    pub fn patience(&self) -> Duration {
        self.patience
    }

    pub(crate) fn address(&self) -> &str {
        self.profile.address.as_deref().unwrap_or("localhost:7233")
    }

    pub(crate) fn namespace(&self) -> &str {
        self.profile.namespace.as_deref().unwrap_or("default")
    }
}

pub(crate) fn unusable(error: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidConfig, format!("Temporal's settings cannot be used: {error}"))
}

/// Shows no key.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Settings");
        out.field("address", &self.address()).field("namespace", &self.namespace());
        out.field("queue", &self.queue).finish_non_exhaustive()
    }
}
