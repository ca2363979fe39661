//! Ties an error to its line in a policy's text, without ever showing an API key.

use std::ops::Range;

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    PolicyError,
    error::{HINT_MARK, Step, nearest, printable},
};

/// Fields whose values are never API keys, and may be shown when their line does not parse.
const HARMLESS: &str = "version headers trusted_proxies client_ip_header ipv6_prefix timeout \
    max_wait on_failure degraded_share name per rate concurrent burst algorithm max_delay plans \
    routes except if_missing count penalty exact shadow match cost exempt ip network tenant plan";

const TABLES: [&str; 6] = ["identity", "store", "limit", "route", "block", "allow"];

/// The error for text that is not TOML.
pub(super) fn syntax_error(source: &str, error: &toml::de::Error) -> PolicyError {
    let start = error.span().map_or(0, |span| span.start);
    let line = line_at(source, start);
    let text = source.lines().nth(line - 1).unwrap_or_default();
    let text = text.split('#').next().unwrap_or_default().trim_start_matches('\u{feff}').trim();
    let hint = match error.message() {
        _ if text.contains(['“', '”', '‘', '’']) => {
            "use straight quotes, not typographic ones"
        }
        _ if text.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => {
            "replace the non-breaking space with a plain one"
        }
        message if message.contains("carriage return") => {
            "save the file with LF or CRLF line endings"
        }
        _ if text.starts_with("```") => "remove the Markdown fence around the policy",
        message if message.contains("duplicate") => {
            "give each field once, and start each limit with [[limit]]"
        }
        _ => "a policy is TOML: `field = \"text\"`, one to a line, with lists in brackets",
    };
    let mut error = PolicyError::new(printable(error.message()), hint);
    let word = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    let is_header = text.starts_with('[')
        && TABLES.iter().any(|table| text.trim_matches(['[', ']', ' ']).starts_with(table))
        && !text.contains(['"', '\'', '=', ',']);
    let is_harmless = HARMLESS.split(' ').any(|field| field == word);
    if (is_header || is_harmless) && !text.contains("api") && text.matches('=').count() <= 1 {
        error.0.text = Some(printable(text));
    }
    error.0.line = Some(line);
    error
}

/// The error for TOML that has not the shape of a policy.
pub(super) fn shape_error(source: &str, error: &toml::de::Error) -> PolicyError {
    let mut located = from_serde(error.message());
    let Some((root, span)) = parse(source).zip(error.span()) else { return located };
    if let Some(field) = field_at(&root, &span) {
        located.0.field = field;
    }
    // A key that is written where the name of an attribute belongs ends up in the field's name.
    if may_hold_keys(&located.0.field) && !located.cause().starts_with("unknown field") {
        let is_own = |step: &Step| match step {
            Step::Key(key) => {
                HARMLESS.split(' ').any(|field| field == key)
                    || ["limit", "block", "allow", "when", "identity", "api_key"].contains(&&**key)
            }
            Step::Index(_) => true,
        };
        let own = located.0.field.iter().take_while(|step| is_own(step)).count();
        located.0.field.truncate(own);
        located.0.line = Some(line_at(source, span.start));
        return located;
    }
    point(source, &root, located)
}

/// Adds the line and the text of the field that `error` names.
pub(super) fn locate(source: &str, error: PolicyError) -> PolicyError {
    match parse(source) {
        Some(root) => point(source, &root, error),
        None => error,
    }
}

fn parse(source: &str) -> Option<Spanned<DeValue<'_>>> {
    let root = DeTable::parse(source).ok()?;
    Some(Spanned::new(root.span(), DeValue::Table(root.into_inner())))
}

