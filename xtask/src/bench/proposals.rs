//! A page of proposals from a small store and from a large one, in the same run.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use flyball_contracts::ProposalStatus::{Approved, PendingReview};
use flyball_proposals::{ProposalStore, Query};
use serde_json::{Value, json};

const SIZES: [i64; 2] = [1000, 100_000];
const ROUNDS: usize = 501;

pub(super) fn run(dir: &Path) -> Result<Value> {
    let stores = SIZES.iter().map(|size| filled(&dir.join(format!("{size}.db")), *size));
    let stores = stores.collect::<Result<Vec<_>>>()?;
    let open = Query::new().with_status(PendingReview).with_status(Approved);
    let mut result = json!({"shape": "proposals", "sizes": SIZES});
    for (name, query, is_deep) in [
        ("first", Query::new(), false),
        ("middle", Query::new(), true),
        ("open_middle", open, true),
    ] {
        let mut times = [Vec::new(), Vec::new()];
        for index in [0, 1].into_iter().cycle().take(2 * ROUNDS) {
            let query =
                if is_deep { query.clone().with_after(SIZES[index] / 2) } else { query.clone() };
            let began = Instant::now();
            ensure!(stores[index].page(&query)?.entries.len() == 50);
            times[index].push(began.elapsed());
        }
        let [small, large] =
            times.map(|mut times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64());
        result[name] = json!({"micros": [(small * 1e6).round(), (large * 1e6).round()], "ratio": (large / small * 100.0).round() / 100.0});
    }
    Ok(result)
}

/// Half of the proposals share one moment, which is the hard case for paging.
fn filled(path: &Path, size: i64) -> Result<ProposalStore> {
    let store = ProposalStore::open(path)?;
    rusqlite::Connection::open(path)?.execute(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
         INSERT INTO improvement_proposals
         SELECT n, json_object('log', hex(randomblob(200))), '{}', '{}', '{}',
                CASE n % 4 WHEN 0 THEN 'pending_review' WHEN 1 THEN 'approved' ELSE 'rejected' END,
                CASE WHEN n BETWEEN ?1 / 4 AND ?1 * 3 / 4 THEN ?1 / 2 ELSE n END
         FROM numbers",
        [size],
    )?;
    Ok(store)
}
