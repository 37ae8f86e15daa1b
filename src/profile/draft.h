// SPDX-License-Identifier: MIT
/* Files that appear whole or not at all. */
#ifndef CGPERF_PROFILE_DRAFT_H
#define CGPERF_PROFILE_DRAFT_H

#include "base/log.h"

#include <limits.h>
#include <stdio.h>

/*
 * A file in the making. It has no name until it is done, so that even SIGKILL
 * leaves nothing; on a filesystem that cannot do that, a hidden one. A device
 * or a FIFO is written directly. Errors name the path.
 */
struct file_draft {
  FILE *out;
  bool skips_sync; /* set it if the file need not outlast a power cut */
  char path[PATH_MAX];
  char hidden[PATH_MAX + 32];
  enum { DRAFT_NAMELESS, DRAFT_HIDDEN, DRAFT_DIRECT } kind;
};

int draft_open(struct file_draft *draft, const char *path, struct error *error);

/*
 * Puts the file in place if `status`, a writer's result, is 0. Else drops it.
 */
int draft_close(struct file_draft *draft, int status, struct error *error);

/* Both steps, for bytes that are at hand. */
int draft_save(const char *path, const void *data, size_t size,
               struct error *error);

#endif
