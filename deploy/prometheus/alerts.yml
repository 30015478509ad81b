# Scrape every node of an installation under one job, whose name begins with "doorbell".
# Critical alerts are worth waking for; warnings can wait for the morning.
groups:
  - name: doorbell
    rules:
      # One node of several may go: DoorbellShardsUnserved tells if the others do not take over.
      - alert: DoorbellDown
        expr: max by (job) (up{job=~"doorbell.*"}) == 0 or absent(up{job=~"doorbell.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Doorbell node answers."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelldown

      # "for" is longer than the window, so one failover does not fire it.
      - alert: DoorbellCannotStore
        expr: |
          sum by (job) (rate(doorbell_events_refused_total{code=~"unavailable|overloaded|disk_full"}[2m])) > 0
          or sum by (job) (rate(doorbell_commit_failures_total[2m])) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: "Doorbell cannot store events or outcomes."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellcannotstore

      # Each node knows its own shards without the database, so this also holds while that is down.
      - alert: DoorbellShardsUnserved
        expr: sum by (job) (doorbell_shards) < 256
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "For some accounts, no node is sending."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellshardsunserved

      - alert: DoorbellCannotSend
        expr: sum by (job, instance) (rate(doorbell_attempts_total{outcome="own_fault"}[2m])) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot send, by a fault on our side."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellcannotsend

      # Some endpoints are always failing, so it counts those above the usual number.
      - alert: DoorbellNothingArrives
        expr: |
          max by (job) (doorbell_failing_endpoints)
            - quantile_over_time(0.05, (max by (job) (doorbell_failing_endpoints))[6h:1m]) >= 5
          unless sum by (job) (rate(doorbell_attempts_total{outcome="succeeded"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Many endpoints have begun to fail, and no delivery succeeds."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellnothingarrives

      - alert: DoorbellSourceStalled
        expr: |
          min by (job, source) (doorbell_source_up) == 0
          or max by (job, source) (doorbell_source_lag_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Events from {{ $labels.source }} are not coming in."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellsourcestalled

      # Near the floor, or due to reach it within six hours.
      - alert: DoorbellDiskFilling
        expr: |
          doorbell_disk_free_bytes < 2 * doorbell_disk_floor_bytes
          or predict_linear(doorbell_disk_free_bytes[1h], 6 * 3600) < doorbell_disk_floor_bytes
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is filling, and publishing will be refused."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelldiskfilling

      - alert: DoorbellPaused
        expr: max by (job) (doorbell_paused) == 1
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "All sending is paused."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellpaused

      # Most endpoints share 80% of a budget.
      - alert: DoorbellSaturated
        expr: |
          doorbell_open_requests / doorbell_open_requests_limit > 0.75
          or doorbell_open_bytes / doorbell_open_bytes_limit > 0.75
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used up its budget for open requests."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellsaturated

      # Every node reports the whole backlog, so take the max and not the sum.
      - alert: DoorbellLargeBacklog
        expr: max by (job, account) (doorbell_account_backlog_deliveries) > 100000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over 100,000 deliveries wait for {{ $labels.account }}."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelllargebacklog

      - alert: DoorbellRetentionStalled
        expr: max by (job) (doorbell_history_oldest_seconds) > 1.25 * max by (job) (doorbell_retention_seconds > 0)
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "History past the retention is not being removed."
          runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellretentionstalled
