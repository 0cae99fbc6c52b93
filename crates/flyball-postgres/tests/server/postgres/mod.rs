mod example;
mod leases;
mod schema;

use std::time::Duration;

use flyball_postgres::{PostgresStore, Settings};

async fn connect(url: &str, lease_seconds: u64) -> PostgresStore {
    let settings = Settings::new(url).unwrap().with_lease(Duration::from_secs(lease_seconds));
    PostgresStore::connect_with(settings).await.unwrap()
}

/// Waits for something that a host does in its own time.
async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..1200 {
        if let Some(found) = look().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("it did not happen within a minute");
}
