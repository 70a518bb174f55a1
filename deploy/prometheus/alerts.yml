groups:
  - name: kafka2mssql
    rules:
      - alert: Kafka2mssqlLagging
        expr: max by (job, topic) (kafka2mssql_lag_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topic }} is {{ $value | humanizeDuration }} behind. `kafka2mssql status` names the limit."

      - alert: Kafka2mssqlPartitionHeld
        expr: sum by (job, topic) (kafka2mssql_partition_held) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }} has {{ $value }} held partitions. /readyz gives the cause."

      - alert: Kafka2mssqlPartitionHalted
        expr: sum by (job, topic) (kafka2mssql_partition_halted) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }} has {{ $value }} halted partitions. They wait for `kafka2mssql offsets set`."

      - alert: Kafka2mssqlDeadLetters
        expr: sum by (job, topic, kind) (increase(kafka2mssql_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topic }} has new dead letters of kind {{ $labels.kind }}. See `kafka2mssql dead-letters list`."

      # Only when it starts: a field that is left out on purpose would otherwise alert for ever.
      - alert: Kafka2mssqlFieldsDropped
        expr: >-
          sum by (job, topic) (increase(kafka2mssql_unknown_fields_total[15m])) > 0
          unless sum by (job, topic) (increase(kafka2mssql_unknown_fields_total[1h] offset 15m)) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topic }} has begun to carry fields that no table uses. The log names them."

      # The gap is the longest since start, so this ends an hour after it last grew.
      - alert: Kafka2mssqlPollGap
        expr: >-
          kafka2mssql_poll_gap_max_seconds / kafka2mssql_poll_gap_limit_seconds > 0.5
          and delta(kafka2mssql_poll_gap_max_seconds[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} stood still for half of max.poll.interval.ms. Its machine is starved."

      - alert: Kafka2mssqlSkew
        expr: >-
          max by (job, topic) (kafka2mssql_lag_messages) / sum by (job, topic) (kafka2mssql_lag_messages) > 0.8
          and count by (job, topic) (kafka2mssql_lag_messages) > 1
          and max by (job, topic) (kafka2mssql_lag_seconds) > 60
          unless max by (job, topic) (kafka2mssql_partition_held + kafka2mssql_partition_halted) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One partition has most of the lag of {{ $labels.topic }}. Consider ordered = false."

      # Retention has begun to delete, four fifths of what it has left is unwritten, and we are not catching up.
      - alert: Kafka2mssqlCheckpointNearRetention
        expr: >-
          kafka2mssql_lag_messages > 4 * (kafka2mssql_checkpoint_offset - kafka2mssql_log_start_offset)
          and kafka2mssql_log_start_offset > 0
          and kafka2mssql_lag_seconds > 300
          and delta(kafka2mssql_lag_messages[15m]) >= 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Retention is close to the checkpoint of {{ $labels.topic }}[{{ $labels.partition }}]. Extend it now."

      # A held or halted partition has its own alert.
      - alert: Kafka2mssqlNotReady
        expr: >-
          kafka2mssql_ready == 0
          unless on (job, instance) (kafka2mssql_partition_held + kafka2mssql_partition_halted > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot start, or cannot reach Kafka. /readyz gives the cause."

      # A daemon that is down reports no lag, nor does one whose topic is missing. A route that is removed alerts for six hours.
      - alert: Kafka2mssqlNotConsuming
        expr: >-
          (
            group by (job, topic) (max_over_time(kafka2mssql_messages_total[6h]))
            unless group by (job, topic) (kafka2mssql_lag_messages)
          )
          or on () absent(kafka2mssql_lag_messages)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No instance reads {{ or $labels.topic "any topic" }}.'
