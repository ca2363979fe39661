//! The JSON lines of Caddy and Traefik. Their field names do not overlap, so one pass reads both.

use std::{borrow::Cow, fmt, time::Duration};

use http::HeaderName;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Entry, Unreadable, header, method_and_uri, plausible, present, since_epoch, status};
use crate::reported::address;

pub(super) fn parse(line: &[u8], wanted: &[HeaderName]) -> Result<Entry, Unreadable> {
    let mut fields = Fields { wanted, ..Fields::default() };
    let line = str::from_utf8(line).or(Err(Unreadable::Format))?;
    let mut reader = serde_json::Deserializer::from_str(line);
    let read = Object { fields: &mut fields, depth: Depth::Line }.deserialize(&mut reader);
    read.and_then(|()| reader.end()).or(Err(Unreadable::Format))?;

    let (method, uri) = fields.method.zip(fields.uri).ok_or(Unreadable::Format)?;
    let (method, uri) = method_and_uri(method.0.as_bytes(), uri.0.as_bytes())?;
    // Traefik puts a trusted proxy's whole `X-Forwarded-For` in place of the client.
    let client = fields.client.and_then(|it| address(it.0.rsplit(',').next()?));
    let peer = client.or_else(|| address(&fields.peer?.0)).ok_or(Unreadable::Address)?;
    Ok(Entry {
        time: time(fields.time.ok_or(Unreadable::Time)?.get())?,
        peer,
        method,
        uri,
        headers: fields.headers,
        user: fields.user.and_then(|user| present(user.0.as_bytes()).map(Into::into)),
        status: status(fields.status.map_or("", RawValue::get).trim_matches('"').as_bytes())?,
    })
}

/// RFC 3339, or Unix time. Caddy can log that in seconds, milliseconds or nanoseconds, and only
/// one of them gives a plausible date.
fn time(json: &str) -> Result<Duration, Unreadable> {
    let Ok(number) = json.parse::<f64>() else {
        return since_epoch(json.trim_matches('"').parse().or(Err(Unreadable::Time))?);
    };
    let read = |unit: f64| plausible(Duration::try_from_secs_f64(number / unit).ok());
    read(1.0).or_else(|_| read(1e3)).or_else(|_| read(1e9))
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
struct Fields<'a> {
    wanted: &'a [HeaderName],
    time: Option<&'a RawValue>,
    /// As the server worked it out, where it has proxies of its own.
    client: Option<Text<'a>>,
    peer: Option<Text<'a>>,
    method: Option<Text<'a>>,
    uri: Option<Text<'a>>,
    user: Option<Text<'a>>,
    status: Option<&'a RawValue>,
    headers: Vec<(HeaderName, http::HeaderValue)>,
}

/// Which object is being read. Caddy nests the request in the line, and the headers in that.
#[derive(Clone, Copy)]
enum Depth {
    Line,
    Request,
    Headers,
}

struct Object<'f, 'a> {
    fields: &'f mut Fields<'a>,
    depth: Depth,
}

impl<'a> DeserializeSeed<'a> for Object<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Object<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        use Depth::{Headers, Line, Request};
        let Self { fields, depth } = self;
        let all_wanted = fields.wanted;
        let wanted = |name: &str| all_wanted.iter().find(|wanted| *wanted == name);
        while let Some(Text(key)) = map.next_key()? {
            match (depth, &*key) {
                (Line, "request") => map.next_value_seed(Object { fields, depth: Request })?,
                (Request, "headers") => map.next_value_seed(Object { fields, depth: Headers })?,
                (Line, "ts" | "StartUTC") => fields.time = map.next_value()?,
                (Line, "StartLocal") => fields.time = fields.time.or(map.next_value()?),
                (Line, "status" | "DownstreamStatus") => fields.status = map.next_value()?,
                (Line, "user_id" | "ClientUsername") => fields.user = map.next_value()?,
                (Request, "client_ip") | (Line, "ClientHost") => {
                    fields.client = map.next_value()?
                }
                (Request, "remote_ip" | "remote_addr") | (Line, "ClientAddr") => {
                    fields.peer = map.next_value()?;
                }
                (Request, "method") | (Line, "RequestMethod") => {
                    fields.method = map.next_value()?
                }
                (Request, "uri") | (Line, "RequestPath") => fields.uri = map.next_value()?,
                (Headers, key) if let Some(name) = wanted(key) => {
                    let values = map.next_value::<Option<Vec<Text<'_>>>>()?.unwrap_or_default();
                    fields
                        .headers
                        .extend(values.iter().filter_map(|it| header(name, it.0.as_bytes())));
                }
                (Line, key) if let Some(name) = key.strip_prefix("request_").and_then(wanted) => {
                    fields.headers.extend(header(name, map.next_value::<Text<'_>>()?.0.as_bytes()));
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
