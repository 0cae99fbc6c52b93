//! What a program that was built without Temporal says.

use flyball::runtime::{Error, ErrorKind, Project, Watch};

use crate::args::{Following, Place, WorkerArgs};

pub(crate) async fn attach(_: Project, _: &Place) -> Result<Project, Error> {
    Err(not_built())
}

pub(crate) fn follow<'a>(watch: Watch<'a>, _: &Following) -> Watch<'a> {
    watch
}

pub(crate) async fn work(_: &Project, _: &WorkerArgs) -> Result<(), Error> {
    Err(not_built())
}

fn not_built() -> Error {
    Error::new(ErrorKind::InvalidInput, "this flyball was built without Temporal")
        .with_hint("install it again with `--features temporal`")
}
