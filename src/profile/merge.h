// SPDX-License-Identifier: MIT
/* Adds samples of one profile to another, which has the same types. */
#ifndef CGPERF_PROFILE_MERGE_H
#define CGPERF_PROFILE_MERGE_H

#include "profile/profile.h"

struct merger {
  struct profile *to;
  const struct profile *from;
  bool drops_pids; /* set it to leave out the label PROFILE_PID */

  uint32_t *locations; /* for each of `from`, its id in `to`, or 0 */
};

/* Call merger_done() even if it fails. */
int merger_init(struct merger *merger, struct profile *to,
                const struct profile *from);
void merger_done(struct merger *merger);

/* Copies a mapping of `from`, which may be 0, and gives its new id. */
uint32_t merger_add_mapping(struct merger *merger, uint32_t mapping);

/*
 * Adds a sample whose stack has locations of `from`. Once `to` is half full, it
 * leaves out the pid and the thread, so that equal stacks share their room.
 */
int merger_add_sample(struct merger *merger,
                      const struct profile_sample *sample);

/*
 * Adds all samples and comments. A profile without types takes the other's, and
 * one with other types gives -EINVAL. The time is the caller's to set.
 */
int profile_merge(struct profile *to, const struct profile *from,
                  bool drops_pids);

#endif
