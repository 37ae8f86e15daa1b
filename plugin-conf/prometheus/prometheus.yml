# For Prometheus: scrapes collectd's write_prometheus, and renames cgperf's
# values. Use this file as it is, or copy the job into your own.
#
#   collectd_cgperf_gauge{cgperf="service-web",type="os-cpus"}
#
# becomes
#
#   cgperf_os_cpus{target="service-web",kind="service"}
#
# The values of collectd's other plugins are left alone. See docs/graphs.md.

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: cgperf
    static_configs:
      - targets: ["127.0.0.1:9103"]

    # Half of collectd's Interval. Each value covers one interval, so a read that
    # is never scraped is lost. A read that is scraped twice is stored once.
    scrape_interval: 5s
    # Store the time of the read. Otherwise the last value of a target that has
    # ended would be stored again at each scrape, until collectd forgets it.
    honor_timestamps: true
    # Keep collectd's Hostname as the label "instance", also behind a hub.
    honor_labels: true

    metric_relabel_configs:
      # The labels that start with __cgperf_ are temporary. Only cgperf's values
      # get them, so the rules that read them change nothing else.
      - source_labels: [__name__, type]
        regex: collectd_cgperf_(.+;.+)
        target_label: __cgperf_value # as in "gauge;os-cpus"

      # 1. The target, its kind and its Kubernetes namespace.
      - source_labels: [__name__, cgperf]
        regex: collectd_cgperf_.+;(.+)
        target_label: __cgperf_target
      - source_labels: [__cgperf_target]
        regex: (.+)
        target_label: target
      - source_labels: [__cgperf_target]
        regex: .+
        target_label: kind
        replacement: custom
      - source_labels: [__cgperf_target]
        regex: (service|pod|vm)-.+|(user)-\d+|_(self|host|other)
        target_label: kind
        replacement: $1$2$3
      - source_labels: [__cgperf_target]
        regex: (docker|podman|containerd|crio|lxc|nomad|k8s)-.+
        target_label: kind
        replacement: container
      - source_labels: [__cgperf_target]
        regex: slurm-.+
        target_label: kind
        replacement: job
      # For other targets, this removes the namespace of collectd's own pod.
      - source_labels: [__cgperf_target]
        regex: k8s-([^_]+)_[^_]+_.+|pod-([^_]+)_.+|.+
        target_label: namespace
        replacement: $1$2

      # 2. The name: cgperf_GROUP_VALUE, and the unit of its collectd type.
      - source_labels: [__cgperf_value]
        regex: .+;(\w+)-(\w+).*
        target_label: __name__
        replacement: cgperf_${1}_${2}
      - source_labels: [__cgperf_value, __name__]
        regex: operations_per_second;.+;(.+)
        target_label: __name__
        replacement: ${1}_per_second
      - source_labels: [__cgperf_value, __name__]
        regex: (bytes|percent);.+;(.+?)(_bytes|_percent)?
        target_label: __name__
        replacement: ${2}_${1}

      # 3. The units of the built-in gauges. Add your own gauges here.
      - source_labels: [__cgperf_value, __name__]
        regex: gauge;(?:io-\w+_bytes|(?:rdt|dram|upi|pmem)-bandwidth).*;(.+?)(_bytes)?
        target_label: __name__
        replacement: ${1}_bytes_per_second
      - source_labels: [__cgperf_value, __name__]
        regex: gauge;(?:sched-(?:waiting|delaying)|pressure-throttled_seconds).*;(.+?)(_seconds)?
        target_label: __name__
        replacement: ${1}_seconds_per_second
      - source_labels: [__cgperf_value, __name__]
        regex: gauge;sched-latency_.+;(.+)
        target_label: __name__
        replacement: ${1}_seconds

      # 4. The part of a value for one CPU, cache domain, NUMA node or socket. It
      # has a name of its own, so that a sum does not add the parts to the whole.
      - source_labels: [__cgperf_value, __name__]
        regex: .+;\w+-\w+-(cpu|domain|node|socket)\d+;(.+)
        target_label: __name__
        replacement: ${2}_by_${1}
      - source_labels: [__cgperf_value]
        regex: .+;\w+-\w+-cpu(\d+)
        target_label: cpu
      - source_labels: [__cgperf_value]
        regex: .+;\w+-\w+-domain(\d+)
        target_label: domain
      - source_labels: [__cgperf_value]
        regex: .+;\w+-\w+-node(\d+)
        target_label: numa_node
      - source_labels: [__cgperf_value]
        regex: .+;\w+-\w+-socket(\d+)
        target_label: socket

      # 5. The health of each group is one metric, with the label "group".
      - source_labels: [__cgperf_target, __cgperf_value]
        regex: _self;gauge;(\w+)-(available|withheld)
        target_label: group
      - source_labels: [__cgperf_target, __cgperf_value]
        regex: _self;gauge;\w+-(available|withheld)
        target_label: __name__
        replacement: cgperf_group_$1

      # 6. Remove the labels that are now part of the name, and the temporary ones.
      - source_labels: [__cgperf_value]
        regex: .+
        target_label: type
        replacement: ""
      - regex: cgperf|__cgperf_.+
        action: labeldrop
