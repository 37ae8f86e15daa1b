# Shows when each rule of alerts.yml fires, and when it does not. Run it with:
# promtool test rules alerts-test.yml
#
# Values are a minute apart, and "7x20" is 21 values of 7. Each check lists all
# the alerts of its rule, so the other series in its test must not fire.

rule_files:
  - alerts.yml

tests:
  - name: a long wait behind neighbours
    interval: 1m
    input_series:
      - series: cgperf_sched_waiting_others_seconds_per_second{instance="h", target="web"}
        values: 0.25x20
      - series: cgperf_os_cpus{instance="h", target="web"}
        values: 0.5x20
      - series: cgperf_sched_waiting_others_seconds_per_second{instance="h", target="large"}
        values: 0.5x20
      - series: cgperf_os_cpus{instance="h", target="large"}
        values: 4x20
      - series: cgperf_sched_waiting_others_seconds_per_second{instance="h", target="sleepy"}
        values: 0.01x20
      - series: cgperf_os_cpus{instance="h", target="sleepy"}
        values: 0.001x20
      - series: cgperf_sched_waiting_others_seconds_per_second{instance="h", target="ended"}
        values: 1x6
      - series: cgperf_os_cpus{instance="h", target="ended"}
        values: 1x6
      - series: cgperf_sched_waiting_others_seconds_per_second{instance="h", target="_other", kind="other"}
        values: 1x20
      - series: cgperf_os_cpus{instance="h", target="_other", kind="other"}
        values: 1x20
    alert_rule_test:
      - { alertname: CgperfWaitingForNeighbours, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfWaitingForNeighbours
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h, target: web }
            exp_annotations:
              summary: web on h waits 0.50 s behind other cgroups for each second that it runs.

  - name: lasting throttling
    interval: 1m
    input_series:
      - series: cgperf_pressure_throttled_percent{instance="h", target="web"}
        values: 30x20
      - series: cgperf_pressure_throttled_percent{instance="h", target="mild"}
        values: 20x20
      - series: cgperf_pressure_throttled_percent{instance="h", target="burst"}
        values: 100x3 0x16
      - series: cgperf_pressure_throttled_percent{instance="h", target="ended"}
        values: 100x6
    alert_rule_test:
      - { alertname: CgperfThrottled, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfThrottled
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h, target: web }
            exp_annotations:
              summary: web on h reaches its CPU limit in 30% of periods.

  - name: one kill, which ends the target
    interval: 1m
    input_series:
      - series: cgperf_memory_oom_kills_per_second{instance="h", target="web"}
        values: 0 0 0.1
      - series: cgperf_memory_oom_kills_per_second{instance="h", target="fine"}
        values: 0x20
    alert_rule_test:
      - { alertname: CgperfOutOfMemoryKill, eval_time: 1m, exp_alerts: [] }
      - alertname: CgperfOutOfMemoryKill
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: h, target: web }
            exp_annotations:
              summary: A process of web on h was killed for lack of memory in the last 10 minutes.
      - alertname: CgperfOutOfMemoryKill
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, instance: h, target: web }
            exp_annotations:
              summary: A process of web on h was killed for lack of memory in the last 10 minutes.
      - { alertname: CgperfOutOfMemoryKill, eval_time: 13m, exp_alerts: [] }

  - name: a working set near the limit
    interval: 1m
    input_series:
      - series: cgperf_memory_working_set_bytes{instance="h", target="web"}
        values: 950x20
      - series: cgperf_memory_limit_bytes{instance="h", target="web"}
        values: 1000x20
      - series: cgperf_memory_working_set_bytes{instance="h", target="roomy"}
        values: 850x20
      - series: cgperf_memory_limit_bytes{instance="h", target="roomy"}
        values: 1000x20
      - series: cgperf_memory_working_set_bytes{instance="h", target="unlimited"}
        values: 5000x20
    alert_rule_test:
      - { alertname: CgperfMemoryNearLimit, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfMemoryNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h, target: web }
            exp_annotations:
              summary: web on h uses 95% of its memory limit.

  - name: lasting memory pressure
    interval: 1m
    input_series:
      - series: cgperf_pressure_memory_full_percent{instance="h", target="web"}
        values: 15x20
      - series: cgperf_pressure_memory_full_percent{instance="h", target="mild"}
        values: 5x20
      - series: cgperf_pressure_memory_full_percent{instance="h", target="burst"}
        values: 100x3 0x16
      - series: cgperf_pressure_memory_full_percent{instance="h", target="ended"}
        values: 100x6
    alert_rule_test:
      - { alertname: CgperfMemoryPressure, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfMemoryPressure
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h, target: web }
            exp_annotations:
              summary: web on h is stopped by waits for memory 15% of the time.

  - name: lasting I/O pressure
    interval: 1m
    input_series:
      - series: cgperf_pressure_io_full_percent{instance="h", target="web"}
        values: 30x20
      - series: cgperf_pressure_io_full_percent{instance="h", target="mild"}
        values: 20x20
      - series: cgperf_pressure_io_full_percent{instance="h", target="burst"}
        values: 100x3 0x16
      - series: cgperf_pressure_io_full_percent{instance="h", target="ended"}
        values: 100x6
    alert_rule_test:
      - { alertname: CgperfIOPressure, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfIOPressure
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h, target: web }
            exp_annotations:
              summary: web on h is stopped by waits for a disk 30% of the time.

  - name: withheld values, unless the plugin is paused
    interval: 1m
    input_series:
      - series: cgperf_group_withheld{instance="h", group="core"}
        values: 3x20
      - series: cgperf_group_withheld{instance="h", group="os"}
        values: 0 1 0 1 0 1 0 1 0 1 0
      - series: cgperf_group_withheld{instance="h", group="io"}
        values: 30x20
      - series: cgperf_plugin_paused{instance="h"}
        values: 0x20
      - series: cgperf_group_withheld{instance="paused", group="core"}
        values: 3x20
      - series: cgperf_plugin_paused{instance="paused"}
        values: 1x20
    alert_rule_test:
      - { alertname: CgperfValuesWithheld, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfValuesWithheld
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h, group: core }
            exp_annotations:
              summary: On h, the group core has no values for 3 of the targets. collectd's log says why.

  - name: dropped targets
    interval: 1m
    input_series:
      - series: cgperf_plugin_targets_dropped{instance="h"}
        values: 2x20
      - series: cgperf_plugin_targets_dropped{instance="burst"}
        values: 9x3 0x16
    alert_rule_test:
      - { alertname: CgperfTargetsDropped, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfTargetsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h }
            exp_annotations:
              summary: On h, cgperf leaves out 2 of the targets. Raise MaxTargets, or collectd's limit on open files.

  - name: errors that keep coming
    interval: 1m
    input_series:
      - series: cgperf_plugin_errors{instance="h"}
        values: 1 0 1 0 1 0 1 0 1 0 1
      - series: cgperf_plugin_errors{instance="once"}
        values: 5 0x19
    alert_rule_test:
      - { alertname: CgperfErrors, eval_time: 9m, exp_alerts: [] }
      - alertname: CgperfErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: h }
            exp_annotations:
              summary: cgperf on h keeps having errors. collectd's log says which.

  - name: a host that falls silent
    interval: 1m
    input_series:
      - series: cgperf_plugin_targets{instance="h"}
        values: 7x10
      - series: cgperf_plugin_targets{instance="empty"}
        values: 0x80
    alert_rule_test:
      - { alertname: CgperfSilent, eval_time: 14m, exp_alerts: [] }
      - alertname: CgperfSilent
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, instance: h }
            exp_annotations:
              summary: cgperf on h has sent nothing for 5 minutes.
      - { alertname: CgperfSilent, eval_time: 72m, exp_alerts: [] }

  - name: a collectd that does not answer
    interval: 1m
    input_series:
      - series: up{job="cgperf", instance="h:9103"}
        values: 0x20
      - series: up{job="cgperf", instance="restarted:9103"}
        values: 0 0 1x18
      - series: up{job="node", instance="h:9100"}
        values: 0x20
    alert_rule_test:
      - { alertname: CgperfUnreachable, eval_time: 4m, exp_alerts: [] }
      - alertname: CgperfUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: cgperf, instance: "h:9103" }
            exp_annotations:
              summary: Prometheus cannot scrape collectd at h:9103.
