//! A pointer to a model is a model, and one to a clock is a clock.

use std::sync::Arc;

use async_trait::async_trait;

use crate::model::{Model, ModelError, OnDelta, Profile, Reply, Request};
use crate::{Clock, Spend, Timestamp};

macro_rules! forward {
    ($($pointer:ty),*) => {$(
        #[async_trait]
        impl<T: Model + ?Sized> Model for $pointer {
            fn profile(&self) -> Profile {
                T::profile(self)
            }

            fn bound(&self, request: &Request) -> Result<Spend, ModelError> {
                T::bound(self, request)
            }

            async fn complete(&self, request: &Request) -> Result<Reply, ModelError> {
                T::complete(self, request).await
            }

            async fn stream(
                &self,
                request: &Request,
                on_delta: OnDelta<'_>,
            ) -> Result<Reply, ModelError> {
                T::stream(self, request, on_delta).await
            }
        }

        #[async_trait]
        impl<T: Clock + ?Sized> Clock for $pointer {
            fn now(&self) -> Timestamp {
                T::now(self)
            }

            async fn sleep_until(&self, deadline: Timestamp) {
                T::sleep_until(self, deadline).await
            }

            fn lag(&self) -> std::time::Duration {
                T::lag(self)
            }
        }
    )*};
}

forward!(&T, Box<T>, Arc<T>);
