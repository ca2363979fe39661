//! Bodies and upgraded connections pass through as they are.

use std::convert::Infallible;

use axum::{Router, body::Body, extract::Request, routing::any};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use ratelimit_testbed::http::request;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::mpsc,
};

use crate::app::{App, layer, serve};

const ONE_AT_A_TIME: &str = "[[limit]]\nname = 'busy'\nper = ['ip']\nconcurrent = 1";

#[tokio::test]
async fn a_stream_flows_frame_by_frame_and_holds_its_slot_to_the_end() {
    let echo = Router::new().fallback(async |body: Body| body);
    let app = App::new(echo.layer(layer(ONE_AT_A_TIME)));
    let (frames, mut sent) = mpsc::unbounded_channel::<Result<Frame<Bytes>, Infallible>>();
    let upload = StreamBody::new(futures_util::stream::poll_fn(move |cx| sent.poll_recv(cx)));
    let mut body = app.call(request("POST /", &[]).map(|_| Body::new(upload))).await.into_body();

    for chunk in ["one", "two"] {
        frames.send(Ok(Frame::data(chunk.into()))).unwrap();
        assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), chunk);
        assert_eq!(app.get(&[]).await.status, 429);
    }
    let trailers = HeaderMap::from_iter([(http::header::ETAG, 7.into())]);
    frames.send(Ok(Frame::trailers(trailers.clone()))).unwrap();
    assert_eq!(body.frame().await.unwrap().unwrap().into_trailers().unwrap(), trailers);
    drop(frames);
    assert!(body.frame().await.is_none());
    assert_eq!(app.get(&[]).await.status, 200, "the body has ended, though it is not dropped");
}

#[tokio::test]
async fn an_upgraded_connection_is_left_alone() {
    let switch = async |request: Request| {
        tokio::spawn(async {
            let socket = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            let (mut incoming, mut outgoing) = tokio::io::split(socket);
            tokio::io::copy(&mut incoming, &mut outgoing).await
        });
        (StatusCode::SWITCHING_PROTOCOLS, [("connection", "upgrade"), ("upgrade", "websocket")])
    };
    let server = serve(Router::new().route("/", any(switch)).layer(layer(ONE_AT_A_TIME))).await;

    let mut socket = BufReader::new(TcpStream::connect(server).await.unwrap());
    let handshake =
        "GET / HTTP/1.1\r\nhost: x\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
    socket.write_all(handshake.as_bytes()).await.unwrap();
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(socket.read_line(&mut head).await.unwrap(), 0, "{head}");
    }
    assert!(head.starts_with("HTTP/1.1 101") && head.contains("ratelimit: busy;a=0"), "{head}");

    socket.write_all(b"ping\n").await.unwrap();
    assert_eq!(socket.lines().next_line().await.unwrap().as_deref(), Some("ping"));
}
