//! The example with which the crate's documentation opens.

include!("../../../src/example.rs.in");

#[test]
#[ignore = "needs a Temporal server: cargo xtask services temporal"]
fn runs() {
    main().unwrap();
}
