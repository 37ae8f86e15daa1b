// SPDX-License-Identifier: MIT
/*
 * The profiles that a page can go back to: those that somebody recorded on a
 * page, and those of warnings. An id is "cpu-", "faults-", "heap-" or
 * "warning-", and the time as a stamp.
 */
#ifndef CGPERF_SERVICE_SAVED_H
#define CGPERF_SERVICE_SAVED_H

#include "profile/profile.h"
#include "service/order.h"

#include <pthread.h>

struct saved {
  const char *directory; /* the Directory, or "" */
  pthread_mutex_t lock;
  char folder[PATH_MAX]; /* of those from pages; "" until a temporary one is
                            made */
};

/* Borrows the Directory. */
void saved_init(struct saved *saved, const char *directory);

/* Without a Directory, this deletes the profiles. */
void saved_done(struct saved *saved);

/* The oldest that pages have recorded give way. */
int saved_add(struct saved *saved, const char *target, enum recording_type type,
              const struct profile *profile, char ret_id[SAVED_ID_SIZE],
              struct error *error);

/* Adds the ids of a target's profiles. */
int saved_list(struct saved *saved, const char *target, strings_t *ids);

/* Gives its file with that ending, for the caller to free; or -ENOENT. */
int saved_read(struct saved *saved, const char *target, const char *id,
               const char *ending, char **ret, size_t *ret_size,
               struct error *error);

#endif
