//! A piece of text that is small enough for Temporal to carry.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flyball_engine::{Error, ErrorKind, Result};
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;
use serde::{Deserialize, Serialize};

/// Text up to this size stays readable in Temporal's own tools.
const MAX_PLAIN_BYTES: usize = 4 << 10;
/// How much text is tried for each byte of room.
const BEST_RATIO: usize = 8;
const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// Counted in the text, so that it does not depend on how the text was packed.
    pub(crate) offset: usize,
    pub(crate) has_more: bool,
    body: Body,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    Text(String),
    Deflated(String),
}

impl Chunk {
    /// As much of `text`, which starts at `offset`, as fits in about `room` bytes.
    pub(crate) fn cut(text: &str, offset: usize, room: usize) -> Self {
        let mut length = room.saturating_mul(BEST_RATIO).min(MAX_TEXT_BYTES);
        loop {
            let piece = &text[..text.floor_char_boundary(length)];
            let body = if piece.len() <= MAX_PLAIN_BYTES.min(room) {
                Body::Text(piece.to_owned())
            } else {
                Body::Deflated(STANDARD.encode(compress_to_vec(piece.as_bytes(), 2)))
            };
            let chunk = Self { offset, has_more: piece.len() < text.len(), body };
            if chunk.size() <= room {
                return chunk;
            }
            length = (piece.len() as f64 * 0.9 * room as f64 / chunk.size() as f64) as usize;
        }
    }

    pub(crate) fn size(&self) -> usize {
        let (Body::Text(text) | Body::Deflated(text)) = &self.body;
        text.len()
    }

    pub(crate) fn into_text(self) -> Result<String> {
        let inflate = |packed| {
            let packed = STANDARD.decode(packed).ok()?;
            String::from_utf8(decompress_to_vec_with_limit(&packed, MAX_TEXT_BYTES).ok()?).ok()
        };
        match self.body {
            Body::Text(text) => Ok(text),
            Body::Deflated(packed) => inflate(packed)
                .ok_or_else(|| Error::new(ErrorKind::Corrupt, "a payload of the run is damaged")),
        }
    }
}
