use std::path::Path;

use flyball_meter::Meter;
use flyball_support::network::Network;

use crate::agent::Agent;

/// What a command is, which decides what it may do in a run that is confined.
#[derive(Clone, Copy)]
pub(crate) enum Rights<'a> {
    /// The user's own worker, which is never confined.
    User,
    Check,
    Setup,
    Agent(&'a Agent, Option<&'a BehindMeter<'a>>),
}

/// What is special about an agent whose requests go through the meter.
pub(crate) struct BehindMeter<'a> {
    pub(crate) meter: &'a Meter,
    /// Its private folder for settings and conversations.
    pub(crate) home: &'a Path,
    /// One in which it has only the gateway. Without this it has the machine's.
    pub(crate) network: Option<Network>,
}

impl<'a> Rights<'a> {
    pub(super) fn behind_meter(self) -> Option<&'a BehindMeter<'a>> {
        let Self::Agent(_, behind) = self else { return None };
        behind
    }

    pub(super) fn own_network(self) -> Option<&'a Network> {
        self.behind_meter()?.network.as_ref()
    }
}
