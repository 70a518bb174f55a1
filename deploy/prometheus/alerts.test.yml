# Run with `promtool test rules`. What is called "bad" must alert, and what is called "good" must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: lag and skew
    interval: 1m
    input_series:
      - { series: 'kafka2mssql_lag_seconds{topic="bad",partition="0"}', values: 600x30 }
      - { series: 'kafka2mssql_lag_messages{topic="bad",partition="0"}', values: 900x30 }
      - { series: 'kafka2mssql_lag_messages{topic="bad",partition="1"}', values: 10x30 }
      - { series: 'kafka2mssql_lag_seconds{topic="good",partition="0"}', values: 600x5 100x25 }
      - { series: 'kafka2mssql_lag_messages{topic="good",partition="0"}', values: 900x30 }
      - { series: 'kafka2mssql_lag_messages{topic="good",partition="1"}', values: 800x30 }
      - { series: 'kafka2mssql_lag_seconds{topic="held",partition="0"}', values: 100x30 }
      - { series: 'kafka2mssql_lag_messages{topic="held",partition="0"}', values: 900x30 }
      - { series: 'kafka2mssql_lag_messages{topic="held",partition="1"}', values: 0x30 }
      - { series: 'kafka2mssql_partition_held{topic="held",partition="0"}', values: 1x30 }
      - { series: 'kafka2mssql_partition_halted{topic="held",partition="0"}', values: 0x30 }
    alert_rule_test:
      - alertname: Kafka2mssqlLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, topic: bad }
            exp_annotations: { summary: "bad is 10m 0s behind. `kafka2mssql status` names the limit." }
      - alertname: Kafka2mssqlSkew
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, topic: bad }
            exp_annotations: { summary: "One partition has most of the lag of bad. Consider ordered = false." }
      - { alertname: Kafka2mssqlNotConsuming, eval_time: 20m, exp_alerts: [] }
      - alertname: Kafka2mssqlNotConsuming
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No instance reads any topic. }

  - name: not ready and not consuming
    interval: 1m
    input_series:
      - { series: 'kafka2mssql_ready{instance="bad"}', values: 0x20 }
      - { series: 'kafka2mssql_ready{instance="good"}', values: 1x17 0x3 }
      - { series: 'kafka2mssql_ready{instance="held"}', values: 0x20 }
      - { series: 'kafka2mssql_partition_held{instance="held",topic="held"}', values: 1x20 }
      - { series: 'kafka2mssql_partition_halted{instance="held",topic="held"}', values: 0x20 }
      - { series: 'kafka2mssql_messages_total{topic="bad"}', values: 0x2 }
      - { series: 'kafka2mssql_lag_messages{topic="bad",partition="0"}', values: 0x2 }
      - { series: 'kafka2mssql_messages_total{topic="good"}', values: 0x20 }
      - { series: 'kafka2mssql_lag_messages{topic="good",partition="0"}', values: 0x20 }
    alert_rule_test:
      - alertname: Kafka2mssqlNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations: { summary: "bad cannot start, or cannot reach Kafka. /readyz gives the cause." }
      - alertname: Kafka2mssqlNotConsuming
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, topic: bad }
            exp_annotations: { summary: No instance reads bad. }

  - name: held and halted
    interval: 1m
    input_series:
      - { series: 'kafka2mssql_partition_held{topic="bad",partition="0"}', values: 1x10 }
      - { series: 'kafka2mssql_partition_held{topic="good",partition="0"}', values: 0x7 1x3 }
      - { series: 'kafka2mssql_partition_halted{topic="bad",partition="0"}', values: 0x9 1 }
      - { series: 'kafka2mssql_partition_halted{topic="good",partition="0"}', values: 0x10 }
    alert_rule_test:
      - alertname: Kafka2mssqlPartitionHeld
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, topic: bad }
            exp_annotations: { summary: "bad has 1 held partitions. /readyz gives the cause." }
      - alertname: Kafka2mssqlPartitionHalted
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, topic: bad }
            exp_annotations: { summary: "bad has 1 halted partitions. They wait for `kafka2mssql offsets set`." }

  - name: dead letters and dropped fields
    interval: 1m
    input_series:
      - { series: 'kafka2mssql_dead_letters_total{topic="bad",kind="bad_value"}', values: 0x90 1x10 }
      - { series: 'kafka2mssql_dead_letters_total{topic="good",kind="bad_value"}', values: 5x100 }
      - { series: 'kafka2mssql_unknown_fields_total{topic="bad"}', values: 0x90 10+10x10 }
      - { series: 'kafka2mssql_unknown_fields_total{topic="always"}', values: 0+10x100 }
    alert_rule_test:
      - alertname: Kafka2mssqlDeadLetters
        eval_time: 100m
        exp_alerts:
          - exp_labels: { severity: warning, topic: bad, kind: bad_value }
            exp_annotations:
              summary: bad has new dead letters of kind bad_value. See `kafka2mssql dead-letters list`.
      - alertname: Kafka2mssqlFieldsDropped
        eval_time: 100m
        exp_alerts:
          - exp_labels: { severity: warning, topic: bad }
            exp_annotations: { summary: "bad has begun to carry fields that no table uses. The log names them." }
      - alertname: Kafka2mssqlFieldsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, topic: always }
            exp_annotations: { summary: "always has begun to carry fields that no table uses. The log names them." }

  - name: poll gap and retention
    interval: 1m
    input_series:
      - { series: 'kafka2mssql_poll_gap_max_seconds{instance="bad"}', values: 0.1x5 200x90 }
      - { series: 'kafka2mssql_poll_gap_limit_seconds{instance="bad"}', values: 300x95 }
      - { series: 'kafka2mssql_poll_gap_max_seconds{instance="good"}', values: 0.1x10 }
      - { series: 'kafka2mssql_poll_gap_limit_seconds{instance="good"}', values: 300x10 }
      - { series: 'kafka2mssql_lag_messages{topic="bad",partition="0"}', values: 900x10 }
      - { series: 'kafka2mssql_lag_seconds{topic="bad",partition="0"}', values: 900x10 }
      - { series: 'kafka2mssql_checkpoint_offset{topic="bad",partition="0"}', values: 1100x10 }
      - { series: 'kafka2mssql_log_start_offset{topic="bad",partition="0"}', values: 1000x10 }
      - { series: 'kafka2mssql_lag_messages{topic="good",partition="0"}', values: 900x10 }
      - { series: 'kafka2mssql_lag_seconds{topic="good",partition="0"}', values: 900x10 }
      - { series: 'kafka2mssql_checkpoint_offset{topic="good",partition="0"}', values: 9000x10 }
      - { series: 'kafka2mssql_log_start_offset{topic="good",partition="0"}', values: 1000x10 }
      - { series: 'kafka2mssql_lag_messages{topic="backfill",partition="0"}', values: 9000-10x10 }
      - { series: 'kafka2mssql_lag_seconds{topic="backfill",partition="0"}', values: 900x10 }
      - { series: 'kafka2mssql_checkpoint_offset{topic="backfill",partition="0"}', values: 1000+10x10 }
      - { series: 'kafka2mssql_log_start_offset{topic="backfill",partition="0"}', values: 1000x10 }
    alert_rule_test:
      - alertname: Kafka2mssqlPollGap
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: bad stood still for half of max.poll.interval.ms. Its machine is starved.
      - { alertname: Kafka2mssqlPollGap, eval_time: 90m, exp_alerts: [] }
      - alertname: Kafka2mssqlCheckpointNearRetention
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, topic: bad, partition: "0" }
            exp_annotations: { summary: "Retention is close to the checkpoint of bad[0]. Extend it now." }
