//! Records that are kept as JSON files in the state folder. Each says which format it has.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result, files};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<T> {
    format: u32,
    record: T,
}

/// A folder of records of one kind, numbered from 1.
pub(crate) struct Records(pub(crate) PathBuf);

impl Records {
    /// The numbers in use, highest first.
    pub(crate) fn numbers(&self) -> Result<Vec<u32>> {
        let entries = match std::fs::read_dir(&self.0) {
            Err(error) if error.kind() == NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| Error::io(&self.0, error))?,
        };
        let number = |name: &str| name.strip_suffix(".json")?.parse().ok();
        let mut numbers: Vec<u32> =
            entries.flatten().filter_map(|entry| number(entry.file_name().to_str()?)).collect();
        numbers.sort_by(|a, b| b.cmp(a));
        Ok(numbers)
    }

    pub(crate) fn next_number(&self) -> Result<u32> {
        Ok(self.numbers()?.first().map_or(1, |last| last.saturating_add(1)))
    }

    /// The newest record that `is_wanted`, with its number.
    pub(crate) fn latest<T: DeserializeOwned>(
        &self,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<Option<(u32, T)>> {
        for number in self.numbers()? {
            let record = self.read(number)?;
            if is_wanted(&record) {
                return Ok(Some((number, record)));
            }
        }
        Ok(None)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, number: u32) -> Result<T> {
        let path = self.path(number);
        let bytes = std::fs::read(&path).map_err(|error| Error::io(&path, error))?;
        let file: File<serde_json::Value> =
            serde_json::from_slice(&bytes).map_err(|error| damaged(&path, error))?;
        if file.format > FORMAT {
            let why = format!("a newer Flyball wrote {}", path.display());
            return Err(Error::new(ErrorKind::NewerFormat, why).with_hint("use that one"));
        }
        T::deserialize(file.record).map_err(|error| damaged(&path, error))
    }

    pub(crate) fn write(&self, number: u32, record: &impl Serialize) -> Result<()> {
        let path = self.path(number);
        let text = serde_json::to_string(&File { format: FORMAT, record }).map_err(Error::input)?;
        let made = std::fs::create_dir_all(&self.0);
        made.and_then(|()| files::replace(&path, Some(&text))).map_err(|it| Error::io(&path, it))
    }

    pub(crate) fn remove(&self, number: u32) -> Result<()> {
        let path = self.path(number);
        files::replace(&path, None).map_err(|error| Error::io(&path, error))
    }

    fn path(&self, number: u32) -> PathBuf {
        self.0.join(format!("{number}.json"))
    }
}

fn damaged(path: &Path, error: serde_json::Error) -> Error {
    Error::new(ErrorKind::Corrupt, format!("{} is damaged: {error}", path.display()))
        .with_hint("restore it from a backup, or delete it")
}
