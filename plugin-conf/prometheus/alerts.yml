# Alert rules for the names that prometheus.yml gives. Choose limits from your
# own graphs, and check a change with: promtool test rules alerts-test.yml
#
# Each rule reads a range, because Prometheus would otherwise repeat the last
# value of a target for 5 minutes after it has ended. The ranges suit an Interval
# of up to 60 seconds.

groups:
  - name: cgperf-targets
    rules:
      # It is at least 20% slower than it would be alone. The first condition
      # leaves out targets that hardly run.
      - alert: CgperfWaitingForNeighbours
        expr: >
          (avg_over_time(cgperf_sched_waiting_others_seconds_per_second{kind!="other"}[2m]) > 0.05)
          / avg_over_time(cgperf_os_cpus[2m]) > 0.2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} waits
            {{ printf "%.2f" $value }} s behind other cgroups for each second that it runs.

      - alert: CgperfThrottled
        expr: avg_over_time(cgperf_pressure_throttled_percent[2m]) > 25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} reaches its CPU limit in
            {{ printf "%.0f" $value }}% of periods.

      # A kill shows in one read only, and may be the end of the target.
      - alert: CgperfOutOfMemoryKill
        expr: max_over_time(cgperf_memory_oom_kills_per_second[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            A process of {{ $labels.target }} on {{ $labels.instance }} was killed
            for lack of memory in the last 10 minutes.

      # The working set leaves out page cache that the kernel can easily free.
      - alert: CgperfMemoryNearLimit
        expr: >
          100 * avg_over_time(cgperf_memory_working_set_bytes[2m])
          / avg_over_time(cgperf_memory_limit_bytes[2m]) > 90
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} uses
            {{ printf "%.0f" $value }}% of its memory limit.

      - alert: CgperfMemoryPressure
        expr: avg_over_time(cgperf_pressure_memory_full_percent[2m]) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} is stopped by waits for
            memory {{ printf "%.0f" $value }}% of the time.

      - alert: CgperfIOPressure
        expr: avg_over_time(cgperf_pressure_io_full_percent[2m]) > 25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} is stopped by waits for
            a disk {{ printf "%.0f" $value }}% of the time.

  - name: cgperf-plugin
    rules:
      # PauseFile withholds values on purpose. The groups that are left out here lack
      # values on healthy hosts too: for a cgroup without the controller, for short
      # jobs, or when there are more targets than RMIDs.
      - alert: CgperfValuesWithheld
        expr: >
          min_over_time(cgperf_group_withheld{group!~"io|memory|pressure|rdt"}[2m]) > 0
          unless ignoring (group) max_over_time(cgperf_plugin_paused[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            On {{ $labels.instance }}, the group {{ $labels.group }} has no values for
            {{ $value }} of the targets. collectd's log says why.

      - alert: CgperfTargetsDropped
        expr: min_over_time(cgperf_plugin_targets_dropped[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            On {{ $labels.instance }}, cgperf leaves out {{ $value }} of the targets.
            Raise MaxTargets, or collectd's limit on open files.

      - alert: CgperfErrors
        expr: max_over_time(cgperf_plugin_errors[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            cgperf on {{ $labels.instance }} keeps having errors. collectd's log says which.

      # It also works behind a hub. After an hour, the host counts as retired.
      - alert: CgperfSilent
        expr: >
          present_over_time(cgperf_plugin_targets[1h])
          unless present_over_time(cgperf_plugin_targets[5m])
        labels:
          severity: critical
        annotations:
          summary: cgperf on {{ $labels.instance }} has sent nothing for 5 minutes.

      # Here, "instance" is the address that Prometheus scrapes.
      - alert: CgperfUnreachable
        expr: up{job="cgperf"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape collectd at {{ $labels.instance }}.
