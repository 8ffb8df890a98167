global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: flink
    # A Compose service's name resolves to all of its replicas.
    dns_sd_configs:
      - names: [jobmanager, taskmanager]
        type: A
        port: 9249
