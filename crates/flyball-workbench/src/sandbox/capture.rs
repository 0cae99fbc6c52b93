//! Keeping a bounded part of a command's output, with secrets masked.

use std::collections::VecDeque;

const HEAD_BYTES: usize = 4 << 10;
const TAIL_BYTES: usize = 12 << 10;
const MAX_LINE_CHARS: usize = 1000;
/// Masking a shorter value would blot out ordinary words and numbers, and hide nothing.
const MIN_SECRET_BYTES: usize = 4;

/// The start and the end of the output, where the first error and the summary usually are.
#[derive(Default)]
pub(crate) struct Capture {
    /// Each secret with the text that replaces it, longest secret first.
    secrets: Vec<(String, String)>,
    head: String,
    tail: VecDeque<String>,
    tail_bytes: usize,
    dropped: u64,
}

impl Capture {
    /// Output comes a line at a time, so each line of a value is a secret of its own.
    pub(crate) fn masking(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in variables {
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_BYTES);
            secrets.extend(lines.map(|line| (line.to_owned(), format!("[{name}]"))));
        }
        secrets.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
        Self { secrets, ..Self::default() }
    }

    pub(crate) fn push(&mut self, line: &str) {
        let masked = |line: String, (secret, mask): &(String, String)| line.replace(secret, mask);
        let mut line = self.secrets.iter().fold(line.trim_end().to_owned(), masked);
        if let Some((cut, _)) = line.char_indices().nth(MAX_LINE_CHARS) {
            line.replace_range(cut.., "…");
        }
        line.push('\n');
        if self.tail.is_empty() && self.head.len() + line.len() <= HEAD_BYTES {
            return self.head.push_str(&line);
        }
        self.tail_bytes += line.len();
        self.tail.push_back(line);
        while self.tail_bytes > TAIL_BYTES {
            self.tail_bytes -= self.tail.pop_front().map_or(0, |line| line.len());
            self.dropped += 1;
        }
    }

    pub(crate) fn finish(self) -> String {
        let mut text = self.head;
        if self.dropped > 0 {
            text.push_str(&format!("[{} lines left out]\n", self.dropped));
        }
        text.extend(self.tail);
        text.trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_output_keeps_its_ends() {
        let mut capture = Capture::default();
        (0..100_000).for_each(|number| capture.push(&format!("line {number}\n")));
        let text = capture.finish();
        assert!(text.starts_with("line 0\n") && text.ends_with("line 99999"));
        assert!(text.contains("lines left out") && text.len() < 17 << 10);
    }

    #[test]
    fn a_secret_is_masked_even_where_its_line_is_cut() {
        let mut capture =
            Capture::masking([("KEY".into(), "hunter2\nsecond line ".into())].into_iter());
        capture.push(&format!("{}hunter2", "x".repeat(MAX_LINE_CHARS - 3)));
        capture.push("and the second line \n");
        let text = capture.finish();
        assert!(!text.contains("hun") && text.ends_with("and the [KEY]"), "{text}");
    }
}
