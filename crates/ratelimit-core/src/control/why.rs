//! Who makes a change, and what for.

use serde::{Deserialize, Serialize};

use super::{ControlError, error::invalid};
use crate::Digest;

/// Who makes a change, and what for. Both go into the audit log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Why {
    /// A person's or a program's name.
    pub operator: String,
    /// Any text that is not blank.
    pub reason: String,
}

impl Why {
    /// The most characters in a name or a reason.
    pub const MAX_CHARS: usize = 1000;

    /// A change is refused if either is blank or too long.
    pub fn new(operator: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { operator: operator.into(), reason: reason.into() }
    }

    pub(super) fn check(&self) -> Result<(), ControlError> {
        for (field, text) in [("operator", &self.operator), ("reason", &self.reason)] {
            if text.trim().is_empty() || text.chars().count() > Self::MAX_CHARS {
                let cause = format!("it must have 1 to {} characters", Self::MAX_CHARS);
                return Err(invalid(field, cause, "it is for whoever reads the audit log"));
            }
        }
        Ok(())
    }

    /// Puts digests in place of the API keys that the reason quotes from the change it explains.
    pub(super) fn redacted(&self, change: &str) -> Self {
        let is_outside = |c: char| c.is_whitespace() || "\"'`,;()[]{}<>".contains(c);
        let words = self.reason.split(is_outside);
        let spellings = words.flat_map(|word| {
            let bare = word.trim_end_matches(['.', ':', '!', '?']);
            [word, bare, bare.split_once(['=', ':']).map_or(bare, |(_, value)| value)]
        });
        let digests = change.split("digest:").skip(1).filter_map(|rest| rest.get(..32));
        let digests: foldhash::HashSet<_> = digests.collect();
        let mut reason = self.reason.clone();
        for word in spellings.filter(|word| !word.is_empty() && !digests.is_empty()) {
            let digest = Digest::of_api_key(word).to_string();
            if digest.split_once(':').is_some_and(|(_, digits)| digests.contains(digits)) {
                reason = replace_word(&reason, word, &digest);
            }
        }
        Self { operator: self.operator.clone(), reason }
    }
}

/// A short key must not be found inside other words, or inside a digest.
fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        if !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.extend([&text[done..start], replacement]);
            done = end;
        }
    }
    replaced + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_the_change_names_is_taken_out_of_the_reason() {
        let digest = Digest::of_api_key("k-1");
        let why = Why::new("ops", "k-1 leaked (key=k-1), unlike k-12. Drop \"k-1\", k-1.");
        assert_eq!(
            why.redacted(&format!("{{\"api_key\":\"{digest}\"}}")).reason,
            "K leaked (key=K), unlike k-12. Drop \"K\", K.".replace('K', &digest.to_string())
        );
    }
}
