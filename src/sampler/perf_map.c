// SPDX-License-Identifier: MIT
#include "sampler/perf_map.h"

#include "base/fd.h"
#include "base/text.h"
#include "sampler/maps.h"
#include "stacks/hazards.h"

#include <inttypes.h>
#include <sys/stat.h>

static struct hazard hazard_of(const struct perf_map_file *map) {
  return (struct hazard){.kind = HAZARD_PERF_MAP, .key = (uint64_t)map->pid};
}

bool perf_map_identify(struct perf_map_file *map, const struct host *host,
                       pid_t tid) {
  return proc_status(host, tid, "Uid:", &map->uid) == 0 &&
         proc_status(host, tid, "NStgid:", &map->inner_pid) == 0;
}

/*
 * Anyone may write in /tmp, so only the process's user or root is believed. It
 * may be a link, so a file of root's must be no secret.
 */
static bool is_believed(const struct perf_map_file *map) {
  struct stat about;

  return fstat(map->fd, &about) == 0 &&
         (about.st_uid == map->uid ||
          (about.st_uid == 0 && about.st_mode & S_IROTH));
}

void perf_map_open(struct perf_map_file *map, const struct root *root) {
  struct hazard outer;
  char path[64];

  if (map->fd >= 0 || !map->inner_pid || !root)
    return;
  text_format(path, sizeof(path), "/tmp/perf-%" PRIu64 ".map", map->inner_pid);
  if (hazard_begin(hazard_of(map), &outer))
    map->fd = unpin_file(open_inside(root->dir, path));
  if (map->fd >= 0 && !is_believed(map))
    fd_drop(&map->fd);
  hazard_end(outer);
}

void perf_map_close(struct perf_map_file *map) {
  struct hazard outer;

  hazard_begin(hazard_of(map), &outer);
  fd_drop(&map->fd);
  hazard_end(outer);
  map->inner_pid = 0;
}
