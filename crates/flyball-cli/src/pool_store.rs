//! Where the user's pools are kept.

use std::path::PathBuf;

use async_trait::async_trait;
use flyball::contracts::Timestamp;
use flyball::engine::pools::protocol::{Change, Outcome, Sum};
use flyball::engine::pools::{Error, ErrorKind, PoolStore, Pools, Result, SpendQuery};
use flyball::engine::store::SqliteStore;
use tokio::sync::OnceCell;

use crate::folders::user_state;

/// It names a SQLite file, or holds the URL of a Postgres database.
const VARIABLE: &str = "FLYBALL_POOLS";

/// The store is opened when it is first needed, so that a command that needs no pool works without it.
pub(crate) fn pools() -> Pools {
    Pools::new(Lazy(OnceCell::new()))
}

/// The store that the user has named, if any.
pub(crate) fn chosen() -> Option<PathBuf> {
    std::env::var_os(VARIABLE).filter(|it| !it.is_empty()).map(PathBuf::from)
}

struct Lazy(OnceCell<Box<dyn PoolStore>>);

impl Lazy {
    async fn store(&self) -> Result<&dyn PoolStore> {
        let unusable = |why| {
            let message = match chosen() {
                Some(_) => format!("the pools in {VARIABLE} cannot be opened: {why}"),
                None => format!(
                    "the pools cannot be opened: {why} (set {VARIABLE} to keep them elsewhere)"
                ),
            };
            Error::new(ErrorKind::Storage, message)
        };
        Ok(&**self.0.get_or_try_init(open).await.map_err(unusable)?)
    }
}

async fn open() -> Result<Box<dyn PoolStore>, String> {
    let default = || Some(user_state()?.join("pools.db"));
    let path = chosen().or_else(default).ok_or("there is no home folder")?;
    if let Some(url) = path.to_str().filter(|it| it.contains("://")) {
        return connect(url).await;
    }
    if path.is_relative() {
        return Err("each folder would have pools of its own; give the file's whole path".into());
    }
    let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    made.map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(Box::new(SqliteStore::open(path).map_err(|error| error.to_string())?))
}

#[cfg(feature = "postgres")]
async fn connect(url: &str) -> Result<Box<dyn PoolStore>, String> {
    let store = flyball::postgres::PostgresStore::connect(url).await;
    Ok(Box::new(store.map_err(|error| error.to_string())?))
}

#[cfg(not(feature = "postgres"))]
async fn connect(_: &str) -> Result<Box<dyn PoolStore>, String> {
    Err("this flyball was built without Postgres; install it again with `--features postgres`"
        .into())
}

#[async_trait]
impl PoolStore for Lazy {
    async fn change(&self, change: Change) -> Outcome {
        self.store().await?.change(change).await
    }

    async fn remove_pool(&self, name: &str) -> Result<bool> {
        self.store().await?.remove_pool(name).await
    }

    async fn balances(
        &self,
        names: Option<&[String]>,
    ) -> Result<(Timestamp, Vec<(String, String)>)> {
        self.store().await?.balances(names).await
    }

    async fn booked(&self, run: &str) -> Result<u64> {
        self.store().await?.booked(run).await
    }

    async fn sums(&self, query: &SpendQuery) -> Result<Vec<Sum>> {
        self.store().await?.sums(query).await
    }
}
