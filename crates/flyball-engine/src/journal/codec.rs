//! The text of a journal's entries.
//!
//! An entry is `<format> <checksum> <records>`: the records of one commit, as a run of JSON values.
//! Text that the journal already holds is replaced by `\x01<offset>,<length>\x01`, a reference into
//! all the records' text so far. JSON has no bare control characters, so nothing needs escaping.
//! That is how a prompt that is sent at every step, or a history that grows, is stored once.

use std::fmt::Write;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher13;

use crate::machine::Record;
use crate::machine::record::Format;
use crate::{Error, Result};

const REFERENCE: char = '\x01';
const PIECE_BYTES: Range<usize> = 48..2048;
/// The least and the most text that a snapshot carries for later entries to refer to.
const WINDOW_BYTES: Range<usize> = 4 << 10..32 << 20;
/// No snapshot of a journal this short carries any text.
const SHORT_JOURNAL: usize = 64 << 10;
/// A repeat that is shorter than this is no reason to carry more.
const LONG_REPEAT: usize = 1024;

/// Turns a run's records into entries of text, in which what the journal already holds is replaced
/// by a reference. An entry has no NUL, and no control character from U+000E to U+001F.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Encoder {
    entries: u32,
    length: usize,
    /// Where each piece was last seen. The latest place lets a run of pieces be one reference.
    /// A piece that begins past 4 GiB of text is not remembered.
    pieces: foldhash::HashMap<[u8; 12], u32>,
    hasher: PieceHasher,
    /// The end of the text so far. It is kept only where there will be snapshots.
    recent: Option<String>,
    /// How far back the long references since the last snapshot have reached.
    reach: usize,
}

/// The end of a journal's text at a snapshot. The entries after that refer to nothing earlier.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Window {
    entries: u32,
    /// Where `text` begins in all the text of the journal.
    offset: usize,
    text: String,
}

/// Pieces with one hash count as the same. The key is secret, so no text can be made to collide.
#[derive(Debug)]
struct PieceHasher(SipHasher13);

impl Default for PieceHasher {
    fn default() -> Self {
        let random = RandomState::new();
        Self(SipHasher13::new_with_keys(random.hash_one(0), random.hash_one(1)))
    }
}

impl Encoder {
    /// An encoder that goes on after the entries that `journal` has read.
    pub fn after(journal: &Decoder) -> Self {
        let mut encoder =
            Self { entries: journal.entries, length: journal.offset, ..Self::default() };
        // Pieces are cut by their content, so all but those at the ends of records come out alike.
        for piece in pieces(&journal.text) {
            encoder.remember(piece);
        }
        encoder
    }

    /// Makes it keep what [`Encoder::cut`] needs. `journal` is what it goes on after.
    pub(crate) fn with_window(self, journal: &Decoder) -> Self {
        Self { recent: Some(last_bytes(&journal.text, WINDOW_BYTES.start).to_owned()), ..self }
    }

    /// How much text the journal has, with its references expanded.
    pub(crate) fn length(&self) -> usize {
        self.length
    }

    /// How much text a snapshot has to carry, so that a request that grows is still stored once.
    pub(crate) fn window_bytes(&self) -> usize {
        self.reach.saturating_mul(2).clamp(WINDOW_BYTES.start, WINDOW_BYTES.end)
    }

    /// Returns the window for a snapshot here, and forgets all that is before it.
    pub(crate) fn cut(&mut self) -> Option<Window> {
        let text = last_bytes(self.recent.as_ref()?, self.window_bytes()).to_owned();
        let offset = self.length - text.len();
        self.pieces.retain(|_, at| *at as usize >= offset);
        self.reach /= 2;
        Some(Window { entries: self.entries, offset, text })
    }

    /// The next entry.
    pub fn encode(&mut self, records: &[Record]) -> Result<String> {
        let (mut body, mut json) = (String::new(), Vec::new());
        for record in records {
            json.clear();
            serde_json::to_writer(&mut json, record).map_err(Error::invalid)?;
            let (text, window) =
                (str::from_utf8(&json).map_err(Error::invalid)?, self.window_bytes());
            self.pack(text, &mut body);
            if let Some(recent) = &mut self.recent {
                if self.length < SHORT_JOURNAL {
                    recent.clear();
                    continue;
                }
                if recent.len() > 2 * window.max(self.reach) {
                    recent.drain(..recent.len() - last_bytes(recent, window).len());
                }
                recent.push_str(text);
            }
        }
        let Format(format) = records.iter().map(Record::format).max().unwrap_or_default();
        let entry = format!("{format} {:08x} {body}", checksum(self.entries, &body));
        self.entries += 1;
        Ok(entry)
    }

