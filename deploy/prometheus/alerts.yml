groups:
  - name: louver
    rules:
      - alert: LouverDown
        expr: up{job="louver"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The gateway {{ $labels.instance }} does not answer."
      - alert: LouverSourceDown
        expr: louver_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the source {{ $labels.source }}."
      - alert: LouverQueriesFail
        expr: |
          sum by (source) (rate(louver_queries_total{outcome="failed"}[5m]))
            / sum by (source) (rate(louver_queries_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Queries on {{ $labels.source }} fail. Check the store, the state and the disk of the audit log."
      - alert: LouverModelCallsFail
        expr: |
          sum by (model) (rate(louver_model_calls_total{outcome="failed"}[5m]))
            / sum by (model) (rate(louver_model_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls to the model {{ $labels.model }} fail."
      - alert: LouverPolicyStale
        expr: louver_policy_stale > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves an older policy than its files hold. Run louver check."
      - alert: LouverCertificateEnds
        expr: louver_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The certificate that {{ $labels.instance }} serves ends within a week."
      - alert: LouverGuardThrottles
        # A counter first appears with the value 1, which increase() alone would miss.
        expr: |
          increase(louver_guard_steps_total{step=~"slow|block"}[10m]) > 0
            or (louver_guard_steps_total{step=~"slow|block"} unless louver_guard_steps_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "The guard took the step {{ $labels.step }} for {{ $labels.detector }}. See louver guard list."
