//! What axum and tonic know about a request.

use std::net::{IpAddr, SocketAddr};

#[cfg(feature = "axum")]
use axum::extract::{
    ConnectInfo, FromRequestParts, MatchedPath, OriginalUri, RawPathParams,
    connect_info::MockConnectInfo,
};
use http::{Extensions, request::Parts};

/// The address at the other end of the connection, which may be a proxy's.
///
/// It is the first of axum's `ConnectInfo<SocketAddr>` and `MockConnectInfo<SocketAddr>`, a plain
/// [`SocketAddr`] and tonic's connection info. The extensions are left as they were.
#[inline]
pub fn peer_address(extensions: &mut Extensions) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(ConnectInfo::<SocketAddr>(peer)) = extensions.get() {
        return Some(peer.ip());
    }
    rarer_peer(extensions).map(|peer| peer.ip())
}

fn rarer_peer(extensions: &mut Extensions) -> Option<SocketAddr> {
    let peer = extensions.get().copied();
    #[cfg(feature = "axum")]
    let peer = extensions.get().map(|MockConnectInfo::<SocketAddr>(peer)| *peer).or(peer);
    // Only tonic's own request type looks under TLS too, whichever of its features are on.
    #[cfg(feature = "tonic")]
    let peer = peer.or_else(|| {
        let mut request = tonic::Request::new(());
        std::mem::swap(request.extensions_mut(), extensions);
        let peer = request.remote_addr();
        std::mem::swap(request.extensions_mut(), extensions);
        peer
    });
    peer
}

/// The path as the client sent it, with whatever prefix `nest` has stripped.
#[inline]
pub(super) fn full_path(request: &Parts) -> &str {
    #[cfg(feature = "axum")]
    if let Some(OriginalUri(uri)) = request.extensions.get() {
        return uri.path();
    }
    request.uri.path()
}

/// The pattern that the router matched.
#[inline]
#[cfg_attr(not(feature = "axum"), expect(unused_variables))]
pub(super) fn matched_route(request: &Parts) -> Option<&str> {
    #[cfg(feature = "axum")]
    if let Some(route) = request.extensions.get::<MatchedPath>() {
        return Some(route.as_str());
    }
    None
}

/// The decoded values that the router found for the path parameter `name`.
#[cfg_attr(not(feature = "axum"), expect(unused_variables))]
pub(super) fn path_parameter(request: &mut Parts, name: &str) -> Vec<Vec<u8>> {
    #[cfg(feature = "axum")]
    if let Some(Ok(found)) =
        futures_util::FutureExt::now_or_never(RawPathParams::from_request_parts(request, &()))
    {
        return found
            .iter()
            .filter(|(key, _)| *key == name)
            .map(|(_, value)| value.into())
            .collect();
    }
    Vec::new()
}

#[cfg(feature = "axum")]
mod responses {
    use std::convert::Infallible;

    use axum::response::{IntoResponse, IntoResponseParts, Response, ResponseParts};

    use crate::{RateLimitHeaders, Rejection};

    impl IntoResponse for Rejection {
        fn into_response(self) -> Response {
            self.to_response().map(Into::into)
        }
    }

    impl IntoResponseParts for RateLimitHeaders {
        type Error = Infallible;

        fn into_response_parts(
            self,
            mut parts: ResponseParts,
        ) -> Result<ResponseParts, Infallible> {
            self.add_to(parts.headers_mut());
            Ok(parts)
        }
    }
}
