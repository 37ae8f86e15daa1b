// SPDX-License-Identifier: MIT
/*
 * Watches a target for some seconds, and collects the evidence. It needs no
 * daemon, and changes nothing on the host.
 */
#ifndef CGPERF_WHY_GATHER_H
#define CGPERF_WHY_GATHER_H

#include "cgroup/roster.h"
#include "counters/engine.h"
#include "sampler/sampler.h"
#include "why/evidence.h"

#define WHY_DEFAULT_SECONDS 5

/* What to watch, and how. All of it is borrowed. */
struct why_request {
  const struct host *host;
  const struct roster_entry *target;
  const char *argument; /* names it on a command line; NULL for its name */
  const struct roster *others; /* gives the neighbours their names */
  double seconds;
  enum engine_kind engine;
  struct sampling sampling;
  const char *history; /* the Directory that has one, or NULL */
  int stop[2]; /* it ends early once one of these is readable; -1 for none */
};

/*
 * Gives evidence for the caller to free. What this host cannot measure is no
 * failure: the evidence says what is missing. It logs nothing.
 */
int evidence_gather(const struct why_request *request, struct evidence **ret,
                    struct error *error);

#endif
