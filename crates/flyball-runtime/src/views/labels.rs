//! The labels by which a listing tells runs apart without reading their journals.

/// A run whose children are items of a backlog has this one.
pub(crate) const BACKLOG_LABEL: &str = "backlog";
/// It holds the id of the run that a revision was made from.
pub(crate) const REVISES_LABEL: &str = "revises";
