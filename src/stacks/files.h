// SPDX-License-Identifier: MIT
/* The files of one binary, which the opener hands over when it is asked. */
#ifndef CGPERF_STACKS_FILES_H
#define CGPERF_STACKS_FILES_H

#include "stacks/messages.h"

#include <sys/stat.h>

#define DEBUG_FOLDER "/usr/lib/debug"

/*
 * Asks the opener on its socket. Returns a descriptor to close(), or a negative
 * errno. `ret` may be NULL; otherwise it is filled in either way.
 */
int files_ask(int opener, const struct file_question *question,
              struct file_answer *ret);

static inline struct file_version file_version_of(const struct stat *about) {
  return (struct file_version){about->st_size, about->st_mtim.tv_sec,
                               about->st_mtim.tv_nsec};
}

/* Whether an open file is still as it was. */
bool file_has_version(int fd, const struct file_version *version);

#endif
