// SPDX-License-Identifier: MIT
/*
 * Stands in for libbpf, which is how cgperf makes the bpf() system call. It
 * keeps the maps; the programs are in bpf_programs.c.
 */
#include "replay/kernel/internal.h"

#include "counters/slices.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_RECORDS 2048

struct bpf_map {
  const char *name;
  __u32 value_size, max_entries;
  int fd;
  char *values;
};

struct bpf_program {
  const char *name, *tracepoint;
  struct object program, link;
  int fd;
};

enum { MAP_CPUS, MAP_ROWS, NR_ARRAYS, MAP_EVENTS = NR_ARRAYS, MAP_NEWS };

static struct bpf_object {
  struct bpf_map maps[5];
  struct bpf_program programs[5];
  bool loaded;

  /* The array of perf events. */
  struct object event_array;
  struct event *events[NR_POSSIBLE_CPUS * SLICES_MAX_EVENTS];
} object;

static struct ring_buffer {
  int fd; /* an eventfd, readable while there are records */
  ring_buffer_sample_fn take;
  void *data;
  size_t first, end;
} ring;

static struct {
  struct slices_news news;
  size_t size;
} records[MAX_RECORDS];

static size_t size_of(const struct bpf_map *map) {
  return (size_t)map->max_entries * map->value_size;
}

void libbpf_boot(void) {
  for (struct bpf_map *map = object.maps; map < object.maps + NR_ARRAYS; map++)
    if (map->values)
      munmap(map->values, size_of(map));
  object = (struct bpf_object){
      .maps = {[MAP_CPUS] = {.name = "cpus",
                             .value_size = sizeof(struct slices_cpu)},
               [MAP_ROWS] = {.name = "rows",
                             .value_size = sizeof(struct slices_row)},
               [MAP_EVENTS] = {.name = "events"},
               [MAP_NEWS] = {.name = "news"},
               {.name = ".rodata"}},
      .programs = {{.name = "on_switch"},
                   {.name = "flush"},
                   {.name = "on_move", .tracepoint = "cgroup_attach_task"},
                   {.name = "on_mkdir", .tracepoint = "cgroup_mkdir"},
                   {.name = "on_rmdir", .tracepoint = "cgroup_rmdir"}}};
  ring = (struct ring_buffer){.fd = -1};
}

/* For the programs */

bool bpf_is_attached(const char *tracepoint) {
  for (size_t i = 0; i < COUNT_OF(object.programs); i++)
    if (object.programs[i].link.users &&
        strcmp(object.programs[i].tracepoint, tracepoint) == 0)
      return true;
  return false;
}

void *bpf_array_item(const char *name, uint32_t key) {
  const struct bpf_map *map = bpf_object__find_map_by_name(&object, name);

  return key < map->max_entries ? map->values + (size_t)key * map->value_size
                                : NULL;
}

struct event *bpf_event_at(uint32_t key) {
  return key < object.maps[MAP_EVENTS].max_entries ? object.events[key] : NULL;
}

