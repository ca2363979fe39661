//! `/v1/auth`: a proxy shows a request's head, and hears whether to let it through.

use std::{mem, net::IpAddr, sync::Once};

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, request::Parts};
use ratelimit_admin::Problem;
use ratelimit_core::{Attribute, Checking, Current, Limiter, Scope};
use tower_ratelimit::{RateLimitHeaders, Rejection, steps};

use super::bad_request;
use crate::reported;

/// Caddy and Traefik send the first of each pair; many nginx configurations send the second.
static URI: [HeaderName; 2] =
    [HeaderName::from_static("x-forwarded-uri"), HeaderName::from_static("x-original-uri")];
static METHOD: [HeaderName; 2] =
    [HeaderName::from_static("x-forwarded-method"), HeaderName::from_static("x-original-method")];
/// The status that a 403 stands in for.
const TRUE_STATUS: HeaderName = HeaderName::from_static("x-ratelimit-status");

pub(super) async fn answer(State(limiter): State<Limiter>, call: Request) -> Response {
    let (mut head, _) = call.into_parts();
    let own_uri = mem::take(&mut head.uri);
    let (current, peer) = (limiter.current(), steps::peer_address(&mut head.extensions));
    if !peer.is_some_and(|peer| current.policy().identity().trusts(peer)) {
        return untrusted(peer).into_response();
    }
    let decision = match begin(current, head, peer) {
        Ok(checking) => checking.decision().await,
        Err(response) => return refuse(*response, &own_uri),
    };
    if let Some(rejection) = Rejection::of(&decision) {
        return refuse(rejection.into_response(), &own_uri);
    }
    let mut response = Response::default();
    RateLimitHeaders::of(&decision).add_to(response.headers_mut());
    response
}

fn begin(
    current: Current,
    mut head: Parts,
    peer: Option<IpAddr>,
) -> Result<Checking, Box<Response>> {
    restore(&mut head, &current).map_err(IntoResponse::into_response)?;
    let identity =
        steps::identify(&current, &mut head, peer).map_err(IntoResponse::into_response)?;
    Ok(current.begin(&identity, Scope::default()))
}

/// Turns the head of the proxy's call into that of the client's request.
fn restore(head: &mut Parts, current: &Current) -> Result<(), Problem> {
    // They tell of this server's own route.
    head.extensions.clear();
    if let Some(method) = forwarded(&head.headers, &METHOD)? {
        head.method = Method::from_bytes(method.as_bytes())
            .map_err(|_| bad_request("The forwarded method is not valid."))?;
    }
    match forwarded(&head.headers, &URI)? {
        Some(uri) => {
            head.uri = reported::target(uri.as_bytes()).ok_or_else(|| {
                bad_request("The forwarded URI must start with a slash, and be under 64 KiB.")
            })?;
        }
        None if current.uses(&Attribute::Route) => {
            let remedy = "The policy has routes, so the proxy must send X-Forwarded-Uri.";
            return Err(bad_request(remedy));
        }
        None => {}
    }
    Ok(())
}

/// A proxy overwrites its own header and passes on the client's other one. Nothing tells which is
/// which, so they must agree.
fn forwarded<'a>(
    headers: &'a HeaderMap,
    names: &[HeaderName; 2],
) -> Result<Option<&'a HeaderValue>, Problem> {
    let mut values = names.iter().flat_map(|name| headers.get_all(name));
    let first = values.next();
    if values.all(|value| Some(value) == first) {
        return Ok(first);
    }
    let [one, other] = names;
    Err(bad_request(format_args!("`{one}` and `{other}` must have one value between them.")))
}

/// Counting the call instead would put all of the proxy's clients in one bucket, on no route.
#[cold]
fn untrusted(peer: Option<IpAddr>) -> Problem {
    static LOGGED: Once = Once::new();
    let peer = peer.map(|peer| peer.to_canonical().to_string()).unwrap_or_default();
    let remedy = format!(
        "/v1/auth answers trusted proxies only. If {peer} is yours, set \
         trusted_proxies = [\"{peer}\"] under [identity] in the policy."
    );
    LOGGED.call_once(|| tracing::error!("{remedy}"));
    Problem::new(StatusCode::FORBIDDEN, remedy)
}

/// nginx takes every status but 2xx, 401 and 403 for a failure of ours, so it asks for 403.
/// The rest of the query is ignored, since some proxies pass on the client's.
fn refuse(mut response: Response, own_uri: &Uri) -> Response {
    if own_uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "refuse=403")) {
        let status = mem::replace(response.status_mut(), StatusCode::FORBIDDEN);
        response.headers_mut().insert(TRUE_STATUS, status.as_u16().into());
    }
    response
}
