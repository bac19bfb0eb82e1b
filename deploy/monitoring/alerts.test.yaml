# promtool test rules alerts.test.yaml
# Each alert is quiet at one time, and fires at a later one.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'fairlog_longest_wait_seconds{cluster_queue="a"}', values: 40000+60x200}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogOldestWait", alertstate="firing"}', eval_time: 60m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogOldestWait", alertstate="firing"}'
        eval_time: 80m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogOldestWait", alertstate="firing", cluster_queue="a", severity="warning"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fairlog_waiting_within_quota{cluster_queue="a"}', values: 1x20 0 1x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogWaitingUnderQuota", alertstate="firing"}', eval_time: 45m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogWaitingUnderQuota", alertstate="firing"}'
        eval_time: 55m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogWaitingUnderQuota", alertstate="firing", cluster_queue="a", severity="warning"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fairlog_preempted_resources_total{cluster_queue="a", resource="gpu"}', values: 0x10 20x10 80x10}
      - {series: 'fairlog_nominal_quota{node="Cohort/c", flavor="f", resource="gpu"}', values: 100x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogPreemptedResources", alertstate="firing"}', eval_time: 15m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogPreemptedResources", alertstate="firing"}'
        eval_time: 30m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogPreemptedResources", alertstate="firing", resource="gpu", severity="warning"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fairlog_recorder_lag_seconds', values: 0+60x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogRecorderLag", alertstate="firing"}', eval_time: 2m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogRecorderLag", alertstate="firing"}'
        eval_time: 3m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogRecorderLag", alertstate="firing", severity="warning"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fairlog_disk_free_bytes', values: 2e9x10 1e9x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogDiskSpace", alertstate="firing"}', eval_time: 12m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogDiskSpace", alertstate="firing"}'
        eval_time: 20m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogDiskSpace", alertstate="firing", severity="critical"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fairlog_log_lag_seconds', values: 0.1x5 60+60x5}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogLogLag", alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogLogLag", alertstate="firing"}'
        eval_time: 7m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogLogLag", alertstate="firing", severity="critical"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'up{job="j", instance="i"}', values: 1x5 0x20}
      - {series: 'up{job="other", instance="o"}', values: 0x25}
      - {series: 'fairlog_log_events{job="j", instance="i"}', values: 7x5}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogDown", alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogDown", alertstate="firing"}'
        eval_time: 20m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogDown", alertstate="firing", job="j", instance="i", severity="critical"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fairlog_writer_busy_seconds', values: 0x5 60+60x5}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogWriterStuck", alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogWriterStuck", alertstate="firing"}'
        eval_time: 7m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogWriterStuck", alertstate="firing", severity="critical"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'fairlog_clock_skew_seconds', values: 0x5 -90000x5}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="FairlogClockSkew", alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: 'ALERTS{alertname="FairlogClockSkew", alertstate="firing"}'
        eval_time: 7m
        exp_samples: [{labels: 'ALERTS{alertname="FairlogClockSkew", alertstate="firing", severity="critical"}', value: 1}]
