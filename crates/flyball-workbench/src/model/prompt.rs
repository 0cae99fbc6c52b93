//! Text for a model, made to fit a size.

use std::fmt::Write;

const CUT: &str = "\n[…]\n";

/// Titled parts. When they do not all fit, the longest are cut, so that short ones stay whole.
#[derive(Debug, Clone, Default)]
pub(crate) struct Prompt(Vec<(String, String)>);

impl Prompt {
    /// Adds a part, unless its text is blank.
    pub(crate) fn with(mut self, title: impl Into<String>, text: impl AsRef<str>) -> Self {
        let text = text.as_ref().trim_end();
        self.0.extend((!text.is_empty()).then(|| (title.into(), text.to_owned())));
        self
    }

    pub(crate) fn render(&self, max_bytes: usize) -> String {
        let headings: usize = self.0.iter().map(|(title, _)| title.len() + "## \n\n\n".len()).sum();
        let mut sizes: Vec<_> = self.0.iter().map(|(_, text)| text.len()).collect();
        sizes.sort_unstable();
        let (mut left, mut longest) = (max_bytes.saturating_sub(headings), 0);
        for (index, size) in sizes.iter().enumerate() {
            longest = (*size).min(left / (sizes.len() - index)).max(longest);
            left = left.saturating_sub(longest);
        }
        self.0.iter().fold(String::new(), |mut prompt, (title, text)| {
            let _ = write!(prompt, "## {title}\n{}\n\n", clip(text, longest));
            prompt
        })
    }
}

/// The text, or its start and its end.
pub(crate) fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let half = max_bytes.saturating_sub(CUT.len()) / 2;
    let is_boundary = |at: &usize| text.is_char_boundary(*at);
    let head = (0..=half).rfind(is_boundary).unwrap_or(0);
    let tail = (text.len() - half..text.len()).find(is_boundary).unwrap_or(text.len());
    format!("{}{CUT}{}", &text[..head], &text[tail..])
}

/// A list with a dash before each item.
pub(crate) fn bullets(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("- {item}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_parts_give_way_to_short_ones() {
        let prompt = Prompt::default()
            .with("Log", "é".repeat(5000) + "the end")
            .with("Goal", "Fix the sum")
            .with("Nothing", " ")
            .with("Files", "x".repeat(3000));
        for limit in [200, 1001, 7000, 20_000] {
            let text = prompt.render(limit);
            assert!(text.len() <= limit && text.len() + 20 > limit.min(13_000), "{}", text.len());
            assert!(text.contains("the end\n\n## Goal\nFix the sum\n\n## Files"), "{text}");
        }
    }
}