fn point(source: &str, root: &Spanned<DeValue<'_>>, mut error: PolicyError) -> PolicyError {
    let (mut value, mut name) = (root, "");
    for step in &error.0.field {
        let inner = match step {
            Step::Key(key) => value.get_ref().get(key.as_str()).inspect(|_| name = key),
            Step::Index(index) => value.get_ref().get(*index),
        };
        let Some(inner) = inner else { break };
        value = inner;
    }
    let written = source.get(value.span()).unwrap_or_default();
    let text = match value.get_ref() {
        DeValue::Table(_) | DeValue::Array(_)
            if written.starts_with("[[") && !written.contains(['"', '\'']) =>
        {
            written.lines().next().map(str::to_owned)
        }
        _ if name.is_empty() => None,
        _ if may_hold_keys(&error.0.field) || error.cause().starts_with("unknown field") => {
            Some(name.to_owned())
        }
        DeValue::Table(_) | DeValue::Array(_) if written.contains(['\n', '{']) => {
            Some(name.to_owned())
        }
        DeValue::Table(_) => Some(name.to_owned()),
        _ => Some(format!("{name} = {written}")),
    };
    error.0.line = Some(line_at(source, value.span().start));
    error.0.text = text.as_deref().map(printable);
    error
}

/// Whether a value in this field may be an API key, rightly or by a slip.
fn may_hold_keys(field: &[Step]) -> bool {
    let mut keys = field.iter().filter_map(|step| match step {
        Step::Key(key) => Some(key.as_str()),
        Step::Index(_) => None,
    });
    match (keys.next(), keys.next(), keys.next()) {
        (Some("block" | "allow"), attribute, _) | (Some("limit"), Some("when"), attribute) => {
            !matches!(attribute, Some("ip" | "network" | "method" | "route"))
        }
        (Some("identity"), Some("api_key"), _) => true,
        _ => false,
    }
}

/// The innermost field whose key or value is `span`.
fn field_at(value: &Spanned<DeValue<'_>>, span: &Range<usize>) -> Option<Vec<Step>> {
    let inner = match value.get_ref() {
        DeValue::Table(table) => table.iter().find_map(|(key, inner)| {
            let rest = field_at(inner, span).or_else(|| (key.span() == *span).then(Vec::new))?;
            Some((Step::from(&**key.get_ref()), rest))
        }),
        DeValue::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| Some((Step::Index(index), field_at(item, span)?))),
        _ => None,
    };
    match inner {
        Some((step, rest)) => Some([vec![step], rest].concat()),
        None => (value.span() == *span).then(Vec::new),
    }
}

fn line_at(source: &str, offset: usize) -> usize {
    source.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// Puts serde's message in a policy's words. Any value that it repeats is left out.
fn from_serde(message: &str) -> PolicyError {
    if let Some((word, known)) =
        message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected "))
    {
        return unknown_field(word, &known.split('`').skip(1).step_by(2).collect::<Vec<_>>());
    }
    if message.starts_with("invalid ")
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        let expected = match expected {
            "a sequence" => "double brackets, as in [[limit]]",
            "a boolean" => "true or false, without quotes",
            "a map" => "a table, as in { pro = \"1000/s\" }",
            "u8" | "u16" | "u32" | "u64" => "a whole number in range, without quotes",
            other => other,
        };
        return PolicyError::new("this kind of value does not fit here", format!("use {expected}"));
    }
    let (cause, hint) = message.rsplit_once(HINT_MARK).unwrap_or(match message {
        "missing field `per`" => (message, "add per = [\"ip\"], or per = [] for one global bucket"),
        _ if message.starts_with("missing field") => (message, "add it to this table"),
        _ => ("this value cannot be read", "check its type and its size"),
    });
    PolicyError::new(cause, hint)
}

/// The error for a field that is none of the `known` ones in its table.
pub(super) fn unknown_field(word: &str, known: &[&str]) -> PolicyError {
    let error = PolicyError::unknown("field", word, known);
    if nearest(word, known.iter().copied()).is_none() && ["headers", "version"].contains(&word) {
        return PolicyError::new(error.cause(), "move it to the top, above the first [table]");
    }
    error
}
