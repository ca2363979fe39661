//! Why a policy, or a part of one, is refused.

use std::{
    fmt::{self, Write as _},
    path::{Path, PathBuf},
};

/// Parts the cause from the hint in a message, also on its way through serde.
pub(super) const HINT_MARK: &str = "; hint: ";
const MAX_QUOTED_CHARS: usize = 80;

/// One step from the top of a policy towards a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<usize> for Step {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// What is wrong with a policy, a rule or a rate, where, and how to mend it.
///
/// It never repeats an API key.
#[derive(Clone, PartialEq, Eq)]
pub struct PolicyError(pub(super) Box<Details>);

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Details {
    pub(super) file: Option<PathBuf>,
    pub(super) line: Option<usize>,
    pub(super) field: Vec<Step>,
    pub(super) text: Option<String>,
    cause: String,
    hint: String,
}

impl PolicyError {
    pub(crate) fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self(Box::new(Details { cause: cause.into(), hint: hint.into(), ..Details::default() }))
    }

    /// An error for a `word` that is none of the `known` ones, suggesting the nearest.
    pub(crate) fn unknown(kind: &str, word: &str, known: &[&str]) -> Self {
        let hint = match nearest(word, known.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None if known.is_empty() => "there is none to choose from".to_owned(),
            None => format!("use one of: {}", known[..known.len().min(20)].join(", ")),
        };
        Self::new(format!("unknown {kind} {}", quoted(word)), hint)
    }

    /// Says that the fault lies inside this field or item.
    pub(crate) fn at(mut self, step: impl Into<Step>) -> Self {
        self.0.field.insert(0, step.into());
        self
    }

    /// The file that the policy came from.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The line of the fault, counted from 1, if the policy came from text.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }

    /// The field at fault, such as `limit[2].rate`.
    pub fn field(&self) -> Option<String> {
        let mut name = String::new();
        for step in &self.0.field {
            let _ = match step {
                Step::Key(key) if name.is_empty() => write!(name, "{}", printable(key)),
                Step::Key(key) => write!(name, ".{}", printable(key)),
                Step::Index(index) => write!(name, "[{index}]"),
            };
        }
        (!name.is_empty()).then_some(name)
    }

    /// The offending text, unless it may hold an API key.
    pub fn text(&self) -> Option<&str> {
        self.0.text.as_deref()
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// How to mend it.
    pub fn hint(&self) -> &str {
        &self.0.hint
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = self.file() {
            write!(f, "{}: ", file.display())?;
        }
        if let Some(line) = self.line() {
            write!(f, "line {line}: ")?;
        }
        if let Some(place) = self.0.text.clone().or_else(|| self.field()) {
            write!(f, "`{place}`: ")?;
        }
        write!(f, "{}{HINT_MARK}{}", self.cause(), self.hint())
    }
}

/// The same as `Display`, since `Debug` is what `main` prints when it returns an error.
impl fmt::Debug for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for PolicyError {}

/// Refuses with this cause and hint, in this field, if `faulty`.
pub(crate) fn refuse_if(
    faulty: bool,
    field: &str,
    cause: &str,
    hint: &str,
) -> Result<(), PolicyError> {
    if faulty { Err(PolicyError::new(cause, hint).at(field)) } else { Ok(()) }
}

/// Checks every item of the list in `field`.
pub(crate) fn check_each<'a, T: 'a>(
    field: &str,
    items: impl IntoIterator<Item = &'a T>,
    mut check: impl FnMut(&'a T) -> Result<(), PolicyError>,
) -> Result<(), PolicyError> {
    (items.into_iter().enumerate())
        .try_for_each(|(index, item)| check(item).map_err(|error| error.at(index).at(field)))
}

/// The known word that `word` is most likely a slip for.
pub(super) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = printable(word).to_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&word, &known.to_lowercase());
    let scored = known.into_iter().map(|known| (likeness(known), known));
    let (likeness, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness > 0.8).then_some(nearest)
}

/// Somebody's text made short, and safe for one line of a log.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == MAX_QUOTED_CHARS => return shown + "…",
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// Somebody's text as a message quotes it.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", printable(text))
}
