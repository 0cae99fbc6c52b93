//! Reading a file of reasoning steps.

use std::path::Path;

use flyball_reasoning::{Step, Steps};
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::toml_file::{TomlFile, read_text};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    step: Vec<Spanned<Written>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a step, with `name` and `description`")]
struct Written {
    name: String,
    description: String,
    order: Option<i64>,
    required: Option<bool>,
    schema: Option<Value>,
}

/// Reads `[[step]]` tables, or from a file named `*.json`, a list of steps. A step has a `name` and a
/// `description`, and may have `order` (by default its place), `required` (true) and `schema`.
pub fn read_steps(path: impl AsRef<Path>) -> Result<Steps> {
    let path = path.as_ref();
    let text = read_text(path).map_err(|error| {
        error.with_hint("name a UTF-8 file of up to 4 MiB with [[step]] tables")
    })?;
    let in_file = |error: Error| error.within(path.display());
    let steps: Vec<_> = if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
        let list = serde_json::from_str::<Vec<Written>>(text.trim_start_matches('\u{feff}'));
        let list = list.map_err(|error| {
            in_file(Error::input(error).with_hint("write a JSON list of steps"))
        })?;
        (1..)
            .zip(list)
            .map(|(place, step)| step.checked(place).map_err(in_file))
            .collect::<Result<_>>()?
    } else {
        let source = TomlFile::new(path, text);
        let list = (1..).zip(source.parse::<File>(&[])?.step);
        list.map(|(place, step)| source.convert(step, |step| step.checked(place)))
            .collect::<Result<_>>()?
    };
    if steps.is_empty() {
        return Err(in_file(Error::input("there are no steps").with_hint("add one")));
    }
    Steps::new(steps).map_err(|error| in_file(Error::input(error)))
}

impl Written {
    fn checked(self, place: i64) -> Result<Step> {
        let step = Step::new(self.name, self.description, self.order.unwrap_or(place));
        let step = step.map_err(Error::input)?.with_required(self.required.unwrap_or(true));
        match self.schema {
            Some(schema) => step.with_schema(schema).map_err(Error::input),
            None => Ok(step),
        }
    }
}
