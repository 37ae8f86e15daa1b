# Adds CAP_SYS_ADMIN, for nodes that refuse CAP_PERFMON and CAP_BPF alone. See
# docs/kubernetes.md.
#
#   kubectl -n cgperf patch daemonset cgperf --type=json --patch-file kubernetes/sys-admin.patch.yaml
- op: add
  path: /spec/template/spec/containers/0/securityContext/capabilities/add/-
  value: SYS_ADMIN
