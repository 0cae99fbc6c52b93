use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Result};

/// A tool, as it is described to a model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct ToolSpec {
    name: String,
    description: String,
    parameters: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    name: String,
    description: String,
    parameters: Value,
}

impl ToolSpec {
    /// Fails unless the name matches `[A-Za-z0-9_-]{1,64}`, which is what providers accept, and
    /// `parameters` is an object (a JSON Schema).
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
    ) -> Result<Self> {
        let name = name.into();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(allowed) {
            return Err(Error::new(format!(
                "{name:?} cannot name a tool; use 1 to 64 letters, digits, `_` or `-`"
            )));
        }
        if !parameters.is_object() {
            return Err(Error::new(format!(
                "the parameters of tool `{name}` must be a JSON Schema object"
            )));
        }
        Ok(Self { name, description: description.into(), parameters })
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tool does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }
}

impl TryFrom<Unchecked> for ToolSpec {
    type Error = Error;

    fn try_from(tool: Unchecked) -> Result<Self> {
        Self::new(tool.name, tool.description, tool.parameters)
    }
}
