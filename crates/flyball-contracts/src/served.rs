use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::text::Text;

/// The model that answered. The caller sets it; a model never names itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Served {
    provider: Text,
    family: Text,
    generation: Text,
    tier: Tier,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variant: Option<Text>,
}

/// The size of a model within its generation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tier {
    /// The provider's most capable model.
    Frontier,
    /// A large model.
    Large,
    /// A model of middling size.
    Medium,
    /// A small model.
    Small,
}

impl Served {
    /// Fails if a name is empty.
    pub fn new(
        provider: impl Into<String>,
        family: impl Into<String>,
        generation: impl Into<String>,
        tier: Tier,
    ) -> Result<Self> {
        Ok(Self {
            provider: Text::new("a provider", provider)?,
            family: Text::new("a model family", family)?,
            generation: Text::new("a model generation", generation)?,
            tier,
            variant: None,
        })
    }

    /// Names a variant, which is no part of the class. Fails if the name is empty.
    pub fn with_variant(self, variant: impl Into<String>) -> Result<Self> {
        Ok(Self { variant: Some(Text::new("a model variant", variant)?), ..self })
    }

    /// Who serves the model.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// The model's family.
    pub fn family(&self) -> &str {
        &self.family
    }

    /// A label for the generation. Labels have no order.
    pub fn generation(&self) -> &str {
        &self.generation
    }

    /// The model's size.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// The variant, if one was named.
    pub fn variant(&self) -> Option<&str> {
        self.variant.as_deref()
    }

    /// The model without its variant. Models of one class tend to make the same mistakes.
    pub fn class(&self) -> Self {
        Self { variant: None, ..self.clone() }
    }
}

impl fmt::Display for Served {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/", self.provider(), self.family(), self.generation())?;
        self.tier.serialize(&mut *f)?;
        self.variant().map_or(Ok(()), |variant| write!(f, "/{variant}"))
    }
}
