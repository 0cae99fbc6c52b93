//! A co-worker with no model that watches a folder, and tells of each lock file in it once.

#![expect(clippy::print_stdout, reason = "an example")]

use std::path::PathBuf;

use flyball_coworker::{
    BoxError, Code, Coworker, Delivery, Entry, Inbox, Message, Settings, Source, Sources,
    WallClock, async_trait,
};

struct Locks(PathBuf);

#[async_trait]
impl Sources for Locks {
    async fn entries(&self) -> Result<Vec<Entry>, BoxError> {
        let mut entries = Vec::new();
        for file in self.0.read_dir()? {
            let name = file?.file_name().to_string_lossy().into_owned();
            if name.ends_with(".lock") {
                // The version says what makes it news, so it holds no age or count.
                entries.push(Entry::new(
                    Source::new("lock", &name, "left")?,
                    format!("{name} was left behind."),
                ));
            }
        }
        Ok(entries)
    }
}

struct Terminal;

#[async_trait]
impl Delivery for Terminal {
    async fn deliver(&self, message: &Message) -> Result<(), BoxError> {
        println!("{:?}, from {:?}", message.draft.title, message.draft.sources);
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let coworker = Coworker::new(
        Inbox::open(folder.path().join("inbox.db"))?,
        WallClock::new(),
        Settings::new(),
    )
    .with_sources(Locks(folder.path().into()))
    .with_delivery(Terminal);

    // A real program calls `coworker.watch`, which keeps to the interval.
    assert_eq!(coworker.review_now().await?.code, Code::NoKnowledge);
    std::fs::write(folder.path().join("deploy.lock"), "")?;
    assert_eq!(coworker.review_now().await?.code, Code::Delivered);
    assert_eq!(coworker.review_now().await?.code, Code::NothingChanged);
    Ok(())
}
