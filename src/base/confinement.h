// SPDX-License-Identifier: MIT
/* SELinux and AppArmor, which can refuse perf events and BPF even to root. */
#ifndef CGPERF_BASE_CONFINEMENT_H
#define CGPERF_BASE_CONFINEMENT_H

#include "base/host.h"

bool selinux_is_enforcing(const struct host *host);

/*
 * If a security module confines this process, fills in an error that names it
 * as the reason why `action`, such as "count", was refused, and returns
 * -EACCES. Otherwise returns 0.
 */
int confinement_explain(const struct host *host, const char *action,
                        struct error *error);

#endif
