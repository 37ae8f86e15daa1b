# collectd with cgperf on every node, for Prometheus to scrape on port 9103.
# Put the name of your image below. docs/kubernetes.md explains the rest.
apiVersion: v1
kind: Namespace
metadata:
  name: cgperf
  labels:
    # The level "baseline" allows neither hostPath nor the two capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cgperf
  namespace: cgperf
data:
  collectd.conf: |
    # The container's command writes the node's name into this file.
    Include "/run/cgperf/hostname.conf"
    BaseDir "/run/cgperf"
    Interval 10

    # write_prometheus takes one value at a time.
    WriteThreads 1
    # It is slow to add a series, so collectd must not forget them after 2 intervals.
    Timeout 30
    # Values beyond this are dropped, so that the queue stays within 80 MB.
    WriteQueueLimitHigh 100000
    WriteQueueLimitLow 100000

    LoadPlugin cgperf

    LoadPlugin write_prometheus
    <Plugin write_prometheus>
      Port "9103"
    </Plugin>
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cgperf
  namespace: cgperf
  labels:
    app.kubernetes.io/name: cgperf
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cgperf
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cgperf
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: collectd
          # This name does not resolve, so nobody else's image can run here.
          image: registry.invalid/cgperf
          # collectd.conf cannot refer to the environment.
          command:
            - sh
            - -ec
            - |
              echo "Hostname \"$NODE_NAME\"" >/run/cgperf/hostname.conf
              exec collectd -f
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9103
          # collectd goes on serving when a plugin has failed to start, so this
          # looks for one of cgperf's own values.
          readinessProbe:
            exec:
              command:
                - bash
                - -ec
                - |
                  exec 3<>/dev/tcp/127.0.0.1/9103
                  printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
                  grep -c 'cgperf="_self"' <&3
            periodSeconds: 15
            timeoutSeconds: 10
          # The limit has room for the BPF tables of 256 CPUs. A CPU limit would
          # delay the reads.
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes gives added capabilities only to user 0, and only that
            # user may read the runtime's files.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: config
              mountPath: /etc/collectd
              readOnly: true
            - name: run
              mountPath: /run/cgperf
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: containerd
              mountPath: /run/containerd/io.containerd.runtime.v2.task/k8s.io
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: k3s
              mountPath: /run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: cri-o
              mountPath: /run/containers/storage/overlay-containers
              readOnly: true
              recursiveReadOnly: IfPossible
      volumes:
        - name: config
          configMap:
            name: cgperf
        - name: run
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        # The names of containers come from one of these. The kubelet makes
        # empty folders for the runtimes that a node does not have.
        - name: containerd
          hostPath:
            path: /run/containerd/io.containerd.runtime.v2.task/k8s.io
            type: DirectoryOrCreate
        - name: k3s
          hostPath:
            path: /run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io
            type: DirectoryOrCreate
        - name: cri-o
          hostPath:
            path: /run/containers/storage/overlay-containers
            type: DirectoryOrCreate
