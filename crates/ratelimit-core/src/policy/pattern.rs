//! Route patterns, in axum's syntax with an optional method in front.

use std::{fmt, str::FromStr};

use super::{Method, PolicyError, error::quoted};

const HINT: &str = "write a route as \"/v1/items/{id}\", \"POST /login\" or \"/files/{*rest}\"";
const MAX_BYTES: usize = 1024;

/// A route pattern such as `POST /v1/carts/{id}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pattern {
    pub(crate) method: Option<Method>,
    /// What stands after each slash. Only the last can be empty.
    pub(crate) segments: Vec<Segment>,
}

/// What a pattern has between two slashes: some text, and perhaps a parameter after it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Segment {
    pub(crate) text: String,
    pub(crate) parameter: Option<Parameter>,
}

/// `{name}`, or `{*name}`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    /// It takes the rest of the path.
    pub(crate) catch_all: bool,
}

impl Pattern {
    /// The same text for all patterns that differ only in the names of their parameters.
    pub(crate) fn shape(&self) -> String {
        format!("{self:#}")
    }
}

impl FromStr for Pattern {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let refuse = |cause: &str| Err(PolicyError::new(cause, HINT));
        if text.len() > MAX_BYTES {
            return refuse(&format!("a route is at most {MAX_BYTES} bytes long"));
        }
        let text = text.trim();
        let (method, path) = match text.split_once(char::is_whitespace) {
            Some((word, path)) if !word.starts_with('/') => {
                let any = word == "*" || word.eq_ignore_ascii_case("any");
                (if any { None } else { Some(word.parse()?) }, path.trim_start())
            }
            _ => (None, text),
        };
        let Some(path) = path.strip_prefix('/') else {
            return refuse("a route is at most one method, then a path that starts with `/`");
        };
        if path.contains(['?', '#']) {
            return refuse("a route has no query or fragment");
        }
        if path.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return refuse("a route holds one path, with any space in it written `%20`");
        }
        let segments = path.split('/').map(str::parse).collect::<Result<Vec<Segment>, _>>()?;
        for segment in segments.iter().rev().skip(1) {
            match &segment.parameter {
                Some(parameter) if parameter.catch_all => {
                    return refuse("`{*name}` takes the rest of the path, so it comes last");
                }
                None if segment.text.is_empty() => return refuse("the path has a doubled slash"),
                _ => {}
            }
        }
        Ok(Self { method, segments })
    }
}

impl FromStr for Segment {
    type Err = PolicyError;

    fn from_str(written: &str) -> Result<Self, PolicyError> {
        let refuse =
            |fault: &str| Err(PolicyError::new(format!("{} {fault}", quoted(written)), HINT));
        let (mut text, mut rest) = (String::new(), written);
        while let Some(at) = rest.find(['{', '}']) {
            text += &rest[..at];
            rest = &rest[at..];
            if !rest.starts_with("{{") && !rest.starts_with("}}") {
                let inner = rest.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
                let Some(inner) = inner.filter(|inner| !inner.contains(['{', '}'])) else {
                    return refuse("must end with its one parameter, in braces");
                };
                let name = inner.strip_prefix('*').unwrap_or(inner);
                if name.is_empty() || name.contains(['*', ':']) {
                    return refuse("needs a plain name for its parameter");
                }
                let parameter = Parameter { name: name.to_owned(), catch_all: name != inner };
                return Ok(Self { text, parameter: Some(parameter) });
            }
            text += &rest[..1];
            rest = &rest[2..];
        }
        text += rest;
        // Other routers' wildcards would be taken literally, and the limit would never apply.
        if text.starts_with([':', '<']) || text.contains('*') {
            return refuse(
                "is not a wildcard here: `{name}` is one segment, `{*rest}` all the rest",
            );
        }
        if text == "." || text == ".." {
            return refuse("has no place in a route");
        }
        Ok(Self { text, parameter: None })
    }
}

/// The alternate form leaves out the names of parameters.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(method) = self.method {
            write!(f, "{} ", method.name())?;
        }
        for Segment { text, parameter } in &self.segments {
            write!(f, "/{}", text.replace('{', "{{").replace('}', "}}"))?;
            if let Some(Parameter { name, catch_all }) = parameter {
                let name = if f.alternate() { "_" } else { name };
                write!(f, "{{{}{name}}}", if *catch_all { "*" } else { "" })?;
            }
        }
        Ok(())
    }
}

/// Checks a route that brings a limit on a request.
pub(crate) fn check_route(text: &impl AsRef<str>) -> Result<(), PolicyError> {
    text.as_ref().parse::<Pattern>().map(drop)
}

/// Checks a route that exempts a request, or sets its cost.
pub(super) fn check_privileged_route(text: &impl AsRef<str>) -> Result<(), PolicyError> {
    check_route(text).and(Method::refuse_head(text.as_ref()))
}
