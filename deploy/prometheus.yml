# Scrapes the demo, started with RATELIMIT_ADMIN_TOKENS=prometheus:TOKEN:read.
# Put TOKEN in a file called `token` beside this one.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: ratelimit
    metrics_path: /rate-limit/metrics
    authorization:
      credentials_file: token
    static_configs:
      - targets: ["127.0.0.1:3001"]