int bpf_ring_add(const void *record, size_t size) {
  if (machine.drops_bpf_records || ring.end - ring.first == MAX_RECORDS)
    return -ENOSPC;
  memcpy(&records[ring.end % MAX_RECORDS].news, record, size);
  records[ring.end++ % MAX_RECORDS].size = size;
  return eventfd_write(ring.fd, 1);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* Loading */

int libbpf_num_possible_cpus(void) {
  return NR_POSSIBLE_CPUS;
}

struct bpf_object *
bpf_object__open_mem(const void *bytes, size_t size,
                     const struct bpf_object_open_opts *options) {
  (void)bytes, (void)size, (void)options;
  libbpf_boot();
  return &object;
}

struct bpf_map *bpf_object__find_map_by_name(const struct bpf_object *loaded,
                                             const char *name) {
  for (size_t i = 0; i < COUNT_OF(loaded->maps); i++)
    if (strcmp(loaded->maps[i].name, name) == 0)
      return &object.maps[i];
  return NULL;
}

struct bpf_program *
bpf_object__find_program_by_name(const struct bpf_object *loaded,
                                 const char *name) {
  for (size_t i = 0; i < COUNT_OF(loaded->programs); i++)
    if (strcmp(loaded->programs[i].name, name) == 0)
      return &object.programs[i];
  return NULL;
}

int bpf_object__find_map_fd_by_name(const struct bpf_object *loaded,
                                    const char *name) {
  return bpf_object__find_map_by_name(loaded, name)->fd;
}

int bpf_program__fd(const struct bpf_program *program) {
  return program->fd;
}

int bpf_map__set_max_entries(struct bpf_map *map, __u32 count) {
  map->max_entries = count;
  return 0;
}

int bpf_map__set_value_size(struct bpf_map *map, __u32 size) {
  map->value_size = size;
  return 0;
}

int bpf_map__set_initial_value(struct bpf_map *map, const void *value,
                               size_t size) {
  assert_string_equal(map->name, ".rodata");
  assert_int_equal(size, sizeof(struct slices_config));
  bpf_set_constants(value);
  return 0;
}

static int release_event(__u32 key) {
  if (!object.events[key])
    return -ENOENT;
  object.events[key]->object.users--;
  object.events[key] = NULL;
  return 0;
}

static void release_events(void) {
  for (__u32 key = 0; key < COUNT_OF(object.events); key++)
    release_event(key);
}

static int open_object(struct object *made) {
  made->kind = OBJECT_BPF;
  return object_attach(made, memfd_create("bpf", MFD_CLOEXEC));
}

int bpf_object__load(struct bpf_object *loaded) {
  if (machine.bpf_errno)
    return -machine.bpf_errno;

  for (struct bpf_map *map = loaded->maps; map < loaded->maps + NR_ARRAYS;
       map++) {
    map->fd = memfd_create(map->name, MFD_CLOEXEC);
    assert_int_equal(ftruncate(map->fd, (off_t)size_of(map)), 0);
    map->values = mmap(NULL, size_of(map), PROT_READ | PROT_WRITE, MAP_SHARED,
                       map->fd, 0);
  }
  loaded->event_array.release = release_events;
  loaded->maps[MAP_EVENTS].fd = open_object(&loaded->event_array);
  loaded->maps[MAP_NEWS].fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  for (size_t i = 0; i < COUNT_OF(loaded->programs); i++)
    loaded->programs[i].fd = open_object(&loaded->programs[i].program);
  loaded->loaded = true;
  return 0;
}

void bpf_object__close(struct bpf_object *loaded) {
  if (!loaded || !loaded->loaded)
    return;
  for (size_t i = 0; i <= MAP_NEWS; i++)
    close(loaded->maps[i].fd);
  for (size_t i = 0; i < COUNT_OF(loaded->programs); i++)
    close(loaded->programs[i].fd);
}

int bpf_raw_tracepoint_open(const char *tracepoint, int program) {
  for (size_t i = 0; i < COUNT_OF(object.programs); i++) {
    if (object_of(program) == &object.programs[i].program) {
      assert_string_equal(tracepoint, object.programs[i].tracepoint);
      return open_object(&object.programs[i].link);
    }
  }
  return -(errno = EBADF);
}

/* Running */

int bpf_map_delete_elem(int map, const void *key) {
  return object_of(map) == &object.event_array
             ? release_event(*(const __u32 *)key)
             : -EBADF;
}

int bpf_map_update_elem(int map, const void *key, const void *value,
                        __u64 flags) {
  struct event *event = event_of(*(const int *)value);

  (void)flags;
  if (object_of(map) != &object.event_array || !event)
    return -EBADF;
  if (*(const __u32 *)key >= object.maps[MAP_EVENTS].max_entries)
    return -E2BIG;
  bpf_map_delete_elem(map, key);
  event->object.users++;
  object.events[*(const __u32 *)key] = event;
  return 0;
}

int bpf_prog_test_run_opts(int program, struct bpf_test_run_opts *options) {
  assert_ptr_equal(
      object_of(program),
      &bpf_object__find_program_by_name(&object, "flush")->program);
  assert_int_equal(options->flags, BPF_F_TEST_RUN_ON_CPU);
  if (machine.offline[options->cpu])
    return -ENXIO;
  options->retval = (__u32)bpf_run_flush((int)options->cpu);
  return 0;
}

struct ring_buffer *ring_buffer__new(int map, ring_buffer_sample_fn take,
                                     void *data,
                                     const struct ring_buffer_opts *options) {
  (void)options;
  ring = (struct ring_buffer){.fd = map, .take = take, .data = data};
  return &ring;
}

int ring_buffer__consume(struct ring_buffer *buffer) {
  eventfd_t added;

  while (buffer->first < buffer->end) {
    size_t at = buffer->first++ % MAX_RECORDS;
    int status =
        buffer->take(buffer->data, &records[at].news, records[at].size);

    if (status < 0)
      return status;
  }
  eventfd_read(buffer->fd, &added);
  return 0;
}

void ring_buffer__free(struct ring_buffer *buffer) {
  (void)buffer;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
