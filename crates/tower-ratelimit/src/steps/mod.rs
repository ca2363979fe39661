//! The layer's steps one by one, for handlers and servers that ask the limiter themselves.
//!
//! [`identify`] turns a request into an [`Identity`]. [`Rejection`] and [`RateLimitHeaders`] turn
//! a [`Decision`](crate::Decision) into a response; with axum, a handler can return either.
//!
//! ```
//! use tower_ratelimit::{Limiter, steps};
//!
//! async fn authorize(limiter: &Limiter, mut request: http::request::Parts) -> http::Response<bytes::Bytes> {
//!     let current = limiter.current();
//!     let peer = steps::peer_address(&mut request.extensions);
//!     let identity = match steps::identify(&current, &mut request, peer) {
//!         Ok(identity) => identity,
//!         Err(rejection) => return rejection.to_response(),
//!     };
//!     let decision = current.begin(&identity, Default::default()).decision().await;
//!     if let Some(rejection) = steps::Rejection::of(&decision) {
//!         return rejection.to_response();
//!     }
//!     let mut response = http::Response::default();
//!     steps::RateLimitHeaders::of(&decision).add_to(response.headers_mut());
//!     response
//! }
//! ```

mod framework;
mod headers;
mod number;
mod proxies;
mod reader;
mod rejection;
mod source;

use std::net::IpAddr;

use http::request::Parts;
use ratelimit_core::{Current, Identity};

pub(crate) use self::reader::Reader;
pub use self::{framework::peer_address, headers::RateLimitHeaders, rejection::Rejection};

/// Reads a request that came from `peer` as the policy's `[identity]` table says.
///
/// It fails, with status 400, if the request gives two values for an attribute that is in use.
/// The request is left as it was; axum lends out path parameters only through `&mut`.
pub fn identify(
    current: &Current,
    request: &mut Parts,
    peer: Option<IpAddr>,
) -> Result<Identity, Rejection> {
    let mut identity = Identity::new();
    Reader::with(current, |reader| reader.read(request, peer, &mut identity))?;
    Ok(identity)
}
