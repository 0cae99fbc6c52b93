//! How to put an agent behind the meter.

use std::collections::BTreeMap;
use std::path::Path;

use flyball_meter::{Gateway, Meter};
use flyball_models::Rates;
use serde::{Deserialize, Serialize};

use crate::sandbox::Environment;
use crate::{Error, Result, files};

/// An `[agents.NAME.meter]` table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Metering {
    /// A run stores `true` if a key paid when it was made.
    pub(super) enabled: Option<bool>,
    args: Vec<String>,
    set: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
    private: BTreeMap<String, String>,
    pub(super) resume: Vec<String>,
    status: Option<u16>,
    prices: BTreeMap<String, Rates>,
    prompts: bool,
}

/// What a program needs in order to send its requests to a gateway.
#[derive(Debug)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Launch {
    pub args: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

impl Metering {
    pub(super) fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// Its tables are added to the preset's, and its other keys replace the preset's.
    pub(super) fn over(self, preset: Self) -> Result<Self> {
        let merged =
            |own: BTreeMap<_, _>, preset: BTreeMap<_, _>| preset.into_iter().chain(own).collect();
        let metering = Self {
            args: super::or(self.args, preset.args),
            resume: super::or(self.resume, preset.resume),
            set: merged(self.set, preset.set),
            files: merged(self.files, preset.files),
            private: merged(self.private, preset.private),
            status: self.status.or(preset.status),
            ..self
        };
        if let Some(name) =
            metering.files.keys().find(|name| name.starts_with('/') || name.contains(".."))
        {
            return Err(Error::invalid(format!(
                "{name:?} under `meter.files` must be a path inside the agent's folder"
            )));
        }
        metering.applied_to(Meter::new(|_| None)?).map(|_| metering)
    }

    pub(super) fn applied_to(&self, meter: Meter) -> Result<Meter> {
        let meter =
            self.prices.iter().fold(meter, |meter, (model, rates)| meter.with_price(model, *rates));
        let meter = if self.prompts { meter.recording_prompts() } else { meter };
        Ok(self.status.into_iter().try_fold(meter, Meter::with_refusal_status)?)
    }

    /// Writes its files in `home`, which is a folder for this program alone.
    pub(super) fn launch(
        &self,
        gateway: &Gateway,
        home: &Path,
        environment: &Environment,
    ) -> Result<Launch> {
        let fill = |text: &String| {
            filled(text, home).replace("{url}", &gateway.url()).replace("{token}", gateway.token())
        };
        for (name, text) in &self.files {
            // An earlier session may have left a link anywhere on the way.
            let mut path = home.to_owned();
            for part in Path::new(name) {
                path.push(part);
                let _ = std::fs::remove_file(&path);
            }
            files::write(&path, fill(text).as_bytes())?;
        }
        let mut variables: BTreeMap<_, _> =
            gateway.variables().into_iter().map(|(name, it)| (name.to_owned(), it)).collect();
        // The user's proxy could not reach this machine's loopback.
        let exceptions = environment.get("NO_PROXY").or(environment.get("no_proxy"));
        let exceptions = match exceptions {
            Some("*") => "*".to_owned(),
            own => Vec::from_iter(own.into_iter().chain(["127.0.0.1,localhost"])).join(","),
        };
        variables
            .extend(["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), exceptions.clone())));
        variables.extend(self.set.iter().map(|(name, value)| (name.clone(), fill(value))));
        Ok(Launch { args: self.args.iter().map(fill).collect(), variables })
    }

    /// The variables that keep it from the user's saved settings and logins.
    pub(super) fn private(&self, home: &Path) -> impl Iterator<Item = (String, String)> {
        self.private.iter().map(move |(name, value)| (name.clone(), filled(value, home)))
    }
}

fn filled(text: &str, home: &Path) -> String {
    text.replace("{home}", &home.to_string_lossy())
}
