//! The questions that are open, and the ids that they are given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Address, NodeId};
use crate::{Question, Topic};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Questions {
    open: BTreeMap<String, OpenQuestion>,
    /// How many questions have had each stem of an id.
    counts: BTreeMap<String, u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OpenQuestion {
    pub(crate) node: NodeId,
    pub(crate) asker: Asker,
    pub(crate) question: Question,
}

/// Who takes the answer.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Asker {
    Operation(Address),
    /// The kernel's client asked for itself.
    Client,
}

impl Questions {
    /// A question with the next id for its name, such as `approve:1` or `docs:approve:2`.
    pub(crate) fn draft(&mut self, child: Option<&str>, name: &str, topic: Topic) -> Question {
        let stem = child.map_or_else(|| name.to_owned(), |child| format!("{child}:{name}"));
        let count = self.counts.entry(stem.clone()).or_default();
        *count += 1;
        let (id, child) = (format!("{stem}:{count}"), child.map(str::to_owned));
        Question { id, child, topic, refusal: None, until: None }
    }

    pub(super) fn open(&mut self, open: OpenQuestion) {
        self.open.insert(open.question.id.clone(), open);
    }

    pub(crate) fn close(&mut self, id: &str) -> Option<OpenQuestion> {
        self.open.remove(id)
    }

    pub(crate) fn close_all(&mut self) {
        self.open.clear();
    }

    pub(crate) fn get(&self, id: &str) -> Option<&OpenQuestion> {
        self.open.get(id)
    }

    /// In the order of their ids.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &OpenQuestion> {
        self.open.values()
    }

    /// Whether a question has ever had this id.
    pub(crate) fn was_asked(&self, id: &str) -> bool {
        let Some((stem, number)) = id.rsplit_once(':') else { return false };
        let count = self.counts.get(stem).copied().unwrap_or(0);
        number.parse().is_ok_and(|number| (1..=count).contains(&number))
    }
}
