//! Tests that span crates are in `tests/`. The examples in the manual are this crate's doctests.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/composing.md")]
#[doc = include_str!("../../docs/coworker.md")]
#[doc = include_str!("../../docs/models.md")]
#[doc = include_str!("../../docs/reasoning.md")]
#[doc = include_str!("../../docs/testing.md")]
#[doc = include_str!("../../docs/tracing.md")]
struct Manual;

#[cfg(feature = "browser")]
pub mod browser;
pub mod server;
pub mod temporal;

/// A port on loopback that nothing listens on.
pub fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0");
    listener.and_then(|it| it.local_addr()).expect("a port").port()
}
