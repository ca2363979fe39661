//! Letting operators in, and nobody else.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{AUTHORIZATION, CACHE_CONTROL, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS},
        request::Parts,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use ratelimit_core::control::Why;

use crate::{Tokens, problem::Problem};

/// The holder of the request's token.
#[derive(Debug, Clone)]
pub(crate) struct Operator {
    pub(crate) name: Arc<str>,
    pub(crate) read_only: bool,
}

/// Refuses a request without a known token, and gives any other its [`Operator`].
pub(crate) async fn guard(
    State(tokens): State<Arc<Tokens>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(operator) = bearer(request.headers()).and_then(|token| tokens.find(token)) else {
        let detail = "send an admin token as `Authorization: Bearer TOKEN`";
        let problem = Problem::new(StatusCode::UNAUTHORIZED, detail);
        return ([(WWW_AUTHENTICATE, "Bearer")], problem).into_response();
    };
    request.extensions_mut().insert(operator.clone());
    request.headers_mut().remove(AUTHORIZATION);
    let mut response = next.run(request).await;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim().as_bytes())
}

/// An operator who may change things. Every change needs a [`Why`], and only this makes one.
pub(crate) struct Writer(Arc<str>);

impl Writer {
    pub(crate) fn because(&self, reason: String) -> Why {
        Why::new(&*self.0, reason)
    }
}

impl<S: Sync> FromRequestParts<S> for Writer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match parts.extensions.get() {
            Some(Operator { name, read_only: false }) => Ok(Self(Arc::clone(name))),
            _ => Err(Problem::new(StatusCode::FORBIDDEN, "this token may only read")),
        }
    }
}
