//! What a run is to do and who does it, both as a caller describes it and as the run stores it.
//!
//! This folder must not know how the work is done: it uses no checkout and asks no model.

mod assignment;
mod case;
mod doubts;
mod order;
mod overrides;
mod part;
pub(crate) mod protect;
mod rules;
mod staff;
pub(crate) mod test_files;
mod to_task;

pub use assignment::Assignment;
pub use case::{Case, CaseRules};
pub(crate) use order::{Frame, renamed};
pub use order::{Lineage, Order};
pub use overrides::Overrides;
pub use part::{Earlier, Item, Part, Terms, Worker};
pub(crate) use part::{Sequel, adopt, adopt_after, check_command};
pub(crate) use rules::{CaseStart, Rules};
pub use staff::{Models, Role, Staff};
