# Prometheus alert rules for tower-ratelimit. docs/monitoring.md explains the metrics.
groups:
  - name: ratelimit
    rules:
      - alert: RateLimitShardDegraded
        expr: max by (job, shard, address) (ratelimit_shard_degraded) == 1
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: Shard {{ $labels.shard }} at {{ $labels.address }} does not answer.
          description: on_failure decides its buckets. GET /degraded shows what passes meanwhile.

      - alert: RateLimitStoreSlow
        expr: |
          histogram_quantile(
            0.99,
            sum by (job, shard, le) (rate(ratelimit_store_call_duration_seconds_bucket[5m]))
          ) > 0.005
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of calls to shard {{ $labels.shard }} take more than 5 ms.
          description: Look at that server's CPU and slow log, and at the network to it.

      # A request that times out is decided without the store, so the two counts do not overlap.
      - alert: RateLimitStoreTimeouts
        expr: |
          sum by (job) (rate(ratelimit_store_timeouts_total[5m]))
            /
          (
            sum by (job) (rate(ratelimit_store_timeouts_total[5m]))
              +
            sum by (job) (rate(ratelimit_requests_total{decided_by="store"}[5m]))
          ) > 0.05
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the requests that wait for the store time out.'
          description: ratelimit_store_timeouts_total tells which shards.

      # The limiter measures the five minutes itself, so that they are one subject's.
      - alert: RateLimitAnomaly
        expr: max by (job, kind) (ratelimit_anomaly_age_seconds) >= 300
        labels:
          severity: warning
        annotations:
          summary: One {{ $labels.kind }} has been at five times its usual rate for five minutes.
          description: GET /top?window=1m names it.
