//! The store that users see: it reads for itself, and hands its writes to the two writers.

mod pools;
mod runs;

use std::fmt;
use std::sync::Arc;

use flyball_engine::{Error, ErrorKind, Result};
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use crate::connection::{Line, Server};
use crate::{Settings, schema};

/// Runs and [pools](flyball_engine::pools::Pools::new) in one schema of a Postgres database. Clones share
/// up to four connections.
///
/// Writes that wait at the same time are committed as a group, and are tried again while the server is
/// away. A process keeps its runs by renewing a [lease](Settings::with_lease) on the database's clock. If
/// it cannot, its drivers stop before they make another call, and other hosts take the runs over.
///
/// It needs a tokio runtime, and connections of its own: a pooler must be in session mode.
#[derive(Clone)]
pub struct PostgresStore(Arc<Inner>);

struct Inner {
    server: Arc<Server>,
    runs: crate::runs::Writer,
    pools: crate::pools::Writer,
    reader: Line,
    /// For what may take long, so that it holds up no driver.
    bulk_reader: Line,
}

impl PostgresStore {
    /// Connects to a [URL](Settings::new), and creates the schema `flyball` or brings it up to date.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::connect_with(Settings::new(url)?).await
    }

    /// Like [`connect`](Self::connect), but with settings. A schema that is newer or another program's is refused, and left as it is.
    pub async fn connect_with(settings: Settings) -> Result<Self> {
        let server = Server::new(settings)?;
        schema::migrate(&server).await?;
        Ok(Self(Arc::new(Inner {
            runs: crate::runs::Writer::start(&server),
            pools: crate::pools::Writer::start(&server),
            reader: Line::listening(&server),
            bulk_reader: Line::new(&server),
            server,
        })))
    }

    /// The value of one of the server's settings on the store's connections, such as `synchronous_commit`.
    #[doc(hidden)]
    pub async fn setting(&self, name: &str) -> Result<String> {
        get(&self.0.reader.query(("SELECT current_setting($1)", &[&name])).await?[0], 0)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.0.server.settings).finish()
    }
}

fn get<'a, T: FromSql<'a>>(row: &'a Row, column: usize) -> Result<T> {
    row.try_get(column)
        .map_err(|error| Error::new(ErrorKind::Corrupt, crate::error::describe(&error)))
}

fn pairs(rows: &[Row]) -> Result<Vec<(String, String)>> {
    rows.iter().map(|row| Ok((get(row, 0)?, get(row, 1)?))).collect()
}
