//! The built-in implementer's tools for files.
//!
//! They work on a draft, and give the same result whenever they run, so nothing of them is recorded.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::git::{Answer, Draft, RepoPath};
use crate::model::clip;
use crate::spec::protect::Protected;

const MAX_LINE_BYTES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct List {
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Search {
    text: String,
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    path: String,
    from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Edit {
    path: String,
    old: String,
    new: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteFile {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Delete {
    path: String,
}

pub(super) struct Files<'a> {
    pub(super) draft: Mutex<Draft<'a>>,
    pub(super) protected: Protected,
    /// About the most that a result may take.
    pub(super) page_bytes: usize,
}

/// Unwraps a result whose error is for the model, or else returns that error as the tool's answer.
macro_rules! or_answer {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(fault) => return Ok(Err(fault)),
        }
    };
}

impl Files<'_> {
    pub(super) async fn list(&self, List { path }: List) -> Answer<String> {
        let path = or_answer!(RepoPath::new(&path.unwrap_or_default()));
        let files = self.draft.lock().await.list(path.as_str()).await?;
        Ok(Ok(page(&files, self.page_bytes, narrow)))
    }

    pub(super) async fn search(&self, Search { text, path }: Search) -> Answer<String> {
        let path = or_answer!(RepoPath::new(&path.unwrap_or_default()));
        let found = or_answer!(self.draft.lock().await.search(&text, &path).await?);
        Ok(Ok(page(&found, self.page_bytes, narrow)))
    }

    pub(super) async fn read(&self, Read { path, from_line }: Read) -> Answer<String> {
        let path = or_answer!(RepoPath::new(&path));
        let text = or_answer!(self.draft.lock().await.read(&path).await?);
        let skipped = from_line.unwrap_or(1).saturating_sub(1);
        let lines: Vec<_> = text.lines().skip(skipped).collect();
        let advice = |shown| format!("read on with from_line {}", skipped + shown + 1);
        Ok(Ok(page(&lines, self.page_bytes, advice)))
    }

    pub(super) async fn edit(&self, Edit { path, old, new }: Edit) -> Answer<String> {
        let (path, mut draft) = (or_answer!(self.changeable(&path)), self.draft.lock().await);
        let text = or_answer!(draft.read(&path).await?);
        Ok(draft.write(&path, &or_answer!(replaced(&text, &old, &new))).await?.map(done))
    }

    pub(super) async fn write(&self, WriteFile { path, content }: WriteFile) -> Answer<String> {
        let path = or_answer!(self.changeable(&path));
        Ok(self.draft.lock().await.write(&path, &content).await?.map(done))
    }

    pub(super) async fn delete(&self, Delete { path }: Delete) -> Answer<String> {
        let path = or_answer!(self.changeable(&path));
        Ok(self.draft.lock().await.delete(&path).await?.map(done))
    }

    fn changeable(&self, path: &str) -> Result<RepoPath, String> {
        let path = RepoPath::new(path)?;
        match self.protected.is_match(path.as_str()) {
            true => Err(format!("{} is protected, and must not change", path.as_str())),
            false => Ok(path),
        }
    }
}

fn done((): ()) -> String {
    "Done.".to_owned()
}

fn narrow(_: usize) -> String {
    "narrow it with `path`".to_owned()
}

/// As many lines as fit. `advice` gets their number, and says how to see the rest.
fn page(lines: &[impl AsRef<str>], max_bytes: usize, advice: impl Fn(usize) -> String) -> String {
    let (mut text, room) = (String::new(), max_bytes.saturating_sub(80));
    for (shown, line) in lines.iter().enumerate() {
        let line = clip(line.as_ref(), MAX_LINE_BYTES.min(room));
        if shown > 0 && text.len() + line.len() >= room {
            let _ = write!(text, "[{} more lines; {}]", lines.len() - shown, advice(shown));
            break;
        }
        let _ = writeln!(text, "{line}");
    }
    if lines.is_empty() { "There is nothing.".to_owned() } else { text }
}

/// A model is shown no carriage returns, so in a file that has them its line breaks get them too.
fn replaced(text: &str, old: &str, new: &str) -> Result<String, String> {
    let has_returns = text.contains("\r\n") && (!old.contains('\n') || !text.contains(old));
    let [old, new] = [old, new].map(|it| match has_returns {
        true => it.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => it.to_owned(),
    });
    match text.matches(&old).count() {
        _ if old.is_empty() => Err("`old` is empty; to make a whole file, use write".to_owned()),
        0 => Err("`old` is not in the file; read it, and copy the text exactly".to_owned()),
        1 => Ok(text.replacen(&old, &new, 1)),
        times => {
            Err(format!("`old` is in the file {times} times; give more of the text around it"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_files_line_breaks_and_needs_one_match() {
        assert_eq!(replaced("a\r\nb\r\n", "a\nb", "a\nc").unwrap(), "a\r\nc\r\n");
        assert_eq!(replaced("a\r\nb\r\n", "b", "b\nc").unwrap(), "a\r\nb\r\nc\r\n");
        assert_eq!(replaced("a\nb\n", "a\nb", "c").unwrap(), "c\n");
        for old in ["", "x", "a"] {
            assert!(replaced("a a", old, "b").is_err(), "{old}");
        }
    }

    #[test]
    fn a_page_fits_and_says_where_to_go_on() {
        let lines: Vec<_> = (1..=100).map(|number| format!("line {number}")).collect();
        let text = page(&lines, 110, |shown| format!("from {}", shown + 1));
        assert_eq!(text, "line 1\nline 2\nline 3\nline 4\n[96 more lines; from 5]");
    }
}
