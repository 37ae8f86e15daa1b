// SPDX-License-Identifier: MIT
/* The names of the kernel's code. They never reach the confined helper. */
#ifndef CGPERF_SAMPLER_KERNEL_NAMES_H
#define CGPERF_SAMPLER_KERNEL_NAMES_H

#include "base/host.h"
#include "stacks/names.h"

struct kernel_names {
  struct names names; /* empty if /proc/kallsyms shows no addresses */
  uint64_t loaded;    /* when, on clock_now() */
  char newest_module[64];
  bool bpf_has_changed; /* set it when a BPF program comes or goes */
};

/* Reads /proc/kallsyms, which takes about 0.1 s. */
void kernel_names_load(struct kernel_names *ret, const struct host *host);
void kernel_names_done(struct kernel_names *kernel);

/* Whether modules or BPF programs have changed since the names were loaded. */
bool kernel_names_are_outdated(const struct kernel_names *kernel,
                               const struct host *host);

/* The name, or NULL. It is good until kernel_names_done(). */
const char *kernel_names_find(struct kernel_names *kernel, uint64_t address);

#endif
