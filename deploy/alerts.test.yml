# Run with: promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: a degraded shard is one alert for the whole fleet, and a blip is none
    interval: 15s
    input_series:
      - series: ratelimit_shard_degraded{job="api", instance="a", shard="85", address="10.0.0.6:6379"}
        values: 0 1 1 1 0
      - series: ratelimit_shard_degraded{job="api", instance="b", shard="85", address="10.0.0.6:6379"}
        values: 0 1 1 1 0
      - series: ratelimit_shard_degraded{job="api", instance="a", shard="0", address="10.0.0.5:6379"}
        values: 0 0 1 0 0
    alert_rule_test:
      - eval_time: 30s
        alertname: RateLimitShardDegraded
        exp_alerts:
          - exp_labels: { severity: critical, job: api, shard: "85", address: "10.0.0.6:6379" }
            exp_annotations:
              summary: Shard 85 at 10.0.0.6:6379 does not answer.
              description: on_failure decides its buckets. GET /degraded shows what passes meanwhile.
      - eval_time: 1m
        alertname: RateLimitShardDegraded

  - name: a shard is slow when 2% of its calls take over 5 ms, and not when 0.5% do
    interval: 1m
    input_series:
      - series: ratelimit_store_call_duration_seconds_bucket{job="api", shard="0", le="0.005"}
        values: 0+995x10
      - series: ratelimit_store_call_duration_seconds_bucket{job="api", shard="85", le="0.005"}
        values: 0+980x10
      - series: ratelimit_store_call_duration_seconds_bucket{job="api", shard="0", le="0.01"}
        values: 0+1000x10
      - series: ratelimit_store_call_duration_seconds_bucket{job="api", shard="85", le="0.01"}
        values: 0+1000x10
      - series: ratelimit_store_call_duration_seconds_bucket{job="api", shard="0", le="+Inf"}
        values: 0+1000x10
      - series: ratelimit_store_call_duration_seconds_bucket{job="api", shard="85", le="+Inf"}
        values: 0+1000x10
    alert_rule_test:
      - eval_time: 5m
        alertname: RateLimitStoreSlow
      - eval_time: 7m
        alertname: RateLimitStoreSlow
        exp_alerts:
          - exp_labels: { severity: warning, job: api, shard: "85" }
            exp_annotations:
              summary: Over 1% of calls to shard 85 take more than 5 ms.
              description: Look at that server's CPU and slow log, and at the network to it.

  - name: timeouts are measured against the requests that waited, not those admitted on credit
    interval: 1m
    input_series:
      - series: ratelimit_store_timeouts_total{job="api", shard="0"}
        values: 0+6x10
      - series: ratelimit_requests_total{job="api", outcome="admitted", decided_by="store"}
        values: 0+94x10
      - series: ratelimit_requests_total{job="api", outcome="admitted", decided_by="credit"}
        values: 0+100000x10
      - series: ratelimit_store_timeouts_total{job="calm", shard="0"}
        values: 0+4x10
      - series: ratelimit_requests_total{job="calm", outcome="admitted", decided_by="store"}
        values: 0+96x10
      - series: ratelimit_store_timeouts_total{job="idle", shard="0"}
        values: 0x10
      - series: ratelimit_requests_total{job="idle", outcome="admitted", decided_by="store"}
        values: 0x10
    alert_rule_test:
      - eval_time: 8m
        alertname: RateLimitStoreTimeouts
        exp_alerts:
          - exp_labels: { severity: warning, job: api }
            exp_annotations:
              summary: 6% of the requests that wait for the store time out.
              description: ratelimit_store_timeouts_total tells which shards.

  - name: an anomaly must last five minutes without a break
    interval: 1m
    input_series:
      - series: ratelimit_anomaly_age_seconds{job="api", instance="a", kind="tenant"}
        values: 0+60x6
      - series: ratelimit_anomaly_age_seconds{job="api", instance="a", kind="network"}
        values: 0 60 120 180 0 60 120
    alert_rule_test:
      - eval_time: 4m
        alertname: RateLimitAnomaly
      - eval_time: 6m
        alertname: RateLimitAnomaly
        exp_alerts:
          - exp_labels: { severity: warning, job: api, kind: tenant }
            exp_annotations:
              summary: One tenant has been at five times its usual rate for five minutes.
              description: GET /top?window=1m names it.
