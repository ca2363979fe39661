//! One request's way through the layer.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use pin_project_lite::pin_project;
use ratelimit_core::{Checking, Decision, Identity, store::BoxFuture};
use tower_service::Service;

use crate::{RateLimit, RateLimitHeaders, Rejection, ResponseBody, grpc, layer::Settings};

pin_project! {
    /// The response of a [`RateLimit`] service. Only a request that has to wait is boxed.
    pub struct ResponseFuture<S, B> where S: Service<Request<B>> {
        #[pin]
        state: State<S, B>,
    }
}

pin_project! {
    #[project = StateProjection]
    pub(crate) enum State<S, B> where S: Service<Request<B>> {
        Waiting { waiting: Option<Box<Waiting<S, B>>> },
        Called { #[pin] response: S::Future, sequel: Sequel },
        Refused { response: Option<Response<Bytes>> },
    }
}

/// A request that is not decided yet, with the service that is ready for it.
pub(crate) struct Waiting<S, B> {
    awaited: Awaited,
    service: RateLimit<S>,
    head: Parts,
    body: B,
}

pub(crate) enum Awaited {
    Identity(BoxFuture<'static, Identity>),
    Decision(BoxFuture<'static, Decision>),
}

/// What is left to do once the inner service has answered.
pub(crate) struct Sequel {
    headers: RateLimitHeaders,
    /// Kept only if the response changes its charges, since it pins the rules in force.
    decision: Option<Box<Decision>>,
}

impl<S: Service<Request<B>>, B> State<S, B> {
    pub(crate) fn waiting(awaited: Awaited, service: RateLimit<S>, head: Parts, body: B) -> Self {
        Self::Waiting { waiting: Some(Box::new(Waiting { awaited, service, head, body })) }
    }

    pub(crate) fn refused(settings: &Settings, rejection: &Rejection, head: &Parts) -> Self {
        Self::Refused { response: Some(settings.refuse(rejection, head)) }
    }

    pub(crate) fn decided(
        settings: &Settings,
        decision: Decision,
        service: &mut S,
        mut head: Parts,
        body: B,
    ) -> Self {
        if !decision.is_allowed() {
            return Self::refused(settings, &Rejection::refusal(decision), &head);
        }
        if settings.exposes_decision {
            head.extensions.insert(decision.clone());
        }
        let sequel = match outlasts_the_call(&decision) {
            true => Sequel::completing(decision),
            false => Sequel::adding_headers_of(&decision),
        };
        Self::Called { response: service.call(Request::from_parts(head, body)), sequel }
    }
}

/// Whether the response's status or its end changes what is charged.
#[inline]
pub(crate) fn outlasts_the_call(decision: &Decision) -> bool {
    decision.depends_on_status() || decision.holds_slots()
}

impl<S, B> Waiting<S, B> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Decision, Rejection>> {
        loop {
            let identity = match &mut self.awaited {
                Awaited::Identity(identity) => ready!(identity.as_mut().poll(cx)),
                Awaited::Decision(decision) => return decision.as_mut().poll(cx).map(Ok),
            };
            match self.service.layer.0.check(&mut self.head, Some(&identity))? {
                Checking::Ready(decision) => return Poll::Ready(Ok(decision)),
                Checking::Waiting(decision) => self.awaited = Awaited::Decision(decision),
            }
        }
    }
}

impl Sequel {
    #[inline]
    pub(crate) fn adding_headers_of(decision: &Decision) -> Self {
        Self { headers: RateLimitHeaders::of(decision), decision: None }
    }

    fn completing(decision: Decision) -> Self {
        Self { headers: RateLimitHeaders::NONE, decision: Some(Box::new(decision)) }
    }

    #[inline]
    fn finish<B>(&mut self, mut response: Response<B>) -> Response<ResponseBody<B>> {
        let mut decision = self.decision.take();
        if let Some(decision) = &mut decision {
            decision.complete(grpc::http_status(&response).as_u16());
            self.headers = RateLimitHeaders::of(decision);
        }
        self.headers.move_to(response.status(), response.headers_mut());
        response.map(|body| ResponseBody::inner(body, decision.filter(|it| it.holds_slots())))
    }
}

impl<S: Service<Request<B>>, B> From<State<S, B>> for ResponseFuture<S, B> {
    #[inline]
    fn from(state: State<S, B>) -> Self {
        Self { state }
    }
}

impl<S, B, Body> Future for ResponseFuture<S, B>
where
    S: Service<Request<B>, Response = Response<Body>>,
{
    type Output = Result<Response<ResponseBody<Body>>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            // A `None` below means that the future is polled after it has ended.
            let waiting = match state.as_mut().project() {
                StateProjection::Called { response, sequel } => {
                    return response.poll(cx).map_ok(|response| sequel.finish(response));
                }
                StateProjection::Refused { response } => {
                    let Some(response) = response.take() else { return Poll::Pending };
                    return Poll::Ready(Ok(response.map(ResponseBody::refusal)));
                }
                StateProjection::Waiting { waiting } => waiting,
            };
            let decided = ready!(waiting.as_mut().map_or(Poll::Pending, |it| it.poll(cx)));
            let Some(waiting) = waiting.take() else { return Poll::Pending };
            let Waiting { service: RateLimit { mut inner, layer }, head, body, .. } = *waiting;
            state.set(match decided {
                Ok(decision) => State::decided(&layer.0, decision, &mut inner, head, body),
                Err(rejection) => State::refused(&layer.0, &rejection, &head),
            });
        }
    }
}

impl<S: Service<Request<B>>, B> fmt::Debug for ResponseFuture<S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
