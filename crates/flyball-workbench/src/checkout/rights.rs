use crate::agent::Agent;

/// What a command is, which decides what it may do in a run that is confined.
#[derive(Clone, Copy)]
pub(crate) enum Rights<'a> {
    /// The user's own worker, which is never confined.
    User,
    Check,
    Setup,
    Agent(&'a Agent),
}
