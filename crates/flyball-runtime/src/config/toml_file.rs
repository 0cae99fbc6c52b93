//! Reading a TOML file, with errors that point into it.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::{Error, Place, Result};

const MAX_BYTES: u64 = 4 << 20;

/// Places in a file, each with the keys that belong there.
pub(crate) type Homes = [(&'static str, &'static [&'static str])];

pub(crate) struct TomlFile {
    path: PathBuf,
    text: String,
}

impl TomlFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path, read_text(path)?))
    }

    pub(crate) fn new(path: &Path, text: String) -> Self {
        // A multi-line command would otherwise reach the shell with carriage returns in it.
        Self { path: path.to_owned(), text: text.replace("\r\n", "\n") }
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, homes: &Homes) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let explained = explain(error.message(), homes);
            let pasted = self.text.get(span.start..).and_then(|rest| pasted(rest.lines().next()?));
            let hinted = match pasted {
                Some(hint) if explained.hint().is_none() => explained.with_hint(hint),
                _ => explained,
            };
            hinted.at(self.place(span))
        })
    }

    /// Converts a value, and blames its place in the file if that fails.
    pub(crate) fn convert<T, U, E: Into<Error>>(
        &self,
        value: Spanned<T>,
        convert: impl FnOnce(T) -> Result<U, E>,
    ) -> Result<U> {
        let span = value.span();
        convert(value.into_inner()).map_err(|error| error.into().at(self.place(span)))
    }

    /// Adds each value to a builder.
    pub(crate) fn fold<B, T, E: Into<Error>>(
        &self,
        builder: B,
        values: impl IntoIterator<Item = Spanned<T>>,
        add: impl Fn(B, T) -> Result<B, E>,
    ) -> Result<B> {
        values
            .into_iter()
            .try_fold(builder, |builder, value| self.convert(value, |value| add(builder, value)))
    }

    pub(crate) fn place(&self, span: Range<usize>) -> Place {
        Place { path: self.path.clone(), text: self.text.clone(), span }
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let (mut bytes, shown) = (Vec::new(), path.display());
    let read =
        std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let hint = "check the path; `flyball init` writes a task file to start from";
    read.map_err(|error| Error::input(format!("cannot read {shown}: {error}")).with_hint(hint))?;
    if bytes.len() as u64 > MAX_BYTES {
        let hint = "split the task, or move long commands into scripts";
        return Err(Error::input(format!("{shown} is over the limit of 4 MiB")).with_hint(hint));
    }
    let not_text = |error| {
        Error::input(format!("{shown} is not UTF-8 text ({error})")).with_hint("save it as UTF-8")
    };
    String::from_utf8(bytes).map_err(not_text)
}

/// What a web page or a chat leaves in copied text, and the parser's message does not name.
fn pasted(line: &str) -> Option<&'static str> {
    let hints = [
        ('\u{a0}', "this line has a no-break space; type a plain one"),
        ('“', "this line has typographic quotes; type straight ones"),
    ];
    hints.into_iter().find(|(mark, _)| line.contains(*mark)).map(|(_, hint)| hint)
}

/// Puts serde's words into the words of TOML, and adds the likely fix.
fn explain(message: &str, homes: &Homes) -> Error {
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown field") {
        let key = quoted.next().unwrap_or_default();
        let error = Error::input(format!("unknown key `{key}`"));
        let distance = |known: &&str| {
            let key = key.chars().take(64).collect::<String>().to_lowercase();
            let lacks_ending = known.starts_with(&format!("{key}_"));
            if lacks_ending { 1 } else { strsim::damerau_levenshtein(&key, known) }
        };
        if let Some((home, _)) = homes.iter().find(|(_, keys)| keys.contains(&key)) {
            return error.with_hint(format!("it belongs {home}; move it there"));
        }
        return match quoted.min_by_key(distance) {
            Some(nearest) => error.with_hint(format!("the nearest known key is `{nearest}`")),
            None => error.with_hint("this table takes no keys"),
        };
    }
    if message.starts_with("missing field") {
        let key = quoted.next().unwrap_or_default();
        return Error::input(format!("the key `{key}` is missing"))
            .with_hint(format!("add `{key} = …`"));
    }
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or_default();
    let (expected, hint) = match expected {
        "a sequence" if found.contains("map") => {
            ("a list of tables", "write the header with two brackets, as in [[child]]")
        }
        "a sequence" => ("a list", "put it in brackets, as in [\"cargo test\"]"),
        "f64" => ("a number", "write it with no quotes or unit, as in 2.50"),
        "u32" | "u64" | "usize" if found.contains("`-") => {
            ("a whole number of 0 or more", "leave the minus out")
        }
        "u32" | "u64" | "usize" => {
            ("a whole number of 0 or more", "write it with no quotes or unit, as in 3")
        }
        _ => return Error::input(message),
    };
    Error::input(format!("{}, expected {expected}", found.replace("map", "table"))).with_hint(hint)
}
