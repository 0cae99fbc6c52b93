//! The playbook's file.

use std::path::Path;

use flyball_contracts::Playbook;
use flyball_workbench::Role;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

use super::settings::loop_config;
use super::toml_file::{TomlFile, read_text};
use crate::{Error, Result};

/// The playbook's name, at the top of the repository.
pub const PLAYBOOK_FILE: &str = "flyball-playbook.toml";

const MAX_GUIDANCE_BYTES: usize = 16_000;

/// The playbook as it is on disk.
pub(crate) struct PlaybookFile {
    /// `None` if there is no file.
    pub(crate) text: Option<String>,
    pub(crate) playbook: Playbook,
}

impl PlaybookFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self { text: None, playbook: Playbook::default() });
        }
        let text = read_text(path)?;
        Ok(Self { playbook: parse(path, &text)?, text: Some(text) })
    }

    /// The text with a change made, and its comments and layout kept.
    pub(crate) fn text_with(&self, path: &Path, change: &Playbook) -> Result<String> {
        let before = self.text.as_deref().unwrap_or_default();
        let mut document: DocumentMut = before.parse().map_err(Error::input)?;
        // The parser drops a byte order mark, and would put a file's only comments last.
        let mut head =
            if before.starts_with('\u{feff}') { "\u{feff}".to_owned() } else { String::new() };
        if document.is_empty() && !before.trim().is_empty() {
            (head, document) = (format!("{}\n\n", before.trim_end()), DocumentMut::new());
        }
        for (node, text) in change.all_guidance() {
            let value = (!text.trim().is_empty()).then(|| text.into());
            set(document.as_item_mut(), &["guidance", node], value);
        }
        for (key, value) in change.settings() {
            let path: Vec<_> = ["loop"].into_iter().chain(key.split('.')).collect();
            set(
                document.as_item_mut(),
                &path,
                Some(value.to_string().parse().map_err(Error::input)?),
            );
        }
        let text = format!("{head}{document}").replace("\r\n", "\n");
        let text = if before.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        if !parse(path, &text).is_ok_and(|after| after.has(change)) {
            return Err(Error::input(format!(
                "{} is laid out so that it cannot be changed",
                path.display()
            ))
            .with_hint("write its keys without quotes, under [guidance] and [loop]"));
        }
        Ok(text)
    }
}

fn set(table: &mut Item, path: &[&str], value: Option<toml_edit::Value>) {
    let (Some(table), [key, rest @ ..]) = (table.as_table_like_mut(), path) else { return };
    match (rest, value) {
        ([], None) => drop(table.remove(key)),
        ([], Some(mut value)) => {
            let old = table.entry(key).or_insert(Item::None);
            if let Some(old) = old.as_value() {
                *value.decor_mut() = old.decor().clone();
            }
            *old = value.into();
        }
        (_, value) => {
            if !table.contains_key(key) {
                let mut inner = Table::new();
                inner.set_implicit(true);
                table.insert(key, inner.into());
            }
            table.get_mut(key).into_iter().for_each(|inner| set(inner, rest, value.clone()));
        }
    }
}

fn parse(path: &Path, text: &str) -> Result<Playbook> {
    let playbook = TomlFile::new(path, text.to_owned()).parse(&[])?;
    check(&playbook).map_err(|error| error.within(path.display())).map(|()| playbook)
}

/// Fails for guidance that no node would read, and for a setting that the loop refuses.
pub(crate) fn check(playbook: &Playbook) -> Result<()> {
    let nodes: Vec<_> = Role::ALL.iter().map(ToString::to_string).collect();
    for (node, text) in playbook.all_guidance() {
        if !nodes.iter().any(|known| known == node) {
            let hint = format!("use one of {}", nodes.join(", "));
            return Err(Error::input(format!("no step `{node}` takes guidance")).with_hint(hint));
        }
        if text.len() > MAX_GUIDANCE_BYTES {
            let error =
                Error::input(format!("the guidance for {node} is over the limit of 16,000 bytes"));
            return Err(error.with_hint("shorten it"));
        }
    }
    if let Some((key, _)) = playbook.settings().find(|(_, value)| value.is_null()) {
        return Err(Error::input(format!("setting `{key}` has no value")).with_hint("give it one"));
    }
    loop_config(&Value::Null, playbook).map(drop)
}

#[cfg(test)]
#[test]
fn no_text_makes_a_panic_when_it_is_read_or_changed() {
    let change = Playbook::default()
        .with_guidance("plan", "New")
        .unwrap()
        .with_setting("gates.vote.panel", 7.into())
        .unwrap();
    let samples = [
        "# é\n[guidance]\nplan = 'Old' # Why\n[loop]\nmax_retries = 5\n",
        "loop = { gates.vote = { panel = 3 } }\n",
    ];
    flyball_tests::fuzz::fuzz(&samples, |text| {
        let path = Path::new("playbook");
        let file =
            parse(path, text).map(|playbook| PlaybookFile { text: Some(text.into()), playbook });
        file.and_then(|file| file.text_with(path, &change)).is_ok()
    });
}
