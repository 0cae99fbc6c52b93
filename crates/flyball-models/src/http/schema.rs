//! Schemas: the part that every provider takes, and checking a reply against the whole.

use serde_json::{Map, Value, json};

use crate::{Error, Result};

const MAX_FLAWS: usize = 5;
const MAX_FLAW_CHARS: usize = 300;

/// The schema with only the keywords that all providers accept. The rest become part of the
/// description, so the model still reads them.
pub(super) fn portable(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else { return schema.clone() };
    let (mut kept, mut dropped) = (Map::new(), Vec::new());
    for (keyword, value) in keywords {
        let (keyword, value) = match (keyword.as_str(), value) {
            ("type" | "required" | "enum" | "const" | "description" | "$ref", _) => {
                (keyword.as_str(), value.clone())
            }
            ("items", _) => ("items", portable(value)),
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                let named = named.iter().map(|(name, schema)| (name.clone(), portable(schema)));
                (keyword.as_str(), named.collect())
            }
            ("anyOf" | "oneOf", Value::Array(choices)) => {
                ("anyOf", choices.iter().map(portable).collect())
            }
            ("$schema" | "$id" | "title" | "additionalProperties", _) => continue,
            _ => {
                dropped.push(format!("{keyword}: {value}"));
                continue;
            }
        };
        kept.insert(keyword.to_owned(), value);
    }
    if !dropped.is_empty() {
        let description = schema["description"].as_str().unwrap_or_default();
        let description = format!("{description} ({})", dropped.join(", "));
        kept.insert("description".into(), description.trim().into());
    }
    if kept.contains_key("properties") {
        kept.insert("additionalProperties".into(), json!(false));
    }
    Value::Object(kept)
}

/// The schema as both of OpenAI's APIs take it.
pub(super) fn for_openai(schema: &Value) -> Value {
    let schema = portable(schema);
    json!({"name": "reply", "strict": is_strict(&schema), "schema": schema})
}

/// Whether OpenAI can enforce a portable schema: its root is an object, and every object lists its
/// properties and requires them all.
fn is_strict(schema: &Value) -> bool {
    fn requires_all(schema: &Value) -> bool {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let is_whole = match schema["properties"].as_object() {
            Some(properties) => properties.keys().all(|name| required.iter().any(|it| it == name)),
            None => schema["type"] != "object",
        };
        let named = ["properties", "$defs", "definitions"].into_iter();
        let named = named.filter_map(|keyword| schema[keyword].as_object()).flat_map(Map::values);
        let choices = schema["anyOf"].as_array().into_iter().flatten();
        is_whole && named.chain(choices).chain(schema.get("items")).all(requires_all)
    }
    schema["type"] == "object" && requires_all(schema)
}

pub(super) struct Validator(jsonschema::Validator);

impl Validator {
    pub(super) fn new(schema: &Value) -> Result<Self> {
        let invalid = |error| Error::invalid(format!("the request's schema is not valid: {error}"));
        jsonschema::validator_for(schema).map(Self).map_err(invalid)
    }

    /// How a value breaks the schema, if it does.
    pub(super) fn flaw(&self, value: &Value) -> Option<String> {
        let flaws = self.0.iter_errors(value).take(MAX_FLAWS).map(|error| {
            let flaw = format!("at ${}: {}", error.instance_path(), error.masked());
            flaw.chars().take(MAX_FLAW_CHARS).collect::<String>()
        });
        Some(flaws.collect::<Vec<_>>().join("; ")).filter(|flaws| !flaws.is_empty())
    }
}
