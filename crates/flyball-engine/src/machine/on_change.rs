use serde::{Deserialize, Serialize};

/// What to do when a call that has a recorded result is made again with another request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OnChange {
    /// Fail with an error that stops the run.
    #[default]
    Stop,
    /// Return the recorded result all the same.
    Keep,
    /// Make the call again, and pay again.
    PayAgain,
}
