//! A client for the three APIs. It builds the bodies itself, since a bound must count the very bytes
//! that are sent, and the usage in a broken reply must still be read.
//!
//! `anthropic`, `chat` and `responses` each write one API's requests and read its replies. A stream is
//! first put together as the body that it stands for, so both kinds of reply are read by the same code.

mod anthropic;
mod bound;
mod chat;
mod client;
mod failure;
mod form;
mod json_answer;
mod model;
mod parts;
mod protocol;
mod responses;
mod schema;
mod stream;
mod tariff;
mod transport;

pub use model::HttpModel;

/// What `flyball-meter` shares with this client.
pub mod metering {
    pub use super::bound::MAX_BYTES_A_TOKEN;
    pub use super::client::{builder, cause};
    pub use super::failure::{error_in, finish_in, message_in};
    pub use super::stream::{Assembled, Assembler};
    pub use super::tariff::Tariff;
    pub use super::transport::key_in;
    pub use crate::endpoint::checked_url;
    pub use crate::price::{Cache, MARGIN_TOKENS};
    pub use crate::price_list::provider_at;
}
