global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: castlist
    static_configs:
      # The service's name in compose.yaml. Without Compose, use 127.0.0.1:8750.
      - targets: ["castlist:8750"]