    fn pack(&mut self, text: &str, out: &mut String) {
        let mut copied = 0..0;
        for piece in pieces(text) {
            match self.remember(piece) {
                Some(offset) if offset == copied.end => {
                    copied.end += piece.len();
                    if copied.len() >= LONG_REPEAT {
                        self.reach = self.reach.max(self.length - copied.end);
                    }
                }
                Some(offset) => {
                    write_reference(
                        std::mem::replace(&mut copied, offset..offset + piece.len()),
                        out,
                    );
                }
                None => {
                    write_reference(std::mem::take(&mut copied), out);
                    out.push_str(piece);
                }
            }
        }
        write_reference(copied, out);
    }

    /// Returns where the piece was seen before.
    fn remember(&mut self, piece: &str) -> Option<usize> {
        let offset = self.length;
        self.length += piece.len();
        let offset = u32::try_from(offset).ok().filter(|_| piece.len() >= PIECE_BYTES.start)?;
        let hash = *self.hasher.0.hash(piece.as_bytes()).as_bytes().first_chunk()?;
        self.pieces.insert(hash, offset).map(|earlier| earlier as usize)
    }
}

/// At most this many bytes from the end.
fn last_bytes(text: &str, bytes: usize) -> &str {
    (text.len().saturating_sub(bytes)..text.len())
        .find_map(|start| text.get(start..))
        .unwrap_or_default()
}

fn write_reference(copied: Range<usize>, out: &mut String) {
    if !copied.is_empty() {
        let _ = write!(out, "{REFERENCE}{},{}{REFERENCE}", copied.start, copied.len());
    }
}

/// Cuts text wherever the last few bytes hash to a chosen value, about once in 64 bytes, so that
/// the same text is cut alike wherever it stands.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_chosen = |window: &[u8]| {
            let window = window.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
            window.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58 == 0
        };
        let longest = PIECE_BYTES.end.min(text.len());
        let ends = text.as_bytes().get(PIECE_BYTES.start - 8..longest.saturating_sub(1));
        let found = ends.and_then(|bytes| bytes.windows(8).position(is_chosen));
        let mut end = found.map_or(longest, |at| PIECE_BYTES.start + at);
        while !text.is_char_boundary(end) {
            end += 1;
        }
        let piece;
        (piece, text) = text.split_at(end);
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// Seeded with the entry's position, so that a lost or moved entry shows too.
pub(super) fn checksum(position: u32, body: &str) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(position);
    hasher.update(body.as_bytes());
    hasher.finalize()
}

/// Reads the entries of an [`Encoder`], in order from the first.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Decoder {
    entries: u32,
    /// Where `text` begins in all the text of the journal.
    offset: usize,
    text: String,
    /// How much of `text` came with a snapshot, and so holds no records that are still to be read.
    carried: usize,
}

impl Decoder {
    pub(crate) fn new(entries: Vec<String>) -> Result<Self> {
        Self::after(Window { entries: 0, offset: 0, text: String::new() }, entries)
    }

    /// Reads the entries that follow a snapshot.
    pub(crate) fn after(window: Window, entries: Vec<String>) -> Result<Self> {
        let Window { entries: read, offset, text } = window;
        let mut journal = Self { entries: read, offset, carried: text.len(), text };
        entries.into_iter().try_for_each(|entry| journal.add(&entry))?;
        Ok(journal)
    }

    /// The records of the next entry. Fails if it is damaged, out of order or of a newer format.
    pub fn decode(&mut self, entry: &str) -> Result<Vec<Record>> {
        let start = self.text.len();
        self.add(entry)?;
        parse(&self.text[start..]).collect()
    }

