use std::fmt;

use flyball_support::bubblewrap::Bubblewrap;
use flyball_support::confine::{Reach, reach};
use flyball_support::network;
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use crate::{Error, Result};

/// What a command that runs a model's code may do, besides using its checkout and the toolchains.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confinement {
    pub(crate) has_network: bool,
    pub(crate) writable: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) readable: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) reach: Vec<flyball_meter::AllowedHost>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) reaches_all: bool,
}

impl Confinement {
    /// A confinement that allows no network and no further writes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether checks and the built-in shell may use the machine's network. Setup and agents always may, as far as
    /// they can [reach](Confinement::with_reach).
    pub fn with_network(self, has_network: bool) -> Self {
        Self { has_network, ..self }
    }

    /// Lets commands write in a folder or a file. Fails unless the path starts with `/` or `~/`.
    pub fn with_writable(mut self, path: impl Into<String>) -> Result<Self> {
        self.writable.push(check_path(path.into())?);
        Ok(self)
    }

    /// Lets commands that are [isolated](Confined::Isolated) read a folder or a file. Fails unless the
    /// path starts with `/` or `~/`.
    pub fn with_readable(mut self, path: impl Into<String>) -> Result<Self> {
        self.readable.push(check_path(path.into())?);
        Ok(self)
    }

    /// Lets a metered agent reach a [host](flyball_meter::AllowedHost) besides the meter, or with `*` every host.
    /// Fails if it is neither.
    pub fn with_reach(mut self, host: impl AsRef<str>) -> Result<Self> {
        match host.as_ref() {
            "*" => self.reaches_all = true,
            host => self.reach.push(host.parse()?),
        }
        Ok(self)
    }
}

/// Why the meter is not a metered agent's only way out, if it is not.
pub(crate) fn why_network_is_open(confinement: Option<&Confinement>) -> Option<&'static str> {
    match confinement {
        None => Some("confinement is turned off"),
        Some(it) if it.reaches_all => Some("`reach` allows every host"),
        Some(_) if !network::is_available() => {
            Some("this system gives users no network namespaces")
        }
        Some(_) => None,
    }
}

impl Environment {
    pub(crate) fn bubblewrap(&self) -> Option<Bubblewrap> {
        Bubblewrap::find(self.paths("PATH"))
    }
}

pub(crate) fn check_path(path: String) -> Result<String> {
    if !path.starts_with('/') && !path.starts_with("~/") {
        return Err(Error::invalid(format!("{path:?} must start with `/` or `~/`")));
    }
    Ok(path)
}

/// How far a run's commands are confined.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Confined {
    /// No model writes code or commands in this run.
    NotNeeded,
    /// It was turned off.
    Off,
    /// The system cannot confine.
    Unavailable,
    /// Commands can write only where they are allowed to.
    Files,
    /// Writes are confined, and checks cannot use TCP.
    FilesAndNetwork,
    /// Commands see only their checkout and the toolchains, and checks have only a loopback of their own.
    Isolated,
    /// Commands see only their checkout and the toolchains, and may use the network.
    IsolatedWithNetwork,
}

impl Confined {
    pub(crate) fn holds(self) -> bool {
        matches!(self, Self::Files | Self::FilesAndNetwork) || self.is_isolated()
    }

    pub(crate) fn is_isolated(self) -> bool {
        matches!(self, Self::Isolated | Self::IsolatedWithNetwork)
    }

    /// With bubblewrap if there is one, and otherwise with Landlock as far as this system has that.
    pub(crate) fn by(bubblewrap: Option<&Bubblewrap>, confinement: Option<&Confinement>) -> Self {
        match (confinement, reach()) {
            (None, _) => Self::Off,
            (Some(it), _) if bubblewrap.is_some() && it.has_network => Self::IsolatedWithNetwork,
            (Some(_), _) if bubblewrap.is_some() => Self::Isolated,
            (Some(_), Reach::Nothing) => Self::Unavailable,
            (Some(it), Reach::FilesAndNetwork) if !it.has_network => Self::FilesAndNetwork,
            (Some(_), _) => Self::Files,
        }
    }
}

impl fmt::Display for Confined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotNeeded => "no, as no model writes code",
            Self::Off => "no, it is turned off: a model's code runs with your rights",
            Self::Unavailable => {
                "no, as that needs Linux with bubblewrap or Landlock: a model's code runs with your rights"
            }
            Self::Files => "writes stay in the checkout; the network is open",
            Self::FilesAndNetwork => "writes stay in the checkout, and checks have no TCP",
            Self::Isolated => "checks and the shell see only the checkout and the toolchains, and no network",
            Self::IsolatedWithNetwork => "checks and the shell see only the checkout and the toolchains; the network is open",
        })
    }
}
