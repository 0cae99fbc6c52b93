//! Prices, cost bounds and clients for language models.
//!
//! A [`Price`] needs no HTTP, so it can meter a client of your own: reserve its
//! [bound](Price::bound) before a call, and charge the [cost](Price::cost) of the usage afterwards.
//!
//! ```
//! use flyball_models::{Api, Price};
//! use serde_json::json;
//!
//! let price = Price::listed("anthropic", "claude-sonnet-5-6")?;
//! let request = json!({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 100});
//! let bound = price.bound(&request, 100)?;
//!
//! let usage = Api::Anthropic.usage(&json!({"input_tokens": 1000, "output_tokens": 100}));
//! let cost = price.cost(usage.unwrap())?;
//! assert_eq!(cost.to_string(), "$0.003 and 1100 tokens");
//! assert!(cost.usd() <= bound.usd());
//! # Ok::<(), flyball_models::Error>(())
//! ```
//!
//! The default feature `http` adds `HttpModel`, a [`Model`](flyball_contracts::model::Model) for
//! servers with either of OpenAI's APIs, or with Anthropic's. It needs a tokio runtime.

// Some items are public only for the meter, which reaches them through the HTTP client's module.
#![cfg_attr(not(feature = "http"), allow(unreachable_pub))]

mod api;
mod endpoint;
mod error;
#[cfg(feature = "http")]
mod http;
mod price;
mod price_list;
mod providers;
mod rates;
mod recent_prices;

pub use api::Api;
pub use endpoint::{CapField, Endpoint};
pub use error::{Error, ErrorKind};
pub use flyball_contracts as contracts;
#[cfg(feature = "http")]
pub use http::HttpModel;
#[cfg(feature = "http")]
#[doc(hidden)]
pub use http::metering;
pub use price::Price;
pub use price_list::PriceList;
pub use rates::Rates;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
