//! Sending a model's unusable JSON back to it to be mended.

const MAX_REPAIRS: u32 = 2;

/// Counts the repairs that have been asked for one answer.
#[derive(Debug, Default)]
pub struct Repairs(u32);

impl Repairs {
    /// What to tell the model about a reply with this flaw, or `None` once it has had its repairs.
    pub fn objection_to(&mut self, flaw: &str) -> Option<String> {
        if self.0 == MAX_REPAIRS {
            return None;
        }
        self.0 += 1;
        Some(format!(
            "That reply cannot be used: {flaw}. Answer again, briefly, with only the JSON."
        ))
    }
}
