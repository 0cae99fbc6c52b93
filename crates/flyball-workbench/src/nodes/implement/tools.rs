//! The built-in implementer's tools.

use std::fmt::Write;

use flyball_contracts::model::ToolCall;
use flyball_contracts::{Spend, ToolSpec};
use flyball_engine::{Call, OnChange, Permit};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::Instrument;

use super::Work;
use crate::Result;
use crate::git::{Answer, Draft, RepoPath};
use crate::model::{bullets, clip};
use crate::spec::protect;

const MAX_LINE_BYTES: usize = 1000;

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
enum Tool {
    List { path: Option<String> },
    Search { text: String, path: Option<String> },
    Read { path: String, from_line: Option<usize> },
    Edit { path: String, old: String, new: String },
    Write { path: String, content: String },
    Delete { path: String },
    RunChecks {},
}

pub(super) fn specs() -> Result<Vec<ToolSpec>> {
    let spec = |name, description, required: &[&str], optional: &[&str]| {
        let kind = |name| if name == "from_line" { "integer" } else { "string" };
        let names = required.iter().chain(optional);
        let properties: Value = names.map(|name| (*name, json!({"type": kind(*name)}))).collect();
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        Ok(ToolSpec::new(name, description, parameters)?)
    };
    [
        spec("list", "List the files under a folder.", &[], &["path"]),
        spec("search", "Find the lines that hold this exact text.", &["text"], &["path"]),
        spec("read", "Read a file.", &["path"], &["from_line"]),
        spec(
            "edit",
            "Replace `old`, which must occur exactly once, with `new`.",
            &["path", "old", "new"],
            &[],
        ),
        spec("write", "Create or replace a whole file.", &["path", "content"], &[]),
        spec("delete", "Delete a file.", &["path"], &[]),
        spec("run_checks", "Run the checks on the files as they are now.", &[], &[]),
    ]
    .into_iter()
    .collect()
}

impl Work<'_> {
    /// What to tell the model, in at most about `max_bytes`.
    pub(super) async fn use_tool(
        &self,
        draft: &mut Draft<'_>,
        call: &ToolCall,
        max_bytes: usize,
    ) -> Result<String> {
        let tool = Tool::deserialize(json!({"name": call.name(), "arguments": call.arguments()}));
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format!("execute_tool {:.40}", call.name()),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = call.name(),
            gen_ai.tool.call.id = call.id(),
        );
        let answer = match tool {
            Ok(tool) => self.run_tool(draft, tool, max_bytes).instrument(span).await?,
            Err(_) if !call.arguments().is_object() => {
                Err("the arguments are not a JSON object".into())
            }
            Err(error) => Err(format!("the call is malformed: {error}")),
        };
        Ok(clip(&answer.unwrap_or_else(|fault| format!("Error: {fault}")), max_bytes))
    }

    async fn run_tool(
        &self,
        draft: &mut Draft<'_>,
        tool: Tool,
        max_bytes: usize,
    ) -> Answer<String> {
        let path = match self.path_of(&tool)? {
            Ok(path) => path,
            Err(fault) => return Ok(Err(fault)),
        };
        let done = |()| "Done.".to_owned();
        let narrow = |_| "narrow it with `path`".to_owned();
        Ok(match tool {
            Tool::List { .. } => Ok(page(&draft.list(path.as_str()).await?, max_bytes, narrow)),
            Tool::Search { text, .. } => {
                draft.search(&text, &path).await?.map(|found| page(&found, max_bytes, narrow))
            }
            Tool::Read { from_line, .. } => draft.read(&path).await?.map(|text| {
                let skipped = from_line.unwrap_or(1).saturating_sub(1);
                let lines: Vec<_> = text.lines().skip(skipped).collect();
                page(&lines, max_bytes, |shown| {
                    format!("read on with from_line {}", skipped + shown + 1)
                })
            }),
            Tool::Edit { old, new, .. } => {
                match draft.read(&path).await?.and_then(|text| replaced(&text, &old, &new)) {
                    Ok(text) => draft.write(&path, &text).await?.map(done),
                    Err(fault) => Err(fault),
                }
            }
            Tool::Write { content, .. } => draft.write(&path, &content).await?.map(done),
            Tool::Delete { .. } => draft.delete(&path).await?.map(done),
            Tool::RunChecks {} => Ok(self.run_checks(&draft.tree).await?),
        })
    }

    fn path_of(&self, tool: &Tool) -> Answer<RepoPath> {
        let (path, changes_it) = match tool {
            Tool::List { path } | Tool::Search { path, .. } => {
                (path.as_deref().unwrap_or(""), false)
            }
            Tool::Read { path, .. } => (path.as_str(), false),
            Tool::Edit { path, .. } | Tool::Write { path, .. } | Tool::Delete { path } => {
                (path.as_str(), true)
            }
            Tool::RunChecks {} => ("", false),
        };
        let protected = protect::matcher(&self.job.frame.rules.protect)?;
        Ok(RepoPath::new(path).and_then(|path| {
            match changes_it && protected.is_match(path.as_str()) {
                true => Err(format!("{} is protected, and must not change", path.as_str())),
                false => Ok(path),
            }
        }))
    }

    /// The only tool whose result is recorded. The others give the same result whenever they run.
    async fn run_checks(&self, tree: &str) -> Result<String> {
        let check = async |permit: Permit| {
            permit.charge(Spend::ZERO);
            let (job, made) = (self.job, self.job.cx.now());
            let commit = job.repository().commit(tree, &[&self.base], "Draft", made).await?;
            let (verdict, _) = job.run_checks(self.task, &commit).await?;
            Result::<_>::Ok(match verdict.ruling().clears() {
                true => "The checks pass.".to_owned(),
                false => bullets(verdict.findings().iter().map(|finding| finding.message())),
            })
        };
        let call = Call::new("checks").on_change(OnChange::PayAgain);
        Ok(self.job.cx.call(call, tree, Spend::ZERO, check).await?)
    }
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
