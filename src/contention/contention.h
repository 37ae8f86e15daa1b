// SPDX-License-Identifier: MIT
/*
 * Victims and suspects, from the values of successive reads. It makes no system
 * call, and only one thread may be in it at a time.
 */
#ifndef CGPERF_CONTENTION_CONTENTION_H
#define CGPERF_CONTENTION_CONTENTION_H

#include "cgroup/roster.h"
#include "contention/finding.h"

/* The value, and the notifications, that tell of an episode. */
#define CONTENTION_VICTIM "contention-victim"

struct contention;

/* Gives the targets, sorted; roster_done() is called either way. */
typedef int get_roster_t(void *data, struct roster *ret);

/* `get_roster` is called at most once a read, when there may be a suspect. */
int contention_new(const struct contention_settings *settings,
                   size_t max_targets, get_roster_t *get_roster, void *data,
                   struct contention **ret);

/* Do not call it while a snapshot to which it added values is in use. */
void contention_free(struct contention *contention);

/*
 * Analyses a read, and appends the `contention` values to the snapshot. So they
 * are not next to the other values of their targets.
 */
void contention_read(struct contention *contention, struct snapshot *snapshot);

/* Returns the findings of the last read. They last until the next one. */
const struct finding *contention_findings(const struct contention *contention,
                                          size_t *ret_count);

#endif
