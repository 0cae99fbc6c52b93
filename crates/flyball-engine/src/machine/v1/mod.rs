//! The rules of format 1, by which a run that was created in it goes on.
//!
//! There, only calls and questions are recorded, and the machine matches each request of a node with
//! a record as it comes. Temporal re-executes these decisions from its histories, so none may change.

mod matching;
pub(crate) mod message;
mod records;

pub(super) use matching::Waiter;
pub(super) use records::Records;
