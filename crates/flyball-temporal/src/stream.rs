//! Items of any size, sent in chunks that may be lost or come twice.

use flyball_engine::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::chunk::Chunk;

/// Neither JSON nor a journal's entry holds this character.
const END: char = '\x1e';

/// What has been said, from the first byte that is not known to have arrived.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outbox {
    acknowledged: usize,
    text: String,
}

impl Outbox {
    pub(crate) fn of(value: &impl Serialize) -> Result<Self> {
        let mut outbox = Self::default();
        outbox.push_json(value).map(|()| outbox)
    }

    pub(crate) fn push(&mut self, item: &str) {
        self.text.push_str(item);
        self.text.push(END);
    }

    pub(crate) fn push_json(&mut self, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value);
        json.map(|json| self.push(&json)).map_err(|e| Error::new(ErrorKind::InvalidInput, e))
    }

    /// Forgets the first `received` bytes of all that was ever said.
    pub(crate) fn acknowledge(&mut self, received: usize) {
        let new = received.saturating_sub(self.acknowledged);
        if self.text.is_char_boundary(new) {
            self.text.drain(..new);
            self.acknowledged += new;
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn has_more_than(&self, received: usize) -> bool {
        self.acknowledged + self.text.len() > received
    }

    /// The first of what has not been acknowledged.
    pub(crate) fn next(&self, room: usize) -> Chunk {
        Chunk::cut(&self.text, self.acknowledged, room)
    }

    pub(crate) fn after(&self, received: usize, room: usize) -> Option<Chunk> {
        let rest = self.text.get(received.checked_sub(self.acknowledged)?..)?;
        Some(Chunk::cut(rest, received, room))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inbox {
    received: usize,
    unfinished: String,
}

impl Inbox {
    pub(crate) fn received(&self) -> usize {
        self.received
    }

    pub(crate) fn len(&self) -> usize {
        self.unfinished.len()
    }

    /// The items that this chunk completes. What has come before is passed over.
    pub(crate) fn accept(&mut self, chunk: Chunk) -> Result<Vec<String>> {
        let gap = || Error::new(ErrorKind::Corrupt, "a part of the run came out of order");
        let known = self.received.checked_sub(chunk.offset).ok_or_else(gap)?;
        let text = chunk.into_text()?;
        let new = text.get(known.min(text.len())..).ok_or_else(gap)?;
        self.received += new.len();
        let mut items = Vec::new();
        for piece in new.split_inclusive(END) {
            self.unfinished.push_str(piece.trim_end_matches(END));
            items.extend(piece.ends_with(END).then(|| std::mem::take(&mut self.unfinished)));
        }
        Ok(items)
    }

    pub(crate) fn accept_json<T: DeserializeOwned>(&mut self, chunk: Chunk) -> Result<Vec<T>> {
        let parse = |item: &String| {
            serde_json::from_str(item).map_err(|error| {
                let why = format!("a message cannot be read ({error}); use one release throughout");
                Error::new(ErrorKind::Corrupt, why)
            })
        };
        self.accept(chunk)?.iter().map(parse).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_arrive_once_and_whole_when_chunks_and_receipts_are_lost() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut outbox, mut inbox) = (Outbox::default(), Inbox::default());
            let (mut sent, mut arrived) = (Vec::new(), Vec::<String>::new());
            while sent.len() < 6 || outbox.len() > 0 {
                if sent.len() < 6 {
                    let noise: String =
                        (0..random.usize(..2000)).map(|_| random.char(..)).collect();
                    sent.push(noise + &"é\x1e".repeat(random.usize(..3000)));
                    outbox.push_json(&sent.last()).unwrap();
                }
                let room = random.usize(100..3000);
                let chunk = outbox.next(room);
                assert!(chunk.size() <= room, "seed {seed}");
                if random.bool() {
                    arrived.extend(inbox.accept_json(chunk).unwrap());
                }
                if random.bool() {
                    outbox.acknowledge(inbox.received());
                }
            }
            assert_eq!(arrived, sent, "seed {seed}");
        }
    }
}
