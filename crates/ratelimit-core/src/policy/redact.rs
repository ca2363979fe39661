//! Replaces the API keys in a policy's text by their digests, and leaves the rest as written.

use std::{collections::HashSet, ops::Range};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Source, matching::Value};
use crate::{Attribute, Digest};

/// A shorter key is not looked for in comments, where it may well be an ordinary word.
const SHORTEST_IN_PROSE: usize = 8;

/// The text with a digest for each key in `[[block]]`, `[[allow]]`, `when` and comments.
pub(super) fn redact(source: &str, root: &DeTable<'_>) -> String {
    let mut scalars = Vec::new();
    for (name, value) in root {
        collect_scalars(value, name.get_ref() != "identity", false, &mut scalars);
    }
    scalars.sort_unstable_by_key(|scalar| scalar.span.start);

    let keys = scalars.iter().filter_map(|scalar| scalar.key.as_deref());
    let keys = keys.filter(|key| key.len() >= SHORTEST_IN_PROSE).collect();
    let mut text =
        Redacted { text: String::with_capacity(source.len()), keys, in_dead_list: false };
    let mut done = 0;
    for Scalar { span, key, in_key_list } in &scalars {
        text.push_gap(source.get(done..span.start).unwrap_or_default(), *in_key_list);
        match key {
            Some(key) => text.push_digest(key),
            None => text.text += source.get(span.clone()).unwrap_or_default(),
        }
        done = span.end;
    }
    text.push_gap(source.get(done..).unwrap_or_default(), false);
    text.text
}

/// A value in the text, or the bracket that closes a list of keys.
struct Scalar {
    span: Range<usize>,
    /// Its text, if it is an API key.
    key: Option<String>,
    in_key_list: bool,
}

fn collect_scalars(
    value: &Spanned<DeValue<'_>>,
    keys_possible: bool,
    is_key: bool,
    scalars: &mut Vec<Scalar>,
) {
    let span = value.span();
    let key = match value.get_ref() {
        DeValue::Table(table) => {
            for (name, inner) in table {
                // In `plans`, `api_key` would be the name of a plan.
                let keys_possible = keys_possible && name.get_ref() != "plans";
                let is_key = keys_possible && name.get_ref() == "api_key";
                collect_scalars(inner, keys_possible, is_key, scalars);
            }
            return;
        }
        DeValue::Array(items) => {
            let first = scalars.len();
            items.iter().for_each(|item| collect_scalars(item, keys_possible, is_key, scalars));
            if is_key {
                scalars.push(Scalar { span: span.end - 1..span.end, key: None, in_key_list: true });
                scalars[first..].iter_mut().for_each(|scalar| scalar.in_key_list = true);
            }
            return;
        }
        _ if !is_key => None,
        DeValue::String(key) => Some(key.to_string()),
        DeValue::Integer(key) => {
            i128::from_str_radix(key.as_str(), key.radix()).ok().map(|key| key.to_string())
        }
        _ => None,
    };
    scalars.push(Scalar { span, key, in_key_list: false });
}

struct Redacted<'a> {
    text: String,
    /// The keys that the policy names.
    keys: HashSet<&'a str>,
    /// A commented-out list of keys has begun and not yet ended.
    in_dead_list: bool,
}

impl Redacted<'_> {
    fn push_digest(&mut self, key: &str) {
        self.text += &format!("\"{}\"", Value::new(&Attribute::ApiKey, key));
    }

    /// Copies what lies between two values: names, punctuation and comments.
    fn push_gap(&mut self, gap: &str, in_key_list: bool) {
        for line in gap.split_inclusive('\n') {
            let (code, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
            self.text += code;
            self.push_comment(comment, in_key_list);
        }
        self.in_dead_list = false;
    }

    /// A key that is commented out may well be live, so it is treated as if it were not.
    fn push_comment(&mut self, mut rest: &str, in_key_list: bool) {
        while let Some((before, quoted, after)) = next_quoted(rest) {
            let assigned = self.follow(before);
            self.push_prose(before);
            let inner = &quoted[1..quoted.len() - 1];
            if (in_key_list || assigned || self.in_dead_list) && inner.parse::<Source>().is_err() {
                self.push_digest(inner);
            } else {
                self.push_prose(quoted);
            }
            rest = after;
        }
        self.follow(rest);
        self.push_prose(rest);
    }

    /// Copies a comment's words, with a digest for any that is a key of the policy.
    fn push_prose(&mut self, prose: &str) {
        let parts = |c: char| c.is_whitespace() || "#\"'`,;()[]".contains(c);
        for piece in prose.split_inclusive(parts) {
            let word = piece.trim_end_matches(|c| parts(c) || ".:!?".contains(c));
            if self.keys.contains(word) && word.parse::<Digest>().is_err() {
                self.text += &format!("{}{}", Digest::of_api_key(word), &piece[word.len()..]);
            } else {
                self.text += piece;
            }
        }
    }

    /// Tracks a comment's unquoted text, and says whether it ends in `api_key =`.
    fn follow(&mut self, text: &str) -> bool {
        let value = text.rsplit_once("api_key").and_then(|(_, rest)| rest.trim().strip_prefix('='));
        self.in_dead_list = match value {
            Some(value) => value.contains('[') && !value.contains(']'),
            None => self.in_dead_list && !text.contains(']'),
        };
        value.is_some_and(str::is_empty)
    }
}

/// Splits around the first quoted string. An apostrophe in a word opens none.
fn next_quoted(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices(['"', '\'']).find_map(|(start, quote)| {
        if quote == "'" && text[..start].ends_with(char::is_alphanumeric) {
            return None;
        }
        let end = start + 1 + text[start + 1..].find(quote)? + 1;
        Some((&text[..start], &text[start..end], &text[end..]))
    })
}
