# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy job raises nothing, even with old dead letters and an old slow write
    interval: 1m
    input_series:
      - {series: 'flink_taskmanager_job_task_operator_pendingRecords{job_name="lastword_shop"}', values: 50x60}
      - {series: 'flink_taskmanager_job_task_operator_lastword_table_delayMillis{table="t"}', values: 90000x60}
      - {series: 'flink_taskmanager_job_task_operator_lastword_table_applied{table="t"}', values: 7x60}
      - {series: 'flink_taskmanager_job_task_operator_lastword_table_deadLetters{table="t"}', values: 3x60}
      - {series: 'flink_jobmanager_job_numberOfFailedCheckpoints{job_name="lastword_shop"}', values: 1x60}
      - {series: 'flink_jobmanager_job_numberOfCompletedCheckpoints{job_name="lastword_shop"}', values: 0+1x60}
      - {series: 'flink_jobmanager_job_numRestarts{job_name="lastword_shop"}', values: 0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

  - name: each kind of trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'flink_taskmanager_job_task_operator_pendingRecords{job_name="lastword_shop"}', values: 200000x60}
      - {series: 'flink_taskmanager_job_task_operator_lastword_table_delayMillis{table="t"}', values: 90000x60}
      - {series: 'flink_taskmanager_job_task_operator_lastword_table_applied{table="t"}', values: 0+9x60}
      - {series: 'flink_taskmanager_job_task_operator_lastword_table_deadLetters{table="t"}', values: _x35 1x20}
      - {series: 'flink_jobmanager_job_numberOfFailedCheckpoints{job_name="lastword_shop"}', values: 0x35 1x20}
      - {series: 'flink_jobmanager_job_numberOfCompletedCheckpoints{job_name="lastword_shop"}', values: 4x60}
      - {series: 'flink_jobmanager_job_numRestarts{job_name="lastword_shop"}', values: 0x10 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="LastwordLagging"}', value: 1}
          - {labels: '{alertname="LastwordRowsLate"}', value: 1}
          - {labels: '{alertname="LastwordDeadLetters"}', value: 1}
          - {labels: '{alertname="LastwordCheckpointsFailing"}', value: 1}
          - {labels: '{alertname="LastwordStalled"}', value: 1}
          - {labels: '{alertname="LastwordJobGone"}', value: 1}
