use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// Any serde value, held as JSON text. Clones share the text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Payload(Arc<RawValue>);

impl Payload {
    /// The size of the largest payload: 16 MiB of JSON.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Serializes a value. Fails if it has no JSON form or is larger than [`Payload::MAX_BYTES`].
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let json = serde_json::value::to_raw_value(value)?;
        match json.get().len() {
            ..=Self::MAX_BYTES => Ok(Self(json.into())),
            bytes => Err(Error::new(format!(
                "a value of {bytes} bytes is over the limit of 16 MiB; \
                 store it elsewhere and pass a reference to it"
            ))),
        }
    }

    /// Like [`Payload::new`], with the keys of every object sorted, so that equal values give
    /// equal text whichever features of `serde_json` are on.
    pub fn canonical(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let mut value = serde_json::to_value(value)?;
        value.sort_all_objects();
        Self::new(&value)
    }

    /// Reads the value back.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(self.json())?)
    }

    /// The JSON text.
    pub fn json(&self) -> &str {
        self.0.get()
    }
}

/// JSON's `null`.
impl Default for Payload {
    fn default() -> Self {
        Self(RawValue::NULL.to_owned().into())
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
    }
}

impl Eq for Payload {}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json())
    }
}

/// The first 128 bits of a SHA-256 hash. To fingerprint a value, hash its
/// [canonical](Payload::canonical) JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    /// The fingerprint of these bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::of_parts([bytes.as_ref()])
    }

    /// The fingerprint of these bytes, one part after another.
    #[doc(hidden)]
    pub fn of_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let hash = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
        Self(std::array::from_fn(|index| hash[index]))
    }

    /// Its bits.
    #[doc(hidden)]
    pub fn as_number(self) -> u128 {
        u128::from_be_bytes(self.0)
    }
}

/// 32 hexadecimal digits.
impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.as_number())
    }
}
