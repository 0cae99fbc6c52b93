//! Imports a store of proposals, and compares it with the `.json` file beside it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use flyball_contracts::{Proposal, Timestamp};
use flyball_proposals::{Entry, Note, ProposalStore, Query};
use serde_json::{Value, json};

use super::compare;

pub(super) fn run(file: &Path) -> Result<()> {
    let beside = file.with_extension("json");
    let text = std::fs::read_to_string(&beside).with_context(|| beside.display().to_string())?;
    let expected: Value = serde_json::from_str(&text)?;
    let (store, now) = (ProposalStore::open(":memory:")?, Timestamp::default());
    let note = Note::new("conformance", now);
    store.import(file, &note)?;
    ensure!(store.import(file, &note)?.added.is_empty(), "a second import added proposals");

    let entries =
        |query| Ok(store.page(&query)?.entries.into_iter().collect::<Result<Vec<Entry>, _>>()?);
    let ids = |query| entries(query).map(|it| it.iter().map(|entry| entry.id).collect::<Value>());
    let everything = Query::new().with_limit(u32::MAX);
    let mut proposals: Vec<Entry> = entries(everything.clone())?;
    proposals.sort_by_key(|entry| entry.id);
    // Exactly, as `compare` lets numbers be close.
    ensure!(json!(proposals) == expected["proposals"], "the proposals are {}", json!(proposals));

    for (status, wanted) in expected["by_status"].as_object().context("by_status")? {
        let found: Result<_> =
            ids(everything.clone().with_status(serde_json::from_value(json!(status))?));
        compare(status, wanted, &found?)?;
    }
    for recent in expected["recent"].as_array().context("recent")? {
        let query =
            recent["limit"].as_u64().map_or(Query::new(), |it| Query::new().with_limit(it as u32));
        compare("recent", &recent["ids"], &ids(query)?)?;
    }
    for id in expected["absent_ids"].as_array().context("absent_ids")? {
        ensure!(store.get(id.as_i64().context("an id")?)?.is_none(), "proposal {id} exists");
    }
    compare(
        "next_id",
        &expected["next_id"],
        &store.record(&Proposal::new(now), None, &note)?.into(),
    )
}
