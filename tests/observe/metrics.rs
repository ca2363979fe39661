//! `/metrics`, and the events about checks.

use anyhow::Result;
use ratelimit_core::Identity;
use ratelimit_testbed::{
    drill::Fleet,
    fixture::{Logs, Redis},
};
use tracing::Level;

use crate::{POLICY, get, has_metric, in_memory, send};

#[tokio::test]
async fn a_scrape_is_exact_at_once() -> Result<()> {
    let limiter = in_memory()?;
    send(&limiter, &Identity::new().api_key("k"), 13).await;
    for line in [
        r#"ratelimit_decisions_total{limit="key",outcome="admitted"} 10"#,
        r#"ratelimit_requests_total{outcome="limited",decided_by="memory"} 3"#,
        "# TYPE ratelimit_check_duration_seconds histogram",
        r#"ratelimit_check_duration_seconds_bucket{le="+Inf"} 13"#,
        "ratelimit_table_entries 1",
        "ratelimit_policy_version 1",
    ] {
        assert!(has_metric(&limiter, line).await?, "{line}");
    }
    Ok(())
}

#[tokio::test]
async fn the_alerts_and_the_manual_agree_with_the_metrics_there_are() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 1, POLICY).await?;
    let scrape = get(fleet.limiter(0), "/metrics").await?.body;
    let (alerts, manual) =
        (include_str!("../../deploy/alerts.yml"), include_str!("../../docs/monitoring.md"));
    let words = alerts.split(|character: char| !character.is_alphanumeric() && character != '_');
    for name in words.filter(|word| word.starts_with("ratelimit_")) {
        assert!(scrape.contains(&format!("\n{name}{{")), "no instance has {name}");
    }
    for metric in fleet.limiter(0).metrics() {
        assert!(manual.contains(metric.name), "the manual lacks {}", metric.name);
    }
    Ok(())
}

#[tokio::test]
async fn every_check_is_a_debug_event_and_few_refusals_are_logged() -> Result<()> {
    let (logs, limiter) = (Logs::capture(Level::DEBUG), in_memory()?);
    let mut identity = Identity::new().api_key("k").tenant("acme");
    identity.set_request_id(b"req-1");
    send(&limiter, &identity, 110).await;
    assert_eq!(logs.count("ratelimit::check"), 110);
    assert_eq!(logs.count(r#"limit="key" outcome="admitted" remaining=9 decided_by="memory""#), 1);
    let text = logs.text();
    let refusals: Vec<_> =
        text.lines().filter(|line| line.contains("ratelimit::refusal")).collect();
    assert!((5..10).contains(&refusals.len()), "{text}");
    for field in [r#"limit="key""#, r#"tenant="acme""#, r#"request_id="req-1""#] {
        assert!(refusals[0].contains(field), "{}", refusals[0]);
    }
    Ok(())
}
