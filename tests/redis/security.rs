//! Passwords, ACL users and TLS.

use std::fs;

use anyhow::Result;
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::{Certificates, Logs, Redis, Setup};
use tracing::Level;

use crate::support::{TAGS, bucket, charge, connect, refusal};

const ALL_RIGHTS: &str = "~* &* +@all";

#[tokio::test]
async fn a_tls_cluster_works_with_an_acl_user_and_a_client_certificate() -> Result<()> {
    let redis = Setup::cluster(3).tls().user("app", "hunter2", ALL_RIGHTS).start().await?;
    let files = redis.certificates()?;
    let from_url = connect(redis.url()).await?;
    let from_code = RedisStore::builder(format!("rediss://app@{}", redis.node(1).addr()))
        .password("hunter2")
        .ca_certificate(files.ca())
        .client_certificate(files.client_certificate(), files.client_key())
        .connect()
        .await?;
    for tag in TAGS {
        assert_eq!(charge(&from_url, bucket(tag, 0), 1).await?, 1);
        assert_eq!(charge(&from_code, bucket(tag, 0), 1).await?, 2);
    }
    Ok(())
}

#[tokio::test]
async fn nodes_announced_by_address_may_hold_a_certificate_for_the_name_in_the_url() -> Result<()> {
    let redis = Setup::cluster(3).tls_as("localhost").start().await?;
    assert!(refusal(redis.url()).await.contains("NotValidForName"));
    let store = connect(redis.url().replace("127.0.0.1", "localhost")).await?;
    for tag in TAGS {
        assert_eq!(charge(&store, bucket(tag, 0), 1).await?, 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_refused_certificate_is_an_error_at_the_start() -> Result<()> {
    let redis = Setup::standalone().tls().start().await?;
    let (ours, theirs) = (redis.certificates()?, Certificates::issue("127.0.0.1")?);
    let [ca, other_ca] = [ours, &theirs].map(|files| files.ca().display().to_string());
    let [cert, other_cert] = [ours, &theirs].map(|f| f.client_certificate().display().to_string());
    let [key, other_key] = [ours, &theirs].map(|files| files.client_key().display().to_string());
    for (query, cause) in [
        (format!("ca={other_ca}&cert={cert}&key={key}"), "InvalidCertificate"),
        (format!("ca={ca}"), "CertificateRequired"),
        (format!("ca={ca}&cert={other_cert}&key={other_key}"), "AlertReceived"),
        (format!("ca={ca}&cert={cert}&key={other_key}"), "certificate and its key"),
        (format!("ca={ca}&cert={cert}"), "needs both"),
        (format!("ca={key}"), "cannot read a certificate from"),
        (format!("ca={ca}.missing"), "No such file"),
    ] {
        let refusal = refusal(format!("rediss://{}?{query}", redis.node(0).addr())).await;
        assert!(refusal.contains(cause), "{query}: {refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn certificates_saved_on_windows_are_read() -> Result<()> {
    let redis = Setup::standalone().tls().start().await?;
    let files = redis.certificates()?;
    for path in [files.ca(), files.client_certificate(), files.client_key()] {
        fs::write(&path, format!("\u{feff}{}", fs::read_to_string(&path)?.replace('\n', "\r\n")))?;
    }
    assert_eq!(charge(&connect(redis.url()).await?, bucket(0, 0), 1).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_tls_url_never_falls_back_to_plain_text() -> Result<()> {
    let (redis, files) = (Redis::standalone().await?, Certificates::issue("127.0.0.1")?);
    if let Ok(store) = connect(format!("rediss://{}{}", redis.node(0).addr(), files.query())).await
    {
        let error = charge(&store, bucket(0, 0), 1).await.unwrap_err();
        assert!(error.to_string().contains("TLS"), "{error}");
    }
    assert_eq!(redis.node(0).run::<u64>("DBSIZE").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_refused_login_is_an_error_that_holds_no_password() -> Result<()> {
    let redis = Setup::standalone().user("app", "hunter2", ALL_RIGHTS).start().await?;
    let guarded = redis.node(0).addr();
    let logs = Logs::capture(Level::TRACE);
    let mut said = String::new();
    for (url, cause) in [
        (format!("redis://app:hunter3@{guarded}"), "WRONGPASS"),
        (format!("redis://:hunter2@{guarded}"), "WRONGPASS"),
        (format!("redis://{guarded}"), "NOAUTH"),
        (format!("redis://app:hunter/2@{guarded}"), "%2F"),
        (format!("redis://app:hunter2{guarded}"), "bad Redis URL"),
    ] {
        let refusal = refusal(url).await;
        assert!(refusal.contains(cause), "{refusal}");
        said += &refusal;
    }
    let builder = RedisStore::builder(format!("redis://app:hunter2@{guarded}"));
    let store = builder.clone().connect().await?;
    charge(&store, bucket(0, 0), 1).await?;
    said += &format!("{builder:?} {store:?}");
    assert!(!said.contains("hunter"), "{said}");
    assert!(logs.count("fred") > 0);
    let text = logs.text();
    assert_eq!(text.lines().find(|line| line.contains("hunter")), None);
    Ok(())
}

#[tokio::test]
async fn a_user_who_may_not_load_scripts_is_refused_at_the_start() -> Result<()> {
    let redis = Setup::standalone().user("app", "hunter2", "~* +@all -@scripting").start().await?;
    let refusal = refusal(redis.url()).await;
    assert!(refusal.contains("NOPERM") && refusal.contains("script"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_server_that_quotes_the_login_back_is_not_repeated() -> Result<()> {
    let redis = Setup::standalone().config("rename-command AUTH \"\"").start().await?;
    let logs = Logs::capture(Level::DEBUG);
    let said = refusal(format!("redis://:hunter2@{}", redis.node(0).addr())).await + &logs.text();
    assert!(said.contains("unknown command") && !said.contains("hunter"), "{said}");
    Ok(())
}
