rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'louver_guard_steps_total{detector="sweep", step="block"}', values: "_x15 1x30"}
      - {series: 'louver_guard_steps_total{detector="sweep", step="observe"}', values: "0+1x45"}
      - {series: 'louver_queries_total{source="shop", outcome="answered"}', values: "0+100x45"}
      - {series: 'louver_queries_total{source="shop", outcome="failed"}', values: "0+1x20 20+50x24"}
    alert_rule_test:
      - {eval_time: 10m, alertname: LouverGuardThrottles}
      - eval_time: 17m
        alertname: LouverGuardThrottles
        exp_alerts:
          - exp_labels: {severity: warning, detector: sweep, step: block}
            exp_annotations: {summary: The guard took the step block for sweep. See louver guard list.}
      - {eval_time: 40m, alertname: LouverGuardThrottles}
      - {eval_time: 15m, alertname: LouverQueriesFail}
      - eval_time: 35m
        alertname: LouverQueriesFail
        exp_alerts:
          - exp_labels: {severity: critical, source: shop}
            exp_annotations: {summary: "Queries on shop fail. Check the store, the state and the disk of the audit log."}
