// SPDX-License-Identifier: MIT
#include "stacks/perf_maps.h"

#include "base/clock.h"
#include "profile/store.h"
#include "stacks/files.h"
#include "stacks/names.h"

#include <sys/param.h>
#include <unistd.h>

#define MAX_IDLE_TIME (60 * NS_PER_SECOND)

struct perf_map {
  LIST_ENTRY(perf_map) link;
  uint64_t program;
  struct hazard hazard;
  int fd;
  off_t offset;    /* up to which it has been read */
  uint64_t ending; /* a hash of the last bytes before that */
  uint64_t read;   /* when, on clock_now() */
  unsigned idle_sweeps;
  struct names names;
  size_t charged; /* bytes */
};

static void charge(struct perf_maps *maps, struct perf_map *map) {
  size_t bytes = names_bytes(&map->names);

  maps->bytes += bytes - map->charged;
  maps->library->bytes += bytes - map->charged;
  map->charged = bytes;
}

static void close_file(struct perf_map *map) {
  struct hazard outer;

  if (map->fd < 0)
    return;
  hazard_begin(map->hazard, &outer);
  close(map->fd);
  hazard_end(outer);
  map->fd = -1;
}

static void forget(struct perf_maps *maps, struct perf_map *map) {
  map_remove(&maps->by_program, map->program);
  LIST_REMOVE(map, link);
  names_done(&map->names);
  charge(maps, map);
  close_file(map);
  free(map);
}

static struct perf_map *add(struct perf_maps *maps,
                            const struct user_state *user) {
  struct perf_map *map = malloc(sizeof(*map));

  if (!map || map_put(&maps->by_program, user->program, map) < 0) {
    free(map);
    return NULL;
  }
  *map = (struct perf_map){
      .program = user->program,
      .hazard = {.kind = HAZARD_PERF_MAP, .key = (uint64_t)user->pid},
      .fd = -1,
      .read = maps->library->now - 1};
  LIST_INSERT_HEAD(&maps->all, map, link);
  return map;
}

static uint64_t hash_ending(const struct perf_map *map) {
  char bytes[256];
  off_t size = MIN(map->offset, (off_t)sizeof(bytes));
  ssize_t count = pread(map->fd, bytes, (size_t)size, map->offset - size);

  return count > 0 ? hash_bytes(0, bytes, (size_t)count) : 0;
}

/* Perf maps share one limit, and leave at least half the room to binaries. */
static void read_new_lines(struct perf_maps *maps, struct perf_map *map,
                           pid_t pid) {
  size_t room = MIN(NAMES_MAX_BYTES - MIN(maps->bytes, NAMES_MAX_BYTES),
                    library_room(maps->library) / 2);

  if (map->fd < 0)
    map->fd = files_ask(
        maps->library->opener,
        &(struct file_question){.kind = FILE_PERF_MAP, .pid = pid}, NULL);
  if (map->fd < 0)
    return;
  /* Most JITs only append, but "jcmd Compiler.perfmap" writes all anew. */
  if (hash_ending(map) != map->ending) {
    names_done(&map->names);
    map->offset = 0;
  }
  if (lseek(map->fd, map->offset, SEEK_SET) < 0)
    return;
  map->names.withheld =
      NAMES_MAX_BYTES - MIN(map->charged + room, NAMES_MAX_BYTES);
  names_read(&map->names, map->fd, names_add_perf_map);
  map->offset = lseek(map->fd, 0, SEEK_CUR);
  map->ending = hash_ending(map);
}

const char *perf_maps_find(struct perf_maps *maps,
                           const struct user_state *user, uint64_t address,
                           bool *ret_is_cut) {
  struct perf_map *map = map_get(&maps->by_program, user->program);
  const char *name = NULL;
  struct hazard outer;

  if (!map && !(map = add(maps, user)))
    return NULL;
  if (hazard_begin(map->hazard, &outer)) {
    if (map->read != maps->library->now)
      read_new_lines(maps, map, user->pid);
    name = names_find(&map->names, address);
  }
  hazard_end(outer);
  map->read = maps->library->now;
  map->idle_sweeps = 0;
  charge(maps, map);
  *ret_is_cut |= map->names.full;
  return name;
}

void perf_maps_sweep(struct perf_maps *maps) {
  for (struct perf_map *map = LIST_FIRST(&maps->all), *next; map; map = next) {
    next = LIST_NEXT(map, link);
    if (maps->library->now - map->read > MAX_IDLE_TIME)
      forget(maps, map);
    else if (map->idle_sweeps++ >= IDLE_SWEEPS_WITH_FILE)
      close_file(map);
  }
}

void perf_maps_done(struct perf_maps *maps) {
  for (struct perf_map *map = LIST_FIRST(&maps->all), *next; map; map = next) {
    next = LIST_NEXT(map, link);
    forget(maps, map);
  }
  map_done(&maps->by_program);
}
