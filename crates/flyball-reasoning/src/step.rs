use flyball_contracts::ToolSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, ErrorKind, Result, schema};

/// One step of a piece of reasoning.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Step {
    name: String,
    description: String,
    order: i64,
    required: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    name: String,
    description: String,
    order: i64,
    required: bool,
    schema: Option<Value>,
}

impl Step {
    /// A required step. Steps run in ascending `order`, and ties keep the order given.
    ///
    /// Fails unless the name has 1 to 54 letters, digits, `_` or `-`, as it becomes part of a tool's.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        order: i64,
    ) -> Result<Self> {
        let (name, description) = (name.into(), description.into());
        let step = Self { name, description, order, required: true, schema: None };
        if step.name.is_empty() || step.tool_spec().is_none() {
            let message = format!(
                "{:?} cannot name a step; use 1 to 54 letters, digits, `_` or `-`",
                step.name
            );
            return Err(Error::new(ErrorKind::InvalidStep, message));
        }
        Ok(step)
    }

    /// Says whether the step must be completed, or may be skipped.
    pub fn with_required(self, required: bool) -> Self {
        Self { required, ..self }
    }

    /// Holds the output to a JSON Schema, which also becomes the parameters of the step's tool.
    ///
    /// Fails if it is not a valid schema of an object, or refers to another document.
    pub fn with_schema(self, mut schema: Value) -> Result<Self> {
        let invalid = |why: &str| {
            Error::new(ErrorKind::InvalidStep, format!("the schema of step `{}`: {why}", self.name))
        };
        let kind = schema.as_object_mut().map(|it| it.entry("type").or_insert("object".into()));
        if kind.is_none_or(|kind| kind != "object") {
            return Err(invalid("an output is an object, so its `type` must be \"object\""));
        }
        schema::faults(&schema, &json!({})).map_err(|why| invalid(&why))?;
        Ok(Self { schema: Some(schema), ..self })
    }

    /// Its name, which is compared exactly.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it asks for.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Its place among the steps.
    pub fn order(&self) -> i64 {
        self.order
    }

    /// Whether it cannot be skipped.
    pub fn is_required(&self) -> bool {
        self.required
    }

    /// The schema of its output.
    pub fn schema(&self) -> Option<&Value> {
        self.schema.as_ref()
    }

    pub(crate) fn tool_spec(&self) -> Option<ToolSpec> {
        let open = || json!({"type": "object", "properties": {"result": {"type": "object"}}});
        let description = format!("[Reasoning Step {}] {}", self.order, self.description);
        let parameters = self.schema.clone().unwrap_or_else(open);
        ToolSpec::new(format!("reasoning_{}", self.name), description, parameters).ok()
    }

    /// No output is checked as an empty one.
    pub(crate) fn check(&self, output: Option<&Value>) -> Result<()> {
        let faults = match (output.unwrap_or(&json!({})), &self.schema) {
            (output, _) if !output.is_object() => vec!["it must be a JSON object".to_owned()],
            (output, Some(schema)) => {
                schema::faults(schema, output).unwrap_or_else(|why| vec![why])
            }
            (_, None) => Vec::new(),
        };
        if faults.is_empty() {
            return Ok(());
        }
        let (name, faults) = (&self.name, faults.join("; "));
        let message =
            format!("step `{name}` is not complete; mend its output and send it again: {faults}");
        Err(Error::new(ErrorKind::InvalidOutput, message))
    }
}

impl TryFrom<Unchecked> for Step {
    type Error = Error;

    fn try_from(
        Unchecked { name, description, order, required, schema }: Unchecked,
    ) -> Result<Self> {
        let step = Self::new(name, description, order)?.with_required(required);
        schema.into_iter().try_fold(step, Self::with_schema)
    }
}
