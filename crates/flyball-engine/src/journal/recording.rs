use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::machine::record::Format;
use crate::machine::{Machine, Record};
use crate::{Error, Event, Report, Result};

/// A run's journal, apart from any store.
///
/// Its text, which `to_string` writes and `parse` reads, is JSON lines: a header, then one record on
/// each. It holds every request and result of the run, so read it before you publish it.
#[derive(Debug, Clone)]
pub struct Recording {
    records: Vec<Record>,
    events: Vec<Event>,
    report: Report,
}

#[derive(Serialize, Deserialize)]
struct Header {
    flyball_recording: Format,
}

impl Recording {
    /// The recording of these records, which a driver has stored. A run that was still going is
    /// shown as interrupted.
    pub fn new(records: Vec<Record>) -> Result<Self> {
        let mut events = Vec::new();
        let mut machine =
            Machine::fold(records.iter().cloned().map(Ok), |_, new| events.extend_from_slice(new))?;
        events.extend(machine.catch_up(Vec::new(), false)?.events);
        Ok(Self { records, events, report: machine.report() })
    }

    /// The run as it stood. This needs no executor.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// All that had happened in it.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    pub(crate) fn records(&self) -> &[Record] {
        &self.records
    }

    pub(crate) fn into_records(self) -> Vec<Record> {
        self.records
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flyball_recording = self.records.iter().map(Record::format).max().unwrap_or_default();
        let header = std::iter::once(serde_json::to_string(&Header { flyball_recording }));
        let mut lines = header.chain(self.records.iter().map(serde_json::to_string));
        lines.try_for_each(|line| writeln!(f, "{}", line.map_err(|_| fmt::Error)?))
    }
}

impl FromStr for Recording {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let header = Header::deserialize(&mut json);
        let header = header
            .map_err(|_| Error::invalid("it is not a recording of a run; export one again"))?;
        header.flyball_recording.check()?;
        let damaged = |error: &dyn fmt::Display| {
            Error::invalid(format!("the recording is damaged ({error}); export it again"))
        };
        let records =
            json.into_iter().collect::<Result<_, _>>().map_err(|error| damaged(&error))?;
        Self::new(records).map_err(|error| damaged(&error))
    }
}
