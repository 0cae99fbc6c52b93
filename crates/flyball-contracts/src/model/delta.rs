/// A piece of a reply that is still being written. It is for showing, and is never recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the text.
    Text(&'a str),
    /// More of the reasoning, where the provider shows it.
    Reasoning(&'a str),
    /// The model has begun to call the tool of this name.
    ToolCall(&'a str),
    /// More of the JSON of that call's arguments.
    Arguments(&'a str),
}

/// What [`Model::stream`](super::Model::stream) calls with each piece. It must not block.
pub type OnDelta<'a> = &'a mut (dyn FnMut(Delta<'_>) + Send);
