//! Envoy's request, read with bytes in place of text.
//!
//! Envoy copies headers into descriptors as they are. The generated types refuse a message that is
//! not UTF-8, so one stray byte in a client's path would turn its check into an error, and let it in.

use envoy_types::pb::{
    envoy::{
        extensions::common::ratelimit::v3::{
            RateLimitDescriptor,
            rate_limit_descriptor::{self, RateLimitOverride},
        },
        service::ratelimit::v3::RateLimitRequest,
    },
    google::protobuf::UInt64Value,
};
use prost::Message;

#[derive(Message)]
pub(super) struct Call {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
    #[prost(uint32, tag = "3")]
    hits_addend: u32,
}

#[derive(Message)]
struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
    #[prost(message, optional, tag = "2")]
    limit: Option<RateLimitOverride>,
    #[prost(message, optional, tag = "3")]
    hits_addend: Option<UInt64Value>,
    #[prost(bool, tag = "4")]
    is_negative_hits: bool,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

/// Values that differ only in stray bytes come to share a bucket.
impl From<Call> for RateLimitRequest {
    fn from(Call { domain, descriptors, hits_addend }: Call) -> Self {
        let entry = |Entry { key, value }| rate_limit_descriptor::Entry {
            key,
            value: String::from_utf8(value)
                .unwrap_or_else(|stray| String::from_utf8_lossy(stray.as_bytes()).into_owned()),
        };
        let descriptors = descriptors.into_iter().map(|it| RateLimitDescriptor {
            entries: it.entries.into_iter().map(entry).collect(),
            limit: it.limit,
            hits_addend: it.hits_addend,
            is_negative_hits: it.is_negative_hits,
        });
        Self { domain, descriptors: descriptors.collect(), hits_addend }
    }
}
