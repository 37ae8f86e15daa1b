// SPDX-License-Identifier: MIT
/* Files that appear whole or not at all. */
#ifndef CGPERF_PROFILE_DRAFT_H
#define CGPERF_PROFILE_DRAFT_H

#include "base/log.h"

#include <limits.h>
#include <stdio.h>

/*
 * A file that is being written. It has no name until it is done, so that even
 * SIGKILL leaves nothing behind. On a filesystem that cannot do that, it has a
 * hidden name. A device or a FIFO is written directly. Errors name the path.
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
 * Puts the file in place if `status`, the result of writing it, is 0. Otherwise
 * it discards the file.
 */
int draft_close(struct file_draft *draft, int status, struct error *error);

/* Opens a draft, writes these bytes to it, and closes it. */
int draft_save(const char *path, const void *data, size_t size,
               struct error *error);

#endif
