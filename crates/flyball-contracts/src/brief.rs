use serde::{Deserialize, Serialize};

use crate::text::Text;
use crate::{Error, Result};

/// Context for a task, or a plan for it, in sections that can be trimmed to fit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Brief {
    task_id: Text,
    #[serde(default)]
    sections: Vec<Section>,
    #[serde(default)]
    budget: Tokens,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    compiler_version: Option<Text>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tokens {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    allotted: Option<u64>,
    used: u64,
}

impl Brief {
    /// A brief with no sections. Fails if the id is empty.
    pub fn new(task_id: impl Into<String>) -> Result<Self> {
        Ok(Self {
            task_id: Text::new("a brief's task id", task_id)?,
            sections: Vec::new(),
            budget: Tokens::default(),
            compiler_version: None,
        })
    }

    /// Adds a section.
    pub fn with_section(mut self, section: Section) -> Self {
        self.budget.used = self.budget.used.saturating_add(section.tokens);
        self.sections.push(section);
        self
    }

    /// Drops the sections of lowest priority, later ones first, until the rest fit in `tokens`.
    pub fn trimmed_to(mut self, tokens: u64) -> Self {
        let mut ranked: Vec<_> = self.sections.into_iter().enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| b.priority().total_cmp(&a.priority()));
        let mut total = 0_u64;
        ranked.retain(|(_, section)| {
            total = total.saturating_add(section.tokens);
            total <= tokens
        });
        ranked.sort_by_key(|(position, _)| *position);
        self.sections = ranked.into_iter().map(|(_, section)| section).collect();
        let used = self.sections.iter().map(Section::tokens).sum();
        Self { budget: Tokens { allotted: Some(tokens), used }, ..self }
    }

    /// Names what built the brief. Fails if the name is empty.
    pub fn with_compiler_version(self, version: impl Into<String>) -> Result<Self> {
        Ok(Self { compiler_version: Some(Text::new("a compiler version", version)?), ..self })
    }

    /// The task that the brief is for.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// The sections, in order.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// The first section with this name.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name() == name)
    }

    /// The tokens that the brief was allowed, if it was trimmed.
    pub fn allotted_tokens(&self) -> Option<u64> {
        self.budget.allotted
    }

    /// The tokens that the brief takes.
    pub fn used_tokens(&self) -> u64 {
        self.budget.used
    }

    /// What built the brief.
    pub fn compiler_version(&self) -> Option<&str> {
        self.compiler_version.as_deref()
    }
}

/// One part of a [`Brief`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    name: Text,
    content: String,
    tokens: u64,
    priority: Priority,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    provenance: Vec<Source>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    r#ref: Text,
}

impl Section {
    /// A section of priority 0, at an estimated four bytes a token. Fails if the name is empty.
    pub fn new(name: impl Into<String>, content: impl Into<String>) -> Result<Self> {
        let content = content.into();
        Ok(Self {
            name: Text::new("a section's name", name)?,
            tokens: content.len().div_ceil(4) as u64,
            content,
            priority: Priority(0.0),
            provenance: Vec::new(),
        })
    }

    /// Replaces the estimate with a count.
    pub fn with_tokens(self, tokens: u64) -> Self {
        Self { tokens, ..self }
    }

    /// Sets the priority; higher is kept longer. Fails unless it is finite.
    pub fn with_priority(self, priority: f64) -> Result<Self> {
        Ok(Self { priority: priority.try_into()?, ..self })
    }

    /// Names a source of the content. Fails if the reference is empty.
    pub fn with_source(mut self, reference: impl Into<String>) -> Result<Self> {
        self.provenance.push(Source { r#ref: Text::new("a section's source", reference)? });
        Ok(self)
    }

    /// The section's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text. It may be empty.
    pub fn content(&self) -> &str {
        &self.content
    }

    /// The size of the text in tokens.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// Higher is kept longer.
    pub fn priority(&self) -> f64 {
        self.priority.0
    }

    /// Where the content came from.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.provenance.iter().map(|source| &*source.r#ref)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Priority(f64);

impl TryFrom<f64> for Priority {
    type Error = Error;

    fn try_from(value: f64) -> Result<Self> {
        if !value.is_finite() {
            return Err(Error::new(format!("a priority must be finite, not {value}")));
        }
        Ok(Self(value))
    }
}
