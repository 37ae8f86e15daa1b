// SPDX-License-Identifier: MIT
/* Tells from a blocked thread's stack what it is waiting for. */
#ifndef CGPERF_SAMPLER_WAIT_KINDS_H
#define CGPERF_SAMPLER_WAIT_KINDS_H

#include "profile/profile.h"

enum wait_kind {
  WAIT_LOCK,
  WAIT_DISK,
  WAIT_NETWORK,
  WAIT_SLEEP,
  WAIT_OTHER,
  WAIT_IDLE, /* for work */
  NR_WAIT_KINDS
};

/* Such as "lock", for the label; and "[lock]", for the outermost frame. */
extern const char *const wait_kind_names[NR_WAIT_KINDS];
extern const char *const wait_kind_frames[NR_WAIT_KINDS];

/* The kind with this label; WAIT_OTHER for any other text, and for NULL. */
enum wait_kind wait_kind_named(const char *name);

/* What is known of each location of one profile. Zeroed, it is empty. */
typedef ARRAY(uint8_t) wait_memo_t;

/* The stack has the leaf first. `facts` are the bits of `enum wait_fact`. */
enum wait_kind wait_kind_of(const struct profile *profile,
                            const uint32_t *stack, size_t depth, unsigned facts,
                            wait_memo_t *memo);

/* Whether a function of this name tells the kind, as PostgreSQL's ProcSleep. */
bool wait_function_is_known(const char *name);

#endif
