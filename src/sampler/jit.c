// SPDX-License-Identifier: MIT
#include "sampler/jit.h"

#include "base/fd.h"
#include "base/text.h"
#include "sampler/names.h"

#include <inttypes.h>
#include <sys/param.h>

struct jit {
  struct jits *all;
  uint64_t pid; /* as the process sees it */
  uint64_t uid;
  int fd;
  uint64_t round; /* in which the file was last read */
  struct names names;
  size_t charged; /* bytes */
};

struct jit *jit_new(struct jits *all, pid_t tid) {
  const struct host *host = all->images->host;
  struct jit found = {.all = all, .fd = -1, .round = all->round - 1};

  if (proc_status(host, tid, "NStgid:", &found.pid) < 0 ||
      proc_status(host, tid, "Uid:", &found.uid) < 0)
    return NULL;

  struct jit *jit = malloc(sizeof(*jit));
  if (jit)
    *jit = found;
  return jit;
}

static void charge(struct jit *jit) {
  size_t bytes = names_bytes(&jit->names);

  jit->all->bytes += bytes - jit->charged;
  jit->all->images->bytes += bytes - jit->charged;
  jit->charged = bytes;
}

void jit_free(struct jit *jit) {
  if (!jit)
    return;
  names_done(&jit->names);
  charge(jit);
  fd_drop(&jit->fd);
  free(jit);
}

/*
 * Anyone may write in /tmp, so only the process's user or root is believed. It
 * may be a link, so a file of root's must be no secret.
 */
static bool is_believed(const struct jit *jit) {
  struct stat about;

  return fstat(jit->fd, &about) == 0 &&
         (about.st_uid == jit->uid ||
          (about.st_uid == 0 && about.st_mode & S_IROTH));
}

void jit_open(struct jit *jit, const struct root *root) {
  char path[64];

  if (jit->fd >= 0 || !root)
    return;
  text_format(path, sizeof(path), "/tmp/perf-%" PRIu64 ".map", jit->pid);
  jit->fd = open_inside(root->dir, path);
  if (jit->fd >= 0 && !is_believed(jit))
    fd_drop(&jit->fd);
}

/* Perf maps share one limit, and leave at least half the room to binaries. */
static void read_map(struct jit *jit) {
  struct jits *all = jit->all;
  size_t room = MIN(NAMES_MAX_BYTES - MIN(all->bytes, NAMES_MAX_BYTES),
                    images_room(all->images) / 2);

  jit->names.withheld =
      NAMES_MAX_BYTES - MIN(jit->charged + room, NAMES_MAX_BYTES);
  names_read(&jit->names, jit->fd, names_add_perf_map);
  all->full |= jit->names.full;
}

const char *jit_name(struct jit *jit, const struct root *root,
                     uint64_t address) {
  if (jit->round != jit->all->round) {
    jit->round = jit->all->round;
    jit_open(jit, root);
    if (jit->fd >= 0)
      read_map(jit);
  }

  const char *name = names_find(&jit->names, address);
  charge(jit);
  return name;
}
