//! Runs files of conformance cases. The cases use their own names for things, which are translated.

mod config;
mod import;
mod replies;
mod steps;
mod votes;
mod work_loop;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Kind {
    Loop,
    Votes,
    Steps,
    Replies,
    /// A store of proposals, with what it should hold in a .json file beside it
    Import,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    input: Value,
    expect: Value,
}

/// Returns whether every case passed.
pub(crate) fn run(kind: Kind, file: &Path) -> Result<bool> {
    let run_case = match kind {
        Kind::Loop => work_loop::run,
        Kind::Votes => votes::run,
        Kind::Steps => steps::run,
        Kind::Replies => replies::run,
        Kind::Import => {
            let passed =
                import::run(file).inspect_err(|error| println!("FAILED: {error:#}")).is_ok();
            println!("passed {} of 1", u8::from(passed));
            return Ok(passed);
        }
    };
    let cases = read(file)?;

    let mut passed = 0;
    for Case { name, input, expect } in &cases {
        match run_case(input).and_then(|actual| compare("expect", expect, &actual)) {
            Ok(()) => passed += 1,
            Err(error) => println!("FAILED {name}: {error:#}"),
        }
    }
    println!("passed {passed} of {}", cases.len());
    Ok(passed == cases.len())
}

fn read(file: &Path) -> Result<Vec<Case>> {
    let text = std::fs::read_to_string(file).with_context(|| file.display().to_string())?;
    let cases = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    let cases: Vec<Case> =
        cases.collect::<Result<_, _>>().with_context(|| file.display().to_string())?;
    ensure!(!cases.is_empty(), "{} has no cases", file.display());
    Ok(cases)
}

/// The only fields that a case may leave out.
const OPTIONAL: [&str; 2] = ["spend", "executors"];

fn compare(path: &str, expected: &Value, actual: &Value) -> Result<()> {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            let extra = actual.keys().filter(|key| !OPTIONAL.contains(&key.as_str()));
            expected.keys().chain(extra).try_for_each(|key| {
                let [expected, actual] =
                    [expected, actual].map(|map| map.get(key).unwrap_or(&Value::Null));
                compare(&format!("{path}.{key}"), expected, actual)
            })
        }
        (Value::Array(expected), Value::Array(actual)) if expected.len() == actual.len() => {
            let mut pairs = expected.iter().zip(actual).enumerate();
            pairs.try_for_each(|(index, (a, b))| compare(&format!("{path}[{index}]"), a, b))
        }
        _ => {
            let is_close =
                expected.as_f64().zip(actual.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-9);
            ensure!(
                is_close || expected == actual,
                "{path} is {expected}, but the result is {actual}"
            );
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::compare;

    #[test]
    fn a_wrong_missing_or_extra_field_fails() {
        let expected = json!({"a": [1, {"b": 0.5}]});
        assert!(compare("", &expected, &json!({"a": [1.0, {"b": 0.5}], "spend": 1})).is_ok());
        for actual in [
            json!({"a": [1, {"b": 0.6}]}),
            json!({"a": [1]}),
            json!({"a": [1, {"b": 0.5, "c": 1}]}),
        ] {
            assert!(compare("", &expected, &actual).is_err(), "{actual}");
        }
    }
}
