/// Why a meter cannot be set up. The message holds the cause and the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);
