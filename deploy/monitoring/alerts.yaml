groups:
  - name: fairlog
    rules:
      - alert: FairlogOldestWait
        expr: max by (cluster_queue) (fairlog_longest_wait_seconds) > 12 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A workload in {{ $labels.cluster_queue }} has waited for over 12 hours.
          action: Find it with `fairlog get workloads --queue {{ $labels.cluster_queue }} --phase pending`. `fairlog explain` names a change that would admit it.
      - alert: FairlogWaitingUnderQuota
        expr: max by (cluster_queue) (fairlog_waiting_within_quota) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster_queue }} has waited for 30 minutes for what its nominal quota covers."
          action: Run `fairlog audit --from '1h ago'` for the cause. Check the queue's reclaimWithinCohort, and for long grace periods.
      - alert: FairlogPreemptedResources
        expr: >-
          sum by (resource) (increase(fairlog_preempted_resources_total[1h]))
          > 0.5 * sum by (resource) (max by (node, flavor, resource) (fairlog_nominal_quota))
        labels: {severity: warning}
        annotations:
          summary: Workloads with over half of all {{ $labels.resource }} were preempted within an hour.
          action: Run `fairlog audit --from '3h ago'` to see which change came first, and `fairlog whatif --without SEQ` before you undo it.
      - alert: FairlogRecorderLag
        expr: fairlog_recorder_lag_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: fairlog has not heard from Kubernetes for over two minutes.
          action: Its log names the watch and the cause. Check the API server and the RBAC. After about five minutes, events can be lost for good.
      - alert: FairlogDiskSpace
        expr: fairlog_disk_free_bytes < 2^30
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The store's disk has less than 1 GiB free.
          action: Grow the disk, or move the store with `fairlog backup` and `fairlog restore`. Below 64 MiB, writes are refused. Delete nothing in the store.
      - alert: FairlogLogLag
        expr: fairlog_log_lag_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: A daemon has not reached PostgreSQL for over 30 seconds. It refuses writes, and its reads may be stale.
          action: Its log names the cause. Bring PostgreSQL or the network back. The daemon needs no restart.
      - alert: FairlogDown
        # Any target that has had fairlog's metrics in the last day counts, whatever its job is called.
        expr: up == 0 and on (job, instance) max_over_time(fairlog_log_events[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon at {{ $labels.instance }} does not answer.
          action: Read the end of its log, and start it again. Nothing that it acknowledged is lost.
      - alert: FairlogWriterStuck
        expr: fairlog_writer_busy_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: The daemon has finished no write for over 30 seconds.
          action: If it uses a whole core, it is deciding, and a restart would only begin that again. Otherwise check its disk.
      - alert: FairlogClockSkew
        expr: abs(fairlog_clock_skew_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: New events get times that are over a minute from the machine's clock.
          action: The daemon's log says which of the two is ahead, and what to do.
