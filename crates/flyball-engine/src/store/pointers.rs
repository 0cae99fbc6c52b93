//! A pointer to a store is a store.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use flyball_contracts::Usd;

use super::{DueQuery, Lease, Store};
use crate::Result;

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        #[async_trait]
        impl<S: Store + ?Sized> Store for $pointer {
            async fn create(&self, run: &str, entry: String, summary: String) -> Result<Lease> {
                S::create(self, run, entry, summary).await
            }

            async fn claim(&self, run: &str) -> Result<Lease> {
                S::claim(self, run).await
            }

            async fn append(
                &self,
                run: &str,
                epoch: u64,
                entry: String,
                summary: Option<String>,
            ) -> Result<()> {
                S::append(self, run, epoch, entry, summary).await
            }

            async fn entries(&self, run: &str) -> Result<Vec<String>> {
                S::entries(self, run).await
            }

            async fn keep_snapshot(&self, run: &str, epoch: u64, snapshot: String) -> Result<()> {
                S::keep_snapshot(self, run, epoch, snapshot).await
            }

            async fn latest(&self, run: &str) -> Result<(Option<String>, Vec<String>)> {
                S::latest(self, run).await
            }

            async fn post(&self, run: &str, position: usize, signal: String) -> Result<()> {
                S::post(self, run, position, signal).await
            }

            async fn signals(&self, run: &str, skip: usize) -> Result<Vec<String>> {
                S::signals(self, run, skip).await
            }

            async fn is_leased(&self, run: &str) -> Result<bool> {
                S::is_leased(self, run).await
            }

            async fn list(&self) -> Result<Vec<(String, String)>> {
                S::list(self).await
            }

            async fn delete(&self, run: &str, epoch: u64) -> Result<()> {
                S::delete(self, run, epoch).await
            }

            async fn release(&self, run: &str, lease: Lease) {
                S::release(self, run, lease).await
            }

            fn watch(&self, run: &str) -> Option<Pin<Box<dyn Future<Output = ()> + Send>>> {
                S::watch(self, run)
            }

            async fn due(&self, due: &DueQuery) -> Result<Vec<(String, String)>> {
                S::due(self, due).await
            }

            async fn awaited_pools(&self) -> Result<BTreeMap<String, Usd>> {
                S::awaited_pools(self).await
            }
        }
    )*};
}

forward!(&S, Box<S>, Arc<S>);
