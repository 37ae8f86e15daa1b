# Adds what the rdt group needs. The pod then starts only on nodes that have
# /sys/fs/resctrl. See docs/kubernetes.md.
#
#   kubectl -n cgperf patch daemonset cgperf --type=json --patch-file kubernetes/rdt.patch.yaml
- op: add
  path: /spec/template/spec/hostPID
  value: true
- op: add
  path: /spec/template/spec/containers/0/securityContext/capabilities/add/-
  value: DAC_OVERRIDE
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: resctrl
    hostPath:
      path: /sys/fs/resctrl
      type: Directory
# The default AppArmor profile allows no writes under /sys/fs/resctrl, and
# cgperf finds resctrl wherever it is mounted.
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value:
    name: resctrl
    mountPath: /mnt/resctrl
