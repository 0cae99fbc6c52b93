//! Snapshots of a run's state, so that reading a run costs what is open and not what is past.
//!
//! A snapshot is a cache. One that is damaged, or that another release wrote, is ignored, and the
//! whole journal is read. Its text is `<release>/<layout> <checksum> <JSON>`.

use std::io;

use super::codec::{Decoder, Encoder, Window, checksum};
use crate::Event;
use crate::machine::Machine;
use crate::machine::state::State;

/// Raise the last number with any change to what the state holds or means.
const LAYOUT: &str = concat!(env!("CARGO_PKG_VERSION"), "/3");
/// A journal that has grown by less is quick to read.
const MIN_GROWTH: usize = 128 << 10;
/// A snapshot is written only once it spares reading this many times its own size.
const MIN_GAIN: usize = 4;

/// Decides when a driver writes a snapshot.
#[derive(Debug)]
pub(crate) struct Snapshots {
    /// The length of the journal's text at the last one.
    last: usize,
    /// How much that must grow before the next look.
    growth: usize,
    /// Whether to write one with every commit, as the simulation does.
    is_eager: bool,
}

impl Snapshots {
    pub(crate) fn after(journal: &Decoder, is_eager: bool) -> Self {
        Self { last: journal.start(), growth: MIN_GROWTH, is_eager }
    }

    /// A snapshot, if one is due. `encoder` must have had every record of `machine`.
    pub(crate) fn take(&mut self, machine: &Machine, encoder: &mut Encoder) -> Option<String> {
        let grown = encoder.length() - self.last;
        if machine.state.format.is_first() || grown < self.growth && !self.is_eager {
            return None;
        }
        // The window is a second copy of text that the journal stores once, so it counts for more.
        let mut size = Counter(encoder.window_bytes() * MIN_GAIN * 2);
        serde_json::to_writer(&mut size, &machine.state).ok()?;
        self.growth = MIN_GROWTH.max(size.0.saturating_mul(MIN_GAIN));
        if grown < self.growth && !self.is_eager {
            // Measuring takes time too, so each look waits for a quarter more than the last.
            self.growth = self.growth.max(grown + grown / 4);
            return None;
        }
        self.last = encoder.length();
        let json = serde_json::to_string(&(encoder.cut()?, &machine.state)).ok()?;
        Some(format!("{LAYOUT} {:08x} {json}", checksum(0, &json)))
    }
}

/// The run after a snapshot and the entries that follow it, or `None` if those cannot be used.
/// `observe` gets the events of each record in those entries.
pub(crate) fn restore(
    snapshot: &str,
    entries: Vec<String>,
    mut observe: impl FnMut(&[Event]),
) -> Option<(Machine, Decoder)> {
    let (sum, json) = snapshot.strip_prefix(LAYOUT)?.strip_prefix(' ')?.split_once(' ')?;
    let json = Some(json).filter(|json| u32::from_str_radix(sum, 16) == Ok(checksum(0, json)))?;
    let (window, state): (Window, State) = serde_json::from_str(json).ok()?;
    let (mut machine, journal) =
        (Machine::from_state(state), Decoder::after(window, entries).ok()?);
    for record in journal.records() {
        observe(&machine.follow(&record.ok()?).ok()?);
    }
    Some((machine, journal))
}

struct Counter(usize);

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
