# Run with: promtool test rules alerts.test.yml
# In each case the alert fires for the instance `bad` and not for `good`.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="numapool",instance="bad"}', values: 0x30}
      - {series: 'up{job="numapool",instance="good"}', values: 1x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolDown", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_imbalance_seconds{instance="bad",node="0"}', values: 0+45x30}
      - {series: 'numapool_imbalance_seconds{instance="good",node="0"}', values: 0+6x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolLastingImbalance", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_queue_wait_seconds_bucket{instance="bad",le="0.1"}', values: 0+90x30}
      - {series: 'numapool_queue_wait_seconds_bucket{instance="bad",le="1"}', values: 0+100x30}
      - {series: 'numapool_queue_wait_seconds_bucket{instance="bad",le="+Inf"}', values: 0+100x30}
      - {series: 'numapool_queue_wait_seconds_bucket{instance="good",le="0.1"}', values: 0+100x30}
      - {series: 'numapool_queue_wait_seconds_bucket{instance="good",le="1"}', values: 0+100x30}
      - {series: 'numapool_queue_wait_seconds_bucket{instance="good",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolQueueWait", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_refusals_total{instance="bad",node="0"}', values: 0+5x30}
      - {series: 'numapool_refusals_total{instance="good",node="0"}', values: 0 9x29}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolRefusals", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_stalls_total{instance="bad",node="0"}', values: 0+2x30}
      - {series: 'numapool_stalls_total{instance="good",node="0"}', values: 0x15 1x14}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolStalls", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_lost_pins_total{instance="bad",node="0"}', values: 0x15 1x14}
      - {series: 'numapool_lost_pins_total{instance="good",node="0"}', values: 3x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolLostPins", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_memory_used_bytes{instance="bad"}', values: 95x30}
      - {series: 'numapool_memory_limit_bytes{instance="bad"}', values: 100x30}
      - {series: 'numapool_memory_used_bytes{instance="good"}', values: 80x30}
      - {series: 'numapool_memory_limit_bytes{instance="good"}', values: 100x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolMemory", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_config_reload_successful{instance="bad"}', values: 0x30}
      - {series: 'numapool_config_reload_successful{instance="good"}', values: 1x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolReloadRefused", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_writes_refused{instance="bad"}', values: 1x30}
      - {series: 'numapool_writes_refused{instance="good"}', values: 0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolWritesRefused", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_commit_failures_total{instance="bad"}', values: 0x20 1x10}
      - {series: 'numapool_commit_failures_total{instance="good"}', values: 3x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolWritesRefused", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'numapool_damaged_tables{instance="bad"}', values: 1x30}
      - {series: 'numapool_damaged_tables{instance="good"}', values: 0x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="NumapoolDamagedTables", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{instance="bad"}', value: 1}]
