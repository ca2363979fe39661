//! A newer release shares the store during an upgrade, and may be rolled back.

use anyhow::Result;
use ratelimit_core::{
    Limiter, Policy,
    control::{Rollout, Why},
};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::{Logs, Redis};

use crate::{
    activity::{self, POLICY},
    dump::Dump,
};

async fn join(redis: &Redis) -> Result<Limiter> {
    let store = RedisStore::builder(redis.url()).connect().await?;
    let limiter = Limiter::builder(POLICY.parse()?).managed(true).store(store).build();
    limiter.ready().await;
    Ok(limiter)
}

#[tokio::test]
async fn newer_and_damaged_records_are_reported_and_never_touched() -> Result<()> {
    let (redis, dump) = (Redis::standalone().await?, Dump::format_1()?);
    let (node, logs) = (redis.node(0), Logs::capture(tracing::Level::WARN));
    dump.load(node).await?;
    let [rules, policies, audit] =
        ["rules", "policies", "audit"].map(|name| dump.key(name).unwrap());
    let newer = r#"{"format":2,"shape":[]}"#;
    let foreign = [
        (&**rules, "rule:0000000000000100000001", newer),
        (rules, "rule:0000000000000100000002", "{damaged"),
        (rules, "schedule:1", newer),
        (policies, "policy:ffffffffffffff00000001", newer),
        ("rl:2:{4L}rules", "any", newer),
    ];
    for (key, field, text) in foreign {
        node.run::<()>(&format!("HSET {key} {field} {text}")).await?;
    }
    node.run::<()>(&format!("ZADD {audit} 1 {newer}")).await?;

    let (limiter, why) = (join(&redis).await?, Why::new("ops", "a test"));
    assert_eq!(limiter.rules().len(), activity::rules()?.len());
    for live in limiter.rules() {
        limiter.end_rule(live.id, &why).await?;
    }
    limiter.publish_policy(POLICY.parse()?, Rollout::default(), &why).await?;
    assert_eq!(limiter.instances().await.last().unwrap().unreadable_records, 4);
    assert_eq!(limiter.audit_log(99).await.len(), 19 + 6);
    assert!(logs.count("left alone") == 2 && logs.count("format 2") > 0, "{}", logs.text());
    limiter.shutdown().await;

    for (key, field, text) in foreign {
        assert_eq!(node.run::<String>(&format!("HGET {key} {field}")).await?, text);
    }
    assert_eq!(node.run::<String>(&format!("ZRANGE {audit} 0 0")).await?, newer);
    Ok(())
}

#[tokio::test]
async fn a_policy_in_a_newer_format_is_reported_and_the_last_good_one_stays() -> Result<()> {
    let newer = POLICY.replace("version = 1", "version = 2");
    assert!(Policy::from_toml(&newer).unwrap_err().to_string().contains("newer format"));

    let (redis, dump) = (Redis::standalone().await?, Dump::format_1()?);
    dump.load(redis.node(0)).await?;
    let id = "7fffffffffffff00000001";
    let record = serde_json::json!({ "format": 1, "data": { "policy": {
        "id": id, "number": 5, "why": { "operator": "ops", "reason": "an upgrade" },
        "canary": null, "digest": format!("digest:{:032}", 0), "toml": newer,
    }}});
    let field = [dump.key("policies").unwrap().clone(), format!("policy:{id}"), record.to_string()];
    redis.node(0).call::<()>("HSET", field.map(Into::into).to_vec()).await?;

    let limiter = join(&redis).await?;
    let report = limiter.instances().await.pop().unwrap();
    assert!(report.policy_error.is_some_and(|error| error.contains("newer format")));
    assert_eq!((report.policy_version, limiter.policy_text(None)), (4, Some((5, newer))));
    Ok(())
}
