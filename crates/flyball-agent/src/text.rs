//! Making text fit.

/// The room for the note that says what was cut.
const NOTE_BYTES: usize = 48;

/// The text, or its start and its end with a note between them.
pub(crate) fn clip(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let half = max_bytes.saturating_sub(NOTE_BYTES) / 2;
    let is_boundary = |at: &usize| text.is_char_boundary(*at);
    let head = (0..=half).rfind(is_boundary).unwrap_or(0);
    let tail = (text.len() - half..text.len()).find(is_boundary).unwrap_or(text.len());
    let (cut, all) = (tail - head, text.len());
    format!("{}\n[{cut} of {all} bytes are cut here]\n{}", &text[..head], &text[tail..])
}

#[cfg(test)]
#[test]
fn a_long_text_keeps_its_ends_and_says_what_was_cut() {
    let text = format!("start {} end", "é".repeat(500));
    assert_eq!(clip(text.clone(), 1010), text);
    assert_eq!(clip(text, 63), "start \n[998 of 1010 bytes are cut here]\né end");
}
