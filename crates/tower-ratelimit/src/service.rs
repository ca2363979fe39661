//! The service that the layer makes.

use std::{
    mem,
    task::{Context, Poll},
};

use http::{Request, Response};
use ratelimit_core::Checking;
use tower_service::Service;

use crate::{
    RateLimitLayer, ResponseBody, ResponseFuture,
    future::{Awaited, Sequel, State},
};

/// A service behind a [`RateLimitLayer`].
#[derive(Debug, Clone)]
pub struct RateLimit<S> {
    pub(crate) inner: S,
    pub(crate) layer: RateLimitLayer,
}

impl<S, RequestBody, Body> Service<Request<RequestBody>> for RateLimit<S>
where
    S: Service<Request<RequestBody>, Response = Response<Body>> + Clone,
{
    type Response = Response<ResponseBody<Body>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, RequestBody>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let settings = &*self.layer.0;
        let (mut head, body) = request.into_parts();
        let awaited = match &settings.look_up {
            Some(look_up) => Awaited::Identity(look_up(&head)),
            None => match settings.check(&mut head, None) {
                // The usual case, which the next arm would also serve, moving the decision.
                Ok(Checking::Ready(ref decision)) if settings.is_done_with(decision) => {
                    let sequel = Sequel::adding_headers_of(decision);
                    let response = self.inner.call(Request::from_parts(head, body));
                    return State::Called { response, sequel }.into();
                }
                Ok(Checking::Ready(decision)) => {
                    return State::decided(settings, decision, &mut self.inner, head, body).into();
                }
                Ok(Checking::Waiting(decision)) => Awaited::Decision(decision),
                Err(rejection) => return State::refused(settings, &rejection, &head).into(),
            },
        };
        // The service that was made ready goes with the request; its clone is not ready.
        let unready = self.clone();
        State::waiting(awaited, mem::replace(self, unready), head, body).into()
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for RateLimit<S> {
    const NAME: &'static str = S::NAME;
}
