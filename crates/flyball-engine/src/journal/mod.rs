//! A run's records as text, in a store or in a file. It must not know how a run is driven.

mod codec;
mod recording;
pub(crate) mod snapshot;
pub(crate) mod stored;

pub use codec::{Decoder, Encoder};
pub use recording::Recording;
