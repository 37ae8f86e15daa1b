// SPDX-License-Identifier: MIT
#include "base/confinement.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>

bool selinux_is_enforcing(const struct host *host) {
  uint64_t enforce = 0;

  file_read_u64(host->root, "sys/fs/selinux/enforce", &enforce);
  return enforce;
}

/* A process without either capability is refused, whatever confines it. */
static bool lacks_capability(const struct host *host) {
  const uint64_t enough = 1ULL << CAP_PERFMON | 1ULL << CAP_SYS_ADMIN;
  char text[4096];
  const char *line =
      file_read_short(host->root, "proc/self/status", text, sizeof(text)) == 0
          ? strstr(text, "\nCapEff:")
          : NULL;

  return line && !(strtoull(line + strlen("\nCapEff:"), NULL, 16) & enough);
}

/* A label is like "system_u:system_r:collectd_t:s0" or "collectd (enforce)". */
int confinement_explain(const struct host *host, const char *action,
                        struct error *error) {
  char label[256];

  if (lacks_capability(host) ||
      file_read_short(host->root, "proc/self/attr/current", label,
                      sizeof(label)) < 0)
    return 0;
  if (text_ends_with(label, " (enforce)"))
    return fail(error, EACCES,
                "not allowed to %s, and AppArmor confines this process as "
                "\"%s\"; give that profile the capabilities perfmon and bpf",
                action, label);
  if (strstr(label, "_t:") && !strstr(label, ":unconfined_t:") &&
      selinux_is_enforcing(host))
    return fail(error, EACCES,
                "not allowed to %s, and SELinux confines this process as "
                "\"%s\"; \"ausearch -m avc | audit2allow\" shows the rules "
                "for perf_event and bpf that it lacks",
                action, label);
  return 0;
}
