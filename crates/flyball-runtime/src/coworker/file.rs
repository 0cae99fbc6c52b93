use std::path::Path;

use flyball_contracts::Usd;
use flyball_coworker::{Method, Settings, Window, Zone};
use serde::Deserialize;
use toml::Spanned;

use crate::config::{TomlFile, dollars, not_blank};
use crate::{Error, Result};

/// The name of the co-worker's settings, at the top of the repository.
pub const COWORKER_FILE: &str = "flyball-coworker.toml";

/// How a project's co-worker is set up. By default it has no model and no commands.
#[derive(Debug, Clone, Default)]
pub struct CoworkerFile {
    pub(super) settings: Settings,
    pub(super) usd_a_day: Option<Usd>,
    pub(super) model: Option<String>,
    pub(super) method: Method,
    pub(super) sources: Vec<String>,
    pub(super) deliver: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Keys {
    model: Option<String>,
    method: Method,
    sources: Vec<Spanned<String>>,
    deliver: Option<Spanned<String>>,
    hours: Option<Spanned<String>>,
    zone: Option<Spanned<String>>,
    interval_minutes: Option<Spanned<u32>>,
    messages_a_day: Option<Spanned<u32>>,
    calls_a_day: Option<Spanned<u32>>,
    usd_a_day: Option<Spanned<Usd>>,
}

impl CoworkerFile {
    /// Reads the file. An error in it has a [place](Error::place).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let source = TomlFile::read(path.as_ref())
            .map_err(|error| error.with_hint("name a UTF-8 file of up to 4 MiB"))?;
        let keys: Keys = source.parse(&[])?;
        let zone =
            keys.zone.map(|zone| source.convert(zone, |name| name.parse::<Zone>())).transpose()?;
        let mut settings = Settings::new();
        if let Some(zone) = &zone {
            settings = settings.with_day_zone(zone.clone());
        }
        settings = source.fold(settings, keys.hours, |settings, hours| {
            let malformed =
                || Error::input("these are not hours").with_hint("write them like \"09:00-18:00\"");
            let (start, end) = hours.split_once(['-', '–']).ok_or_else(malformed)?;
            let zoneless = || {
                Error::input("`hours` need a time zone")
                    .with_hint("add one, such as zone = \"Europe/Berlin\"")
            };
            Result::<_>::Ok(settings.with_window(Window::new(
                start,
                end,
                zone.clone().ok_or_else(zoneless)?,
            )?))
        })?;
        settings = source.fold(settings, keys.interval_minutes, Settings::with_interval_minutes)?;
        settings = source.fold(settings, keys.messages_a_day, Settings::with_messages_a_day)?;
        settings = source.fold(settings, keys.calls_a_day, Settings::with_calls_a_day)?;
        let mut file = Self { settings, model: keys.model, method: keys.method, ..Self::default() };
        file = source.fold(file, keys.usd_a_day, Self::with_usd_a_day)?;
        file = source.fold(file, keys.sources, Self::with_source)?;
        source.fold(file, keys.deliver, Self::with_delivery)
    }

    /// Has a model review: `provider/model`, or a name under `[models]` in the repository's task file.
    pub fn with_model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Says how the model is asked.
    pub fn with_method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Sets what the model may cost in a day.
    pub fn with_usd_a_day(self, usd: Usd) -> Result<Self> {
        Ok(Self {
            settings: self.settings.with_usd_a_day(dollars(usd)?),
            usd_a_day: Some(usd),
            ..self
        })
    }

    /// Adds a command that prints entries, one JSON object on each line. Fails if it is blank.
    pub fn with_source(mut self, command: impl Into<String>) -> Result<Self> {
        self.sources.push(not_blank("command", command.into())?);
        Ok(self)
    }

    /// Sets the command that gets each message as JSON on its standard input. Fails if it is blank.
    pub fn with_delivery(self, command: impl Into<String>) -> Result<Self> {
        Ok(Self { deliver: Some(not_blank("command", command.into())?), ..self })
    }
}
