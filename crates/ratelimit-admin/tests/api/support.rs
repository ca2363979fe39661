use axum::{
    Router,
    body::{Body, to_bytes},
    http::{HeaderMap, Request},
};
use ratelimit_core::{Identity, Limiter};
use serde_json::Value;
use tower::ServiceExt;

pub(crate) const POLICY: &str = r#"
[identity]
tenant = "code"

[[limit]]
name = "key"
per = ["api_key"]
rate = "3/hour"
if_missing = "skip"
"#;

pub(crate) const TENANT_LIMIT: &str = r#"
[[limit]]
name = "tenant"
per = ["tenant"]
rate = "5/hour"
if_missing = "skip"
"#;

pub(crate) const WRITER: (&str, &str) = ("authorization", "Bearer s3cret");
pub(crate) const READER: (&str, &str) = ("authorization", "bearer t0ken");

pub(crate) struct Admin {
    pub(crate) limiter: Limiter,
    pub(crate) app: Router,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Reply {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.json()
    }

    /// The status, and the field that the problem names.
    #[track_caller]
    pub(crate) fn problem(&self) -> (u16, String) {
        assert_eq!(self.headers["content-type"], "application/problem+json", "{}", self.text);
        (self.status, self.json()["field"].as_str().unwrap_or_default().to_owned())
    }
}

impl Admin {
    pub(crate) fn managed(policy: &str) -> Self {
        Self::new(Limiter::builder(policy.parse().unwrap()).managed(true).build())
    }

    pub(crate) fn new(limiter: Limiter) -> Self {
        let tokens = "ops:s3cret,prometheus:t0ken:read".parse().unwrap();
        let admin = ratelimit_admin::router(limiter.clone(), tokens);
        Self { limiter, app: Router::new().nest("/rate-limit", admin) }
    }

    /// `line` is a method and a path below the prefix.
    pub(crate) async fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("/rate-limit{path}"));
        let request = headers.iter().fold(request, |request, (k, v)| request.header(*k, *v));
        let request = request.body(Body::from(body.to_owned())).unwrap();
        let (head, body) = self.app.clone().oneshot(request).await.unwrap().into_parts();
        let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        Reply { status: head.status.as_u16(), headers: head.headers, text }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), &[READER], "").await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(&format!("POST {path}"), &[WRITER], &body.to_string()).await
    }

    /// How many of twenty requests are admitted.
    pub(crate) async fn admitted(&self, identity: &Identity) -> usize {
        let mut admitted = 0;
        for _ in 0..20 {
            admitted += usize::from(self.limiter.check(identity, 1).await.is_allowed());
        }
        admitted
    }
}
