//! The store's pools, whose writes share the commits of its runs.

use async_trait::async_trait;
use flyball_contracts::Timestamp;
use flyball_pools::protocol::{Change, Outcome, Sum, system_time};
use flyball_pools::{Error, ErrorKind, PoolStore, Result, SpendQuery, sqlite};

use super::SqliteStore;

#[async_trait]
impl PoolStore for SqliteStore {
    async fn change(&self, change: Change) -> Outcome {
        let write = self.worker.write(move |db| Ok(sqlite::change(db, &change, system_time())?));
        write.await.map_err(failed)?
    }

    async fn remove_pool(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.worker.write(move |db| Ok(sqlite::remove(db, &name)?)).await.map_err(failed)
    }

    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> Result<(Timestamp, Vec<(String, String)>)> {
        let names = names.map(<[_]>::to_vec);
        let read = self.worker.read(move |db| Ok(sqlite::balances(db, names.as_deref())?));
        read.await.map(|rows| (system_time(), rows)).map_err(failed)
    }

    async fn booked(&self, run: &str) -> Result<u64> {
        let run = run.to_owned();
        self.worker.read(move |db| Ok(sqlite::cursor(db, &run)?.booked)).await.map_err(failed)
    }

    async fn sums(&self, query: &SpendQuery) -> Result<Vec<Sum>> {
        let query = query.clone();
        self.worker.read(move |db| Ok(sqlite::sums(db, &query)?)).await.map_err(failed)
    }
}

fn failed(error: crate::Error) -> Error {
    match error.kind() {
        crate::ErrorKind::Corrupt => Error::new(ErrorKind::Corrupt, error),
        _ => Error::new(ErrorKind::Storage, error),
    }
}