    fn add(&mut self, entry: &str) -> Result<()> {
        let position = self.entries;
        let damaged = || Error::corrupt(format!("entry {position} of its journal is damaged"));
        let (format, rest) = entry.split_once(' ').ok_or_else(damaged)?;
        Format(format.parse().map_err(|_| damaged())?).check()?;
        let (sum, body) = rest.split_once(' ').ok_or_else(damaged)?;
        if u32::from_str_radix(sum, 16) != Ok(checksum(position, body)) {
            return Err(damaged());
        }
        self.unpack(body).ok_or_else(damaged)?;
        self.entries += 1;
        Ok(())
    }

    fn unpack(&mut self, body: &str) -> Option<()> {
        let mut parts = body.split(REFERENCE);
        self.text.push_str(parts.next()?);
        while let Some(reference) = parts.next() {
            let (offset, length) = reference.split_once(',')?;
            let mut offset = offset.parse::<usize>().ok()?.checked_sub(self.offset)?;
            let length = length.parse().ok().filter(|length| *length <= 1 << 30)?;
            let end = offset.checked_add(length)?;
            // Repeating text refers to itself, so a reference may run on into its own copy.
            while offset < end {
                let available = offset..end.min(self.text.len());
                offset += self.text.get(available.clone()).filter(|text| !text.is_empty())?.len();
                self.text.extend_from_within(available);
            }
            self.text.push_str(parts.next()?);
        }
        Some(())
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Result<Record>> {
        parse(&self.text[self.carried..])
    }

    /// How much text the journal had at the snapshot that this began from.
    pub(crate) fn start(&self) -> usize {
        self.offset + self.carried
    }
}

fn parse(text: &str) -> impl Iterator<Item = Result<Record>> {
    let records = serde_json::Deserializer::from_str(text).into_iter();
    records.map(|record| record.map_err(|e| Error::corrupt(format!("a record is damaged: {e}"))))
}

#[cfg(test)]
mod tests {
    use flyball_contracts::{Payload, Timestamp};

    use super::*;
    use crate::ErrorKind;
    use crate::machine::record::{Exit, Fact};

    fn record(text: &str) -> Record {
        Record(Timestamp::default(), Fact::Exited(0, Exit::Returned(Payload::new(text).unwrap())))
    }

    fn decode(entries: &[String]) -> Result<Vec<Record>> {
        Decoder::new(entries.to_vec())?.records().collect()
    }

    #[test]
    fn any_mix_of_new_and_repeated_text_comes_back_across_resumes() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut parts = vec!["x".repeat(9000), "é\u{1}\"".repeat(700), "ab".repeat(40)];
            let (mut encoder, mut entries, mut records) = (Encoder::default(), vec![], vec![]);
            for _ in 0..8 {
                parts.push((0..random.usize(..900)).map(|_| random.char(..)).collect());
                let text: String =
                    (0..3).map(|_| random.choice(&parts).unwrap().as_str()).collect();
                records.push(record(&text));
                entries.push(encoder.encode(&records[records.len() - 1..]).unwrap());
                if random.bool() {
                    encoder = Encoder::after(&Decoder::new(entries.clone()).unwrap());
                }
            }
            assert_eq!(decode(&entries).unwrap(), records, "seed {seed}");
        }
    }

    #[test]
    fn a_growing_history_is_stored_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut encoder, mut history, mut stored) = (Encoder::default(), String::new(), 0);
        for _ in 0..100 {
            history.extend((0..2000).map(|_| random.alphanumeric()));
            stored += encoder.encode(&[record(&history)]).unwrap().len();
        }
        assert!(stored < history.len() * 13 / 10, "{stored} bytes for {}", history.len());
    }

    #[test]
    fn a_changed_lost_or_newer_entry_is_refused() {
        let mut encoder = Encoder::default();
        let entries = ["one", "two"].map(|text| encoder.encode(&[record(text)]).unwrap());
        let kind = |entries: &[String]| decode(entries).unwrap_err().kind();
        assert_eq!(kind(&[entries[0].replace("one", "won")]), ErrorKind::Corrupt);
        assert_eq!(kind(&entries[1..]), ErrorKind::Corrupt);
        assert_eq!(kind(&["3 of a kind that is yet to come".into()]), ErrorKind::NewerFormat);
    }

    #[test]
    fn no_entry_with_a_right_checksum_makes_a_panic() {
        flyball_tests::fuzz::fuzz(&["é0123456789\x012,5\x01 and \x0112,30\x01"], |body| {
            Decoder::default().add(&format!("1 {:08x} {body}", checksum(0, body))).is_ok()
        });
    }
}
