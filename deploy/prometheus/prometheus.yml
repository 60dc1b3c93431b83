global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: louver
    static_configs:
      - targets: ["louver:8400"]
