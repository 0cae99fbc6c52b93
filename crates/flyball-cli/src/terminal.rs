//! All output goes through here, so that text from users and tools cannot drive the terminal.

use std::io::Write;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use console::style;
use flyball::runtime::{Error, ErrorKind};

/// Shows control characters, but for tabs and line breaks, and those that reorder text, as escapes.
pub(crate) fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || c.is_control() && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The first line of some text, cut to fit in a row.
pub(crate) fn headline(text: &str) -> String {
    let line = plain(text.trim().lines().next().unwrap_or_default());
    console::truncate_str(&line, 160, "…").into_owned()
}

/// Rows under headings, in columns as wide as their widest cells.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = rows.map(|row| row.map(|cell| plain(&cell).replace(['\n', '\t'], " ")));
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned)).chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let pad = |(cell, width)| console::pad_str(cell, width, console::Alignment::Left, None);
        let cells: Vec<_> = row.iter().map(String::as_str).zip(widths).map(pad).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Writes to standard output. A reader that has gone away, like `head`, is no error.
pub(crate) fn print(output: impl AsRef<[u8]>) -> Result<(), Error> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::System, format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<(), Error> {
    let json = serde_json::to_string_pretty(value)
        .map_err(|error| Error::new(ErrorKind::System, error))?;
    print(json + "\n")
}

/// Writes a line to standard error. A run must not stop because nobody is watching.
pub(crate) fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub(crate) fn tell_notes(notes: &[String]) {
    notes.iter().for_each(|note| tell(format_args!("note: {}", plain(note))));
}

pub(crate) fn error(error: &Error) {
    let message = plain(error.message());
    match error.place() {
        None => tell(format_args!("{} {message}", style("error:").red().bold().for_stderr())),
        Some(place) => {
            let snippet =
                Snippet::source(place.text()).path(plain(&place.path().display().to_string()));
            let snippet = snippet.annotation(AnnotationKind::Primary.span(place.span()));
            let renderer = if console::colors_enabled_stderr() {
                Renderer::styled()
            } else {
                Renderer::plain()
            };
            tell(renderer.render(&[Level::ERROR.primary_title(message).element(snippet)]));
        }
    }
    if let Some(hint) = error.hint() {
        tell(format_args!("{} {}", style("hint:").cyan().bold().for_stderr(), plain(hint)));
    }
}
