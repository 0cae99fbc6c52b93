//! Improvement proposals: a store that enforces their life cycle and keeps who changed what and why,
//! and the statistics that say whether a change helped.
//!
//! ```
//! # #[cfg(feature = "sqlite")] {
//! use flyball_proposals::contracts::{Proposal, ProposalStatus, Timestamp};
//! use flyball_proposals::{ErrorKind, Note, ProposalStore};
//!
//! let store = ProposalStore::open(":memory:")?;
//! let now = Timestamp::default();
//! let id = store.record(&Proposal::new(now), None, &Note::new("the nightly job", now))?;
//!
//! let note = Note::new("the reviewer", now).with_why("it passed its trial");
//! let too_soon = store.set_status(id, ProposalStatus::Applied, &note).unwrap_err();
//! assert_eq!(too_soon.kind(), ErrorKind::IllegalChange);
//! store.set_status(id, ProposalStatus::Approved, &note)?;
//! assert_eq!(store.history(id)?.len(), 2);
//! # }
//! # Ok::<(), flyball_proposals::Error>(())
//! ```
//!
//! The store needs the default feature `bundled`, which compiles SQLite in, or `sqlite`, which links
//! the system's.

mod entry;
mod error;
mod sequential;
mod statistics;
#[cfg(feature = "sqlite")]
mod store;
mod trial;

pub use entry::{Change, Entry, Note, Transition};
pub use error::{Error, ErrorKind};
pub use flyball_contracts as contracts;
pub use sequential::SequentialTest;
pub use statistics::{Advantage, Comparison, Effect};
#[cfg(feature = "sqlite")]
pub use store::{Imported, Page, ProposalStore, Query};
pub use trial::{Arm, Dropped, Pair, Trial};
