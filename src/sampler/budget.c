// SPDX-License-Identifier: MIT
#include "sampler/budget.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MARGIN ((size_t)32 << 20) /* for malloc() itself, and other threads */
#define STATM_DATA 5              /* the field, from 0 */

struct rlimit budget_fence(size_t bytes) {
  struct rlimit before = {RLIM_INFINITY, RLIM_INFINITY};
  char text[256], *rest = text;
  uint64_t pages;

  if (getrlimit(RLIMIT_DATA, &before) < 0 ||
      file_read_short(AT_FDCWD, "/proc/self/statm", text, sizeof(text)) < 0)
    return before;
  for (int i = 0; i < STATM_DATA; i++)
    strsep(&rest, " ");
  if (rest && text_to_u64(strsep(&rest, " "), &pages) == 0) {
    rlim_t most = pages * (rlim_t)sysconf(_SC_PAGESIZE) + bytes + MARGIN;

    setrlimit(RLIMIT_DATA,
              &(struct rlimit){MIN(most, before.rlim_cur), before.rlim_max});
  }
  return before;
}

void budget_unfence(struct rlimit before) {
  setrlimit(RLIMIT_DATA, &before);
}
