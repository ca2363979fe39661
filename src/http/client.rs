//! Requests written as text, and replies read whole.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};

/// A request from a line such as `POST /login`, and headers such as `x-api-key: abc`.
///
/// # Panics
///
/// If they are not valid HTTP.
pub fn request(line: &str, headers: &[&str]) -> Request<Body> {
    let (method, target) = line.split_once(' ').expect("a method, a space and a target");
    let mut request = Request::builder().method(method).uri(target);
    for header in headers {
        let (name, value) = header.split_once(':').expect("a name, a colon and a value");
        request = request.header(name, value.strip_prefix(' ').unwrap_or(value).as_bytes());
    }
    request.body(Body::empty()).expect("a valid request")
}

/// A response, with all of its body.
#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    /// Reads `response` to its end.
    pub async fn read<B>(response: Response<B>) -> Result<Self>
    where
        B: HttpBody<Data = Bytes, Error: std::error::Error + Send + Sync + 'static>,
    {
        let (head, body) = response.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        Ok(Self { status: head.status.as_u16(), headers: head.headers, body })
    }

    /// A header's first line.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as JSON, or `null` if it is none.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

/// Sends requests to one server, on connections that it keeps open.
#[derive(Debug, Clone)]
pub struct Client {
    server: SocketAddr,
    pool: legacy::Client<HttpConnector, Body>,
}

impl Client {
    pub fn new(server: SocketAddr) -> Self {
        Self { server, pool: legacy::Client::builder(TokioExecutor::new()).build_http() }
    }

    /// Sends a [`request`] with no body.
    pub async fn send(&self, line: &str, headers: &[&str]) -> Result<Reply> {
        self.send_request(request(line, headers)).await.with_context(|| line.to_owned())
    }

    /// Sends a request whose target is a path.
    pub async fn send_request(&self, mut request: Request<Body>) -> Result<Reply> {
        *request.uri_mut() = format!("http://{}{}", self.server, request.uri()).parse()?;
        Reply::read(self.pool.request(request).await?).await
    }
}
