// SPDX-License-Identifier: MIT
/*
 * The opener: the helper that knows which code each process has, and opens its
 * files for the stacks helper. It has the sampler's privileges, but parses only
 * what the kernel writes. It is a process of its own because a dead mount can
 * block it for good.
 */
#ifndef CGPERF_SAMPLER_OPENER_H
#define CGPERF_SAMPLER_OPENER_H

#include "sampler/records.h"

#define OPENER_NAME "cgperf-opener"

#define MAX_READ_AHEAD 256 /* processes, before their first samples */

/*
 * What the sampler sends it. It passes the last three on to the stacks helper,
 * which answers them.
 */
enum {
  TO_OPENER_SCOPE,   /* a `struct opener_scope`, and a text for each cgroup */
  TO_OPENER_PROCESS, /* a pid_t: read this process before it can exit */
  TO_OPENER_CHANGE,  /* a `struct record`, and the text that it points to */
  TO_OPENER_SAMPLE,  /* a `struct user_state`, an extra and the stack */
  TO_OPENER_SWEEP,   /* empty; not before the last one has been answered */
  TO_OPENER_END_SURVEYS, /* empty */
};

struct opener_scope {
  int32_t cgroup_version;
};

/* Serves the descriptors of stacks/messages.h until its input ends. */
_Noreturn void opener_main(void);

#endif
