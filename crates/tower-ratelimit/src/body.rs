//! The body of a response that has passed through the layer.

use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use ratelimit_core::Decision;

pin_project! {
    /// The inner service's body, frame for frame, or the text of a refusal.
    ///
    /// It holds the request's concurrency slots until it ends or is dropped.
    pub struct ResponseBody<B> {
        #[pin]
        kind: Kind<B>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B> {
        Inner { #[pin] body: B, slots: Option<Box<Decision>> },
        Refusal { text: Bytes },
    }
}

impl<B> ResponseBody<B> {
    #[inline]
    pub(crate) fn inner(body: B, slots: Option<Box<Decision>>) -> Self {
        Self { kind: Kind::Inner { body, slots } }
    }

    pub(crate) fn refusal(text: Bytes) -> Self {
        Self { kind: Kind::Refusal { text } }
    }
}

/// An empty body, which layers such as CORS need for their own answers.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::refusal(Bytes::new())
    }
}

impl<B: Body<Data: From<Bytes>>> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Poll::Ready(match self.project().kind.project() {
            KindProjection::Inner { mut body, slots } => {
                let frame = ready!(body.as_mut().poll_frame(cx));
                // Before the last frame is sent, so that the client's next request finds the slot.
                if slots.is_some() && (body.is_end_stream() || !matches!(frame, Some(Ok(_)))) {
                    *slots = None;
                }
                frame
            }
            KindProjection::Refusal { text } if text.is_empty() => None,
            KindProjection::Refusal { text } => Some(Ok(Frame::data(mem::take(text).into()))),
        })
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Inner { body, .. } => body.is_end_stream(),
            Kind::Refusal { text } => text.is_empty(),
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Inner { body, .. } => body.size_hint(),
            Kind::Refusal { text } => SizeHint::with_exact(text.len() as u64),
        }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
