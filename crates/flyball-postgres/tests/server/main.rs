//! Tests against a real Postgres server. `cargo xtask services postgres` runs them.

mod postgres;
#[path = "../../examples/support_desk/routes.rs"]
mod routes;
#[path = "../../examples/support_desk/service.rs"]
mod service;
#[path = "../../examples/support_desk/ticket.rs"]
mod ticket;
