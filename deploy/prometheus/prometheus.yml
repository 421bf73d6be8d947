global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: numapool
    static_configs:
      # Each server's `metrics_listen` address.
      - targets: ["127.0.0.1:9307"]
