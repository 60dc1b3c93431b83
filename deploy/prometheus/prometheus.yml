global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: louver
    # For a gateway with a certificate, use https, and for a private authority add tls_config: {ca_file: FILE}.
    scheme: http
    static_configs:
      - targets: ["louver:8400"]
