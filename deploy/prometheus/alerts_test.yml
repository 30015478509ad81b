rule_files: [alerts.yml]
tests:
  - name: one node of two is down, and then both
    interval: 1m
    input_series:
      - {series: 'up{job="doorbell", instance="a"}', values: 1x4 0x30}
      - {series: 'up{job="doorbell", instance="b"}', values: 1x14 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: DoorbellDown, exp_alerts: []}
      - eval_time: 18m
        alertname: DoorbellDown
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell}
            exp_annotations:
              summary: No Doorbell node answers.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelldown

  - name: there is no target
    interval: 1m
    alert_rule_test:
      - eval_time: 5m
        alertname: DoorbellDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Doorbell node answers.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelldown

  - name: a failover passes, bad input never counts, and a full disk fires
    interval: 1m
    input_series:
      - {series: 'doorbell_commit_failures_total{job="doorbell", instance="a"}', values: 0x4 9x40}
      - {series: 'doorbell_events_refused_total{job="doorbell", instance="a", code="schema_violation"}', values: 0+5x45}
      - {series: 'doorbell_events_refused_total{job="doorbell", instance="a", code="disk_full"}', values: 0x19 1+5x25}
    alert_rule_test:
      - {eval_time: 6m, alertname: DoorbellCannotStore, exp_alerts: []}
      - {eval_time: 9m, alertname: DoorbellCannotStore, exp_alerts: []}
      - {eval_time: 19m, alertname: DoorbellCannotStore, exp_alerts: []}
      - eval_time: 25m
        alertname: DoorbellCannotStore
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell}
            exp_annotations:
              summary: Doorbell cannot store events or outcomes.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellcannotstore

  - name: commits keep failing
    interval: 1m
    input_series:
      - {series: 'doorbell_commit_failures_total{job="doorbell", instance="a"}', values: 0+5x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: DoorbellCannotStore
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell}
            exp_annotations:
              summary: Doorbell cannot store events or outcomes.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellcannotstore

  - name: shards change hands, and later nobody takes them
    interval: 1m
    input_series:
      - {series: 'doorbell_shards{job="doorbell", instance="a"}', values: 128x4 stale}
      - {series: 'doorbell_shards{job="doorbell", instance="b"}', values: 128x5 256x9 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: DoorbellShardsUnserved, exp_alerts: []}
      - {eval_time: 8m, alertname: DoorbellShardsUnserved, exp_alerts: []}
      - eval_time: 20m
        alertname: DoorbellShardsUnserved
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell}
            exp_annotations:
              summary: For some accounts, no node is sending.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellshardsunserved

  - name: one node loses its proxy
    interval: 1m
    input_series:
      - {series: 'doorbell_attempts_total{job="doorbell", instance="a", outcome="own_fault"}', values: 0+9x10}
      - {series: 'doorbell_attempts_total{job="doorbell", instance="b", outcome="down"}', values: 0+9x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: DoorbellCannotSend, exp_alerts: []}
      - eval_time: 6m
        alertname: DoorbellCannotSend
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell, instance: a}
            exp_annotations:
              summary: a cannot send, by a fault on our side.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellcannotsend

  - name: a quiet night with the usual failures, and then six more
    interval: 1m
    input_series:
      - {series: 'doorbell_failing_endpoints{job="doorbell", instance="a"}', values: 20x59 26x90}
      - {series: 'doorbell_failing_endpoints{job="doorbell", instance="b"}', values: 20x59 26x90}
      - {series: 'doorbell_attempts_total{job="doorbell", instance="a", outcome="succeeded"}', values: 7x130 8+1x20}
    alert_rule_test:
      - {eval_time: 59m, alertname: DoorbellNothingArrives, exp_alerts: []}
      - eval_time: 66m
        alertname: DoorbellNothingArrives
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell}
            exp_annotations:
              summary: Many endpoints have begun to fail, and no delivery succeeds.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellnothingarrives
      - eval_time: 130m
        alertname: DoorbellNothingArrives
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell}
            exp_annotations:
              summary: Many endpoints have begun to fail, and no delivery succeeds.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellnothingarrives
      - {eval_time: 135m, alertname: DoorbellNothingArrives, exp_alerts: []}

  - name: three failures seen by two nodes are not six
    interval: 1m
    input_series:
      - {series: 'doorbell_failing_endpoints{job="doorbell", instance="a"}', values: 0x9 3x20}
      - {series: 'doorbell_failing_endpoints{job="doorbell", instance="b"}', values: 0x9 3x20}
    alert_rule_test:
      - {eval_time: 25m, alertname: DoorbellNothingArrives, exp_alerts: []}

  - name: one source fails on one node, and one lags
    interval: 1m
    input_series:
      - {series: 'doorbell_source_up{job="doorbell", instance="a", source="outbox"}', values: 0x9 1x20}
      - {series: 'doorbell_source_up{job="doorbell", instance="b", source="outbox"}', values: 1x30}
      - {series: 'doorbell_source_lag_seconds{job="doorbell", instance="a", source="kafka"}', values: 0x14 400x15}
    alert_rule_test:
      - eval_time: 6m
        alertname: DoorbellSourceStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell, source: outbox}
            exp_annotations:
              summary: Events from outbox are not coming in.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellsourcestalled
      - {eval_time: 14m, alertname: DoorbellSourceStalled, exp_alerts: []}
      - eval_time: 21m
        alertname: DoorbellSourceStalled
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell, source: kafka}
            exp_annotations:
              summary: Events from kafka are not coming in.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellsourcestalled

  - name: one disk falls fast, and one slowly
    interval: 1m
    input_series:
      - {series: 'doorbell_disk_free_bytes{job="doorbell", instance="a"}', values: 10000-50x60}
      - {series: 'doorbell_disk_floor_bytes{job="doorbell", instance="a"}', values: 500x60}
      - {series: 'doorbell_disk_free_bytes{job="doorbell", instance="b"}', values: 10000-1x60}
      - {series: 'doorbell_disk_floor_bytes{job="doorbell", instance="b"}', values: 500x60}
    alert_rule_test:
      - {eval_time: 10m, alertname: DoorbellDiskFilling, exp_alerts: []}
      - eval_time: 30m
        alertname: DoorbellDiskFilling
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell, instance: a}
            exp_annotations:
              summary: The disk of a is filling, and publishing will be refused.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelldiskfilling

  - name: a disk stays near the floor
    interval: 1m
    input_series:
      - {series: 'doorbell_disk_free_bytes{job="doorbell", instance="a"}', values: 900x20}
      - {series: 'doorbell_disk_floor_bytes{job="doorbell", instance="a"}', values: 500x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: DoorbellDiskFilling
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell, instance: a}
            exp_annotations:
              summary: The disk of a is filling, and publishing will be refused.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelldiskfilling

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - {series: 'doorbell_paused{job="doorbell", instance="a"}', values: 1x40}
      - {series: 'doorbell_paused{job="doorbell", instance="b"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: DoorbellPaused, exp_alerts: []}
      - eval_time: 31m
        alertname: DoorbellPaused
        exp_alerts:
          - exp_labels: {severity: critical, job: doorbell}
            exp_annotations:
              summary: All sending is paused.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellpaused

  - name: one node is at its budget
    interval: 1m
    input_series:
      - {series: 'doorbell_open_requests{job="doorbell", instance="a"}', values: 80x20}
      - {series: 'doorbell_open_requests_limit{job="doorbell", instance="a"}', values: 100x20}
      - {series: 'doorbell_open_requests{job="doorbell", instance="b"}', values: 10x20}
      - {series: 'doorbell_open_requests_limit{job="doorbell", instance="b"}', values: 100x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: DoorbellSaturated
        exp_alerts:
          - exp_labels: {severity: warning, job: doorbell, instance: a}
            exp_annotations:
              summary: a has used up its budget for open requests.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellsaturated

  - name: a backlog counts once, however many nodes report it
    interval: 1m
    input_series:
      - {series: 'doorbell_account_backlog_deliveries{job="doorbell", instance="a", account="small"}', values: 60000x40}
      - {series: 'doorbell_account_backlog_deliveries{job="doorbell", instance="b", account="small"}', values: 60000x40}
      - {series: 'doorbell_account_backlog_deliveries{job="doorbell", instance="a", account="big"}', values: 1000000x40}
      - {series: 'doorbell_account_backlog_deliveries{job="doorbell", instance="b", account="big"}', values: 1000000x40}
    alert_rule_test:
      - eval_time: 31m
        alertname: DoorbellLargeBacklog
        exp_alerts:
          - exp_labels: {severity: warning, job: doorbell, account: big}
            exp_annotations:
              summary: Over 100,000 deliveries wait for big.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbelllargebacklog

  - name: history outlives the retention
    interval: 1m
    input_series:
      - {series: 'doorbell_history_oldest_seconds{job="doorbell", instance="a"}', values: 1060x399 2000x400}
      - {series: 'doorbell_retention_seconds{job="doorbell", instance="a"}', values: 1000x800}
    alert_rule_test:
      - {eval_time: 390m, alertname: DoorbellRetentionStalled, exp_alerts: []}
      - eval_time: 770m
        alertname: DoorbellRetentionStalled
        exp_alerts:
          - exp_labels: {severity: warning, job: doorbell}
            exp_annotations:
              summary: History past the retention is not being removed.
              runbook_url: https://github.com/doorbellhq/doorbell/blob/main/docs/runbooks.md#doorbellretentionstalled

  - name: history is kept for ever
    interval: 1m
    input_series:
      - {series: 'doorbell_history_oldest_seconds{job="doorbell", instance="a"}', values: 9000x400}
      - {series: 'doorbell_retention_seconds{job="doorbell", instance="a"}', values: 0x400}
    alert_rule_test:
      - {eval_time: 390m, alertname: DoorbellRetentionStalled, exp_alerts: []}
