//! Counting a panel's ballots into a verdict. All of it is pure.
//!
//! ```
//! use flyball_contracts::Ruling;
//! use flyball_engine::vote::{Ballot, Vote, VoteConfig};
//!
//! let tally = VoteConfig::default().count(&[
//!     Ballot::new("architecture", Vote::Approve, "fits"),
//!     Ballot::new("security", Vote::Reject, "logs the token"),
//!     Ballot::failed("scope", "timed out"),
//! ]);
//! assert_eq!(tally.ruling(), Ruling::Reject);
//! assert_eq!(tally.verdict("task", "vote")?.findings().len(), 2);
//! # Ok::<(), flyball_engine::Error>(())
//! ```

mod ballot;
mod config;
mod tally;
mod track_record;

pub use ballot::{Ballot, Vote};
pub(crate) use config::some;
pub use config::{CorrelationForm, Panel, Strategy, VoteConfig};
pub use tally::{Remark, RemarkKind, Tally};
pub use track_record::{TrackRecord, label_votes};
