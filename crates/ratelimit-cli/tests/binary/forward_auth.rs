//! `/v1/auth`, called as a proxy calls it.

use anyhow::Result;

use crate::support::{sample, serve, twice_an_hour};

const LOGIN: [&str; 3] =
    ["x-forwarded-for: 203.0.113.7", "x-forwarded-method: POST", "x-forwarded-uri: /login?a=b"];

#[tokio::test]
async fn only_refuse_403_changes_a_refusal() -> Result<()> {
    let server = serve(sample("toml"), &[]).await?;
    let client = server.client();
    for _ in 0..2 {
        assert_eq!(client.send("GET /v1/auth?refuse=403", &LOGIN).await?.status, 200);
    }
    for query in ["", "?refuse=200", "?cost=0&path=/&%ff", "?xrefuse=403"] {
        assert_eq!(client.send(&format!("GET /v1/auth{query}"), &LOGIN).await?.status, 429);
    }
    let refused = client.send("GET /v1/auth?a&refuse=403", &LOGIN).await?;
    assert_eq!((refused.status, refused.header("x-ratelimit-status")), (403, Some("429")));
    assert!(refused.header("retry-after").is_some());
    Ok(())
}

#[tokio::test]
async fn the_request_is_the_clients_and_cannot_be_told_two_ways() -> Result<()> {
    let server = serve(sample("toml"), &[]).await?;
    let status = async |headers: &[&str]| {
        server.client().send("GET /v1/auth", headers).await.unwrap().status
    };
    let original = [LOGIN[0], "x-original-method: POST", "x-original-uri: /login?a=b"];
    assert_eq!([status(&LOGIN).await, status(&original).await], [200, 200]);
    assert_eq!(status(&[LOGIN, original].concat()).await, 429);
    assert_eq!(status(&[LOGIN[0], LOGIN[1], "x-forwarded-uri: /login?<a b>"]).await, 429);
    for extra in ["x-original-uri: /", "x-forwarded-uri: /", "x-original-method: GET"] {
        assert_eq!(status(&[&LOGIN[..], &[extra]].concat()).await, 400, "{extra}");
    }
    assert_eq!(status(&LOGIN[..2]).await, 400, "no path would meet no route");
    assert_eq!(status(&["x-forwarded-for: 203.0.113.8", LOGIN[1], LOGIN[2]]).await, 200);
    assert_eq!(status(&[LOGIN[0], "x-forwarded-method: GET", LOGIN[2]]).await, 200);
    Ok(())
}

#[tokio::test]
async fn an_untrusted_caller_is_told_the_remedy() -> Result<()> {
    let server = serve(&twice_an_hour("", "per = ['ip']"), &[]).await?;
    for _ in 0..2 {
        let reply = server.client().send("GET /v1/auth", &LOGIN).await?;
        assert!(reply.status == 403 && reply.body.contains("trusted_proxies"), "{reply:?}");
    }
    assert_eq!(server.log()?.matches("trusted_proxies").count(), 1);
    Ok(())
}
