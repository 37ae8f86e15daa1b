# For Parca: scrapes the CPU and the memory of one target, on any number of
# hosts. Add a job for each target. With "Continuous true" in collectd.conf,
# scrapes cost no further sampling. See docs/endpoint.md.

object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: service-nginx
    scrape_interval: 10s
    # With CertFile and KeyFile:
    # scheme: https
    authorization:
      credentials_file: /etc/parca/cgperf.token
    static_configs:
      - targets: ["127.0.0.1:6060"]
    profiling_config:
      path_prefix: /target/service-nginx
      pprof_config:
        process_cpu:
          enabled: true
          path: /debug/pprof/profile
          delta: true
        resident:
          enabled: true
          path: /debug/pprof/heap
        # Only Go programs have these.
        memory:
          enabled: false
        block:
          enabled: false
        goroutine:
          enabled: false
        mutex:
          enabled: false
