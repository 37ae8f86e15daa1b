// SPDX-License-Identifier: MIT
/* Puts uprobes on the functions of one file, for one process alone. */
#ifndef CGPERF_SAMPLER_PROBES_H
#define CGPERF_SAMPLER_PROBES_H

#include "base/array.h"
#include "base/host.h"
#include "sampler/copies.h"
#include "stacks/messages.h"

/* Attach types that older headers lack. We use both from Linux 6.13 on. */
#define UPROBE_MULTI 48
#define UPROBE_SESSION 57

/*
 * The descriptors of the programs in allocs.bpf.h. Either `session` or `result`
 * is negative.
 */
struct prober {
  const struct host *host;
  int session, call, result;
};

/* Descriptors that keep probes in place. */
typedef ARRAY(int) probes_t;

bool probes_have_sessions(void);

/*
 * From Linux 6.11 on x86-64, a probed return makes a system call. In
 * some releases, a process's seccomp filter can refuse that, and so kill
 * the process.
 */
bool probes_could_kill(void);

/* A process's file, and the account to which its probes are charged. */
struct probe_site {
  int file;
  uint16_t account;
  const struct allocator_finding *functions;
};

/*
 * Both add to `probes`. If they fail, the caller must remove what was added.
 *
 * C++'s "new" is apart, as an exception cannot pass a probed return. A session
 * can leave the return alone when the size is impossible, but only while no
 * other process has a session there. So this needs sessions, and one process.
 */
int probes_add(const struct prober *prober, const struct probe_site *site,
               probes_t *probes);
int probes_add_new(const struct prober *prober, const struct probe_site *site,
                   probes_t *probes);

/* Removes them all, which can take seconds before Linux 6.13. */
void probes_remove(probes_t *probes);

/* Times probes on functions of this process. The programs must be turned on. */
int probes_measure(const struct prober *prober, struct probe_costs *ret);

/*
 * Opens the file that a process has at an address, and gives that address's
 * offset in it. With an `inode` that is not 0, it must be that file.
 */
int open_mapped_file(const struct host *host, pid_t pid, uint64_t address,
                     uint64_t inode, uint64_t *ret_offset);

#endif
