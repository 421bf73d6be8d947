groups:
  - name: numapool
    rules:
      - alert: NumapoolDown
        expr: up{job="numapool"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server does not answer scrapes.

      - alert: NumapoolLastingImbalance
        expr: rate(numapool_imbalance_seconds[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node needs the other nodes' help most of the time. Replicate its hot table, or give it more workers.

      - alert: NumapoolQueueWait
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(numapool_queue_wait_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tasks wait over 100 ms for a worker. Add workers or servers, or run fewer scans.

      - alert: NumapoolRefusals
        expr: sum by (instance) (rate(numapool_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Queries are being answered with busy.

      - alert: NumapoolStalls
        expr: increase(numapool_stalls_total[10m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Workers are held up. Look for swapping, CPU throttling, or other processes on their CPUs.

      - alert: NumapoolLostPins
        expr: numapool_unpinned_workers > 0 or increase(numapool_lost_pins_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Workers were moved off their CPUs. Look for a changed cpuset or an offline CPU.

      - alert: NumapoolMemory
        expr: numapool_memory_used_bytes / numapool_memory_limit_bytes > 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tables take over 90% of the memory limit. Writes fail at 100%.

      - alert: NumapoolWritesRefused
        expr: numapool_writes_refused == 1 or increase(numapool_commit_failures_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The disk is full or failing, and writes are refused. The log says why.

      - alert: NumapoolDamagedTables
        expr: numapool_damaged_tables > 0
        labels: {severity: critical}
        annotations:
          summary: A table is out of service because its stored rows are damaged. Run numapool check.

      - alert: NumapoolReloadRefused
        expr: numapool_config_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config file was refused, and a restart would fail. The log says why.
