//! The cases' names for the loop's settings.

use serde_json::Value;

/// Their name, and ours.
const NAMES: [(&str, &str); 12] = [
    ("K", "max_replans"),
    ("Kc", "max_retries"),
    ("reviewDrivesIteration", "review_drives_iteration"),
    ("parsimonyDrivesIteration", "parsimony_drives_iteration"),
    ("budgetHeadroomFraction", "budget_headroom_fraction"),
    ("nodeOverrides", "node_overrides"),
    ("escalateOnNoConsensus", "escalate_on_no_consensus"),
    ("precisionWeighted", "precision_weighted"),
    ("correlationAware", "correlation_aware"),
    ("correlationForm", "correlation_form"),
    ("minDistinctClasses", "min_distinct_classes"),
    ("providerDiverse", "provider_diverse"),
];

/// Swaps the two names, so that it is its own inverse and our name in a case stays unknown.
fn swap(key: &str) -> &str {
    let pairs = NAMES.iter().flat_map(|(theirs, ours)| [(theirs, ours), (ours, theirs)]);
    pairs.into_iter().find(|(from, _)| **from == key).map_or(key, |(_, to)| to)
}

pub(super) fn translate(config: &Value) -> Value {
    match config {
        Value::Object(table) => {
            table.iter().map(|(key, value)| (swap(key), translate(value))).collect()
        }
        other => other.clone(),
    }
}

/// The dotted key of a case for one of ours. The cases write an index as one more part.
pub(super) fn their_key(ours: &str) -> String {
    ours.split(['.', '['])
        .map(|part| swap(part.trim_end_matches(']')))
        .collect::<Vec<_>>()
        .join(".")
}
