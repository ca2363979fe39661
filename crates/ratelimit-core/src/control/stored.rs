//! The wrapping of everything that the control plane stores: `{"format":1,"data":…}`.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u64,
    data: T,
}

/// All that another format is sure to share with this one.
#[derive(Deserialize)]
struct Label {
    format: u64,
}

/// Why something in the store is left alone. It never quotes what was stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("it has format {0}, and this release reads format {FORMAT}")]
    OtherFormat(u64),
    #[error("it is damaged, or of a kind that this release does not know")]
    Unknown,
}

pub(super) fn encode(data: &impl Serialize) -> String {
    // Nothing that is stored has a map whose keys are not text.
    serde_json::to_string(&Stored { format: FORMAT, data }).unwrap_or_default()
}

pub(super) fn decode<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    if let Ok(Stored { format: FORMAT, data }) = serde_json::from_str(text) {
        return Ok(data);
    }
    match serde_json::from_str(text) {
        Ok(Label { format }) if format != FORMAT => Err(Unreadable::OtherFormat(format)),
        _ => Err(Unreadable::Unknown),
    }
}

/// Those that can be read. `what` names the others in a warning.
pub(super) fn decode_all<T: DeserializeOwned>(texts: &[String], what: &str) -> Vec<T> {
    let mut last_cause = None;
    let read = texts.iter().filter_map(|text| decode(text).map_err(|e| last_cause = Some(e)).ok());
    let read: Vec<_> = read.collect();
    if let Some(cause) = last_cause {
        tracing::warn!(count = texts.len() - read.len(), %cause, "cannot read some {what}");
    }
    read
}
