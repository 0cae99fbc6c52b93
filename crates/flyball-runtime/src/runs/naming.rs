//! Choosing an id for a new run.

use flyball_workbench::Name;

use super::project::Project;
use crate::Result;
use crate::backend::RunLock;

/// A run's id that nobody else [reserves](Project::reserve_name) while this value lives.
#[derive(Debug)]
pub struct ReservedName {
    name: Name,
    _lock: RunLock,
}

impl ReservedName {
    /// The id.
    pub fn name(&self) -> &Name {
        &self.name
    }
}

impl Project {
    /// A name like `stem` that no run or branch has: `stem`, `stem-2`, and so on.
    pub async fn free_name(&self, stem: &str) -> Result<Name> {
        self.first_free(stem, 1).await.map(|(name, _)| name)
    }

    /// Like [`free_name`](Self::free_name), and kept from other processes that start a run at the same moment.
    pub async fn reserve_name(&self, stem: &str) -> Result<ReservedName> {
        let mut from = 1;
        loop {
            let (name, number) = self.first_free(stem, from).await?;
            // Another run may have come and gone between the look and the lock.
            if let Some(lock) = RunLock::exclusive(self.repository(), &name)?
                && !self.is_taken(&name).await?
            {
                return Ok(ReservedName { name, _lock: lock.share()? });
            }
            from = number + 1;
        }
    }

    async fn first_free(&self, stem: &str, mut number: u64) -> Result<(Name, u64)> {
        let words =
            stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let stem: String = words.collect::<Vec<_>>().join("-").chars().take(50).collect();
        let stem = if stem.is_empty() { "run" } else { &stem };
        loop {
            let name =
                if number == 1 { stem.parse()? } else { format!("{stem}-{number}").parse()? };
            if !self.is_taken(&name).await? {
                return Ok((name, number));
            }
            number += 1;
        }
    }

    async fn is_taken(&self, name: &Name) -> Result<bool> {
        Ok(self.has_remains(name).await? || self.repository().has_branch(name).await?)
    }
}
