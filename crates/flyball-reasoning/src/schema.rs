use serde_json::Value;

/// What is wrong with an output, or as an error, with the schema itself.
#[cfg(feature = "schema")]
pub(crate) fn faults(schema: &Value, output: &Value) -> Result<Vec<String>, String> {
    const MAX_FAULTS: usize = 10;
    let validator = jsonschema::validator_for(schema).map_err(|error| {
        format!("it is not valid JSON Schema at ${}: {error}", error.instance_path())
    })?;
    let faults = validator.iter_errors(output).take(MAX_FAULTS);
    Ok(faults.map(|fault| format!("at ${}: {}", fault.instance_path(), fault.masked())).collect())
}

#[cfg(not(feature = "schema"))]
pub(crate) fn faults(_: &Value, _: &Value) -> Result<Vec<String>, String> {
    Err("it cannot be checked; turn on the feature `schema` of flyball-reasoning".to_owned())
}
