//! Tests that span crates. They are in `tests/`.
