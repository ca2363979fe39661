//! The layer and its options.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use http::{HeaderValue, Response, header::CONTENT_TYPE, request::Parts};
use ratelimit_core::{
    Checking, Current, Decision, Identity, Limiter, Limits, Scope, store::BoxFuture,
};

use crate::{
    RateLimit, Rejection,
    future::outlasts_the_call,
    grpc,
    steps::{Reader, peer_address},
};

type Hook<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;
type RejectionHook = Arc<dyn Fn(&Rejection, &Parts) -> (&'static str, Bytes) + Send + Sync>;

/// Puts a [`Limiter`] in front of an HTTP or gRPC service.
///
/// An admitted request goes on, and its response gains the rate limit headers. A refused one is
/// answered here, with a response and never with an error.
///
/// The client's address comes from axum's `ConnectInfo<SocketAddr>`, from tonic, or from a
/// [`SocketAddr`](std::net::SocketAddr) in the request's extensions.
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer(pub(crate) Arc<Settings>);

#[derive(Clone)]
pub(crate) struct Settings {
    limiter: Limiter,
    only: Option<Arc<Only>>,
    identifiers: Vec<Hook<Option<Identity>>>,
    pub(crate) look_up: Option<Hook<BoxFuture<'static, Identity>>>,
    cost: Option<Hook<Option<u64>>>,
    on_reject: Option<RejectionHook>,
    pub(crate) exposes_decision: bool,
}

impl RateLimitLayer {
    /// Applies every limit of `limiter` that covers a request.
    pub fn new(limiter: Limiter) -> Self {
        Self(Arc::new(Settings {
            limiter,
            only: None,
            identifiers: Vec::new(),
            look_up: None,
            cost: None,
            on_reject: None,
            exposes_decision: false,
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Applies only the limits with these names, so that one layer can stand before
    /// authentication and another behind it. A name that the policy lacks is logged as an error.
    pub fn only(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        self.with(|it| it.only = Some(Arc::new(Only { names, checked: AtomicU64::new(0) })))
    }

    /// Takes attributes from a `T` that an earlier layer left in the request's extensions.
    ///
    /// They beat the policy's own sources, and those of earlier calls. A request with no `T` gains
    /// none.
    ///
    /// ```
    /// # use tower_ratelimit::{Identity, RateLimitLayer};
    /// #[derive(Clone)]
    /// struct CurrentUser { org: String, plan: String }
    ///
    /// # fn configure(layer: RateLimitLayer) -> RateLimitLayer {
    /// layer.identify_from(|user: &CurrentUser| Identity::new().tenant(&user.org).plan(&user.plan))
    /// # }
    /// ```
    pub fn identify_from<T: Send + Sync + 'static>(
        self,
        identify: impl Fn(&T) -> Identity + Send + Sync + 'static,
    ) -> Self {
        let hook = move |request: &Parts| request.extensions.get().map(&identify);
        self.with(|it| it.identifiers.push(Arc::new(hook)))
    }

    /// As [`identify_from`](Self::identify_from), but from anything in the request's head.
    pub fn identify_with(
        self,
        identify: impl Fn(&Parts) -> Identity + Send + Sync + 'static,
    ) -> Self {
        self.with(|it| it.identifiers.push(Arc::new(move |request| Some(identify(request)))))
    }

    /// Waits for attributes that take a look-up, such as the tenant and plan of an API key.
    ///
    /// They beat all others, and those of earlier calls. The look-up runs before this layer's
    /// limits do, so shield it with a limit by address in an earlier layer: see
    /// [`only`](Self::only).
    ///
    /// ```
    /// # use tower_ratelimit::{Identity, RateLimitLayer};
    /// # async fn tenant_of(_: Option<http::HeaderValue>) -> String { String::new() }
    /// # fn configure(layer: RateLimitLayer) -> RateLimitLayer {
    /// layer.identify_async(|request| {
    ///     let key = request.headers.get("x-api-key").cloned();
    ///     async move { Identity::new().tenant(tenant_of(key).await) }
    /// })
    /// # }
    /// ```
    pub fn identify_async<F: Future<Output = Identity> + Send + 'static>(
        self,
        look_up: impl Fn(&Parts) -> F + Send + Sync + 'static,
    ) -> Self {
        self.with(|it| {
            let earlier = it.look_up.take();
            it.look_up = Some(Arc::new(move |request| {
                let (earlier, later) = (earlier.as_ref().map(|it| it(request)), look_up(request));
                let Some(earlier) = earlier else { return Box::pin(later) };
                Box::pin(async {
                    let mut identity = earlier.await;
                    identity.merge(&later.await);
                    identity
                })
            }));
        })
    }

    /// Computes what a request costs. `None` leaves it at its route's cost, or one.
    pub fn cost_with(self, cost: impl Fn(&Parts) -> Option<u64> + Send + Sync + 'static) -> Self {
        self.with(|it| it.cost = Some(Arc::new(cost)))
    }

    /// Replaces the body of refusals: `render` returns a content type and the body.
    ///
    /// The status and the other headers stay, and gRPC calls still get their gRPC status.
    ///
    /// ```
    /// # use tower_ratelimit::RateLimitLayer;
    /// # fn configure(layer: RateLimitLayer) -> RateLimitLayer {
    /// layer.on_reject(|rejection, _request| ("text/plain", rejection.to_string()))
    /// # }
    /// ```
    pub fn on_reject<B: Into<Bytes>>(
        self,
        render: impl Fn(&Rejection, &Parts) -> (&'static str, B) + Send + Sync + 'static,
    ) -> Self {
        let hook = move |rejection: &Rejection, request: &Parts| {
            let (content_type, body) = render(rejection, request);
            (content_type, body.into())
        };
        self.with(|it| it.on_reject = Some(Arc::new(hook)))
    }

    /// Puts a clone of the [`Decision`] in each admitted request's extensions.
    pub fn expose_decision(self) -> Self {
        self.with(|it| it.exposes_decision = true)
    }
}

impl Settings {
    /// Reads the request and starts on its decision, both under the same rules.
    #[inline]
    pub(crate) fn check(
        &self,
        request: &mut Parts,
        looked_up: Option<&Identity>,
    ) -> Result<Checking, Rejection> {
        let current = self.limiter.current();
        let peer = peer_address(&mut request.extensions);
        let mut identity = Identity::new();
        Reader::with(&current, |reader| {
            if let Some(only) = &self.only {
                only.report_unknown_names(&current, reader.serial());
            }
            reader.read(request, peer, &mut identity)
        })?;
        for identify in &self.identifiers {
            if let Some(supplied) = &identify(request) {
                identity.merge(supplied);
            }
        }
        if let Some(looked_up) = looked_up {
            identity.merge(looked_up);
        }
        let cost = self.cost.as_ref().and_then(|cost| cost(request));
        let limits = self.only.as_ref().map_or(Limits::Matching, |only| Limits::Only(&only.names));
        Ok(current.begin(&identity, Scope { cost, limits }))
    }

    /// Whether `decision` admits its request, and leaves nothing to do but add headers.
    #[inline]
    pub(crate) fn is_done_with(&self, decision: &Decision) -> bool {
        decision.is_allowed() && !self.exposes_decision && !outlasts_the_call(decision)
    }

    /// The answer to a refused request.
    pub(crate) fn refuse(&self, rejection: &Rejection, request: &Parts) -> Response<Bytes> {
        if let Some(content_type) = grpc::content_type(request) {
            return grpc::refusal(rejection, content_type);
        }
        let Some(render) = &self.on_reject else { return rejection.to_response() };
        let (content_type, body) = render(rejection, request);
        let mut response = rejection.response_with(body);
        if let Ok(content_type) = HeaderValue::from_str(content_type) {
            response.headers_mut().insert(CONTENT_TYPE, content_type);
        }
        response
    }
}

/// The limits that a layer is confined to.
struct Only {
    names: Vec<String>,
    /// The serial number of the last rules that the names were looked up in.
    checked: AtomicU64,
}

impl Only {
    /// A reload may drop a limit, which is no reason to refuse requests; a typo must still show.
    #[inline]
    fn report_unknown_names(&self, current: &Current, serial: u64) {
        if self.checked.load(Relaxed) >= serial || self.checked.fetch_max(serial, Relaxed) >= serial
        {
            return;
        }
        for name in self.names.iter().filter(|name| current.policy().limit(name).is_none()) {
            tracing::error!(
                limit = name,
                "`RateLimitLayer::only` names a limit that the policy lacks"
            );
        }
    }
}

impl<S> tower_layer::Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, layer: self.clone() }
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let only = self.0.only.as_ref().map(|only| &only.names);
        f.debug_struct("RateLimitLayer").field("only", &only).finish_non_exhaustive()
    }
}
