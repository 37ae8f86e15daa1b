// SPDX-License-Identifier: MIT
/*
 * Stands in for libbpf, which is how cgperf makes the bpf() system call. It
 * keeps the maps; the programs are in bpf_programs.c.
 */
#include "replay/kernel/internal.h"

#include "base/text.h"
#include "sched/tables.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_RECORDS 2048
#define MAX_VALUE_SIZE 128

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

enum {
  MAP_CPUS,
  MAP_CGROUP_ROWS,
  MAP_WAIT_ROWS,
  NR_ARRAYS,
  MAP_EVENTS = NR_ARRAYS,
  MAP_RECORDS,
  MAP_UNWANTED,
  MAP_TASKS,
  NR_MAPS,
};

static struct bpf_object {
  struct bpf_map maps[NR_MAPS];
  struct bpf_program programs[8];
  struct sched_config constants;
  bool loaded;

  /* The array of perf events. */
  struct object event_array;
  struct event *events[NR_POSSIBLE_CPUS * SCHED_MAX_EVENTS];

  /* The hash table of tasks. A free entry has the key 0. */
  struct entry {
    uint64_t key;
    uint64_t value[MAX_VALUE_SIZE / sizeof(uint64_t)];
  } tasks[MAX_TASKS + NR_CPUS];

  /* The hash table of unwanted sets, likewise. */
  struct object unwanted_map;
  struct entry unwanted[MAX_TASKS];
} object;

static libbpf_print_fn_t printer;

static struct ring_buffer {
  int fd; /* an eventfd, readable while there are records */
  ring_buffer_sample_fn take;
  void *data;
  size_t first, end;
} ring;

static struct {
  struct sched_record record;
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
      .maps = {{.name = "cpus", .value_size = sizeof(struct cpu_state)},
               {.name = "cgroup_rows", .value_size = sizeof(struct cgroup_row)},
               {.name = "wait_rows", .value_size = sizeof(struct wait_row)},
               {.name = "events"},
               {.name = "records"},
               {.name = "unwanted_sets"},
               {.name = "tasks"}},
      .programs = {{.name = "on_switch"},
                   {.name = "on_migrate"},
                   {.name = "flush"},
                   {.name = "note_task"},
                   {.name = "on_move", .tracepoint = "cgroup_attach_task"},
                   {.name = "on_fork", .tracepoint = "sched_process_fork"},
                   {.name = "on_mkdir", .tracepoint = "cgroup_mkdir"},
                   {.name = "on_rmdir", .tracepoint = "cgroup_rmdir"}}};
  ring = (struct ring_buffer){.fd = -1};
}

static struct bpf_map *map_named(const char *name) {
  for (size_t i = 0; i < NR_MAPS; i++)
    if (strcmp(object.maps[i].name, name) == 0)
      return &object.maps[i];
  return NULL;
}

static struct bpf_program *program_named(const char *name) {
  struct bpf_program *program = object.programs;

  while (strcmp(program->name, name) != 0)
    assert_true(++program < object.programs + COUNT_OF(object.programs));
  return program;
}

/* For the programs */

bool bpf_is_attached(const char *program) {
  return program_named(program)->link.users;
}

static struct entry *entry_with(uint64_t key) {
  for (size_t i = 0; i < COUNT_OF(object.tasks); i++)
    if (object.tasks[i].key == key)
      return &object.tasks[i];
  return NULL;
}

static struct entry *unwanted_of(uint64_t cgroup) {
  for (size_t i = 0; i < COUNT_OF(object.unwanted); i++)
    if (object.unwanted[i].key == cgroup)
      return &object.unwanted[i];
  return NULL;
}

void *bpf_lookup(const char *name, const void *key) {
  const struct bpf_map *map = map_named(name);

  if (map == &object.maps[MAP_TASKS] || map == &object.maps[MAP_UNWANTED]) {
    uint64_t id = *(const __u64 *)key;
    struct entry *entry =
        map == &object.maps[MAP_TASKS] ? entry_with(id) : unwanted_of(id);
    return entry ? entry->value : NULL;
  }
  size_t index = *(const __u32 *)key;
  return index < map->max_entries ? map->values + index * map->value_size
                                  : NULL;
}

void bpf_hash_remove(uint64_t key) {
  struct entry *entry = entry_with(key);

  if (entry)
    *entry = (struct entry){0};
}

int bpf_hash_put(const char *name, const void *key, const void *value,
                 size_t size) {
  assert_true(map_named(name) == &object.maps[MAP_TASKS] &&
              size <= MAX_VALUE_SIZE);
  bpf_hash_remove(*(const __u64 *)key);

  struct entry *entry = entry_with(0);
  entry->key = *(const __u64 *)key;
  memcpy(entry->value, value, size);
  return 0;
}

struct event *bpf_event_at(uint32_t key) {
  return key < object.maps[MAP_EVENTS].max_entries ? object.events[key] : NULL;
}

int bpf_ring_add(const void *record, size_t size) {
  if (machine.drops_bpf_records || ring.end - ring.first == MAX_RECORDS)
    return -ENOSPC;
  memcpy(&records[ring.end % MAX_RECORDS].record, record, size);
  records[ring.end++ % MAX_RECORDS].size = size;
  return eventfd_write(ring.fd, 1);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* Loading */

int libbpf_num_possible_cpus(void) {
  return NR_POSSIBLE_CPUS;
}

/* Only a program that asks whether a helper exists is loaded this way. */
int bpf_prog_load(enum bpf_prog_type type, const char *name,
                  const char *licence, const struct bpf_insn *instructions,
                  size_t count, const struct bpf_prog_load_opts *options) {
  (void)type, (void)name, (void)licence, (void)count;
  text_format(options->log_buf, options->log_size, "%s",
              machine.bpf_reads_no_times &&
                      instructions->imm == BPF_FUNC_perf_event_read_value
                  ? "program of this type cannot use helper "
                    "bpf_perf_event_read_value#55"
                  : "R1 type=ctx expected=map_ptr");
  return -EINVAL;
}

libbpf_print_fn_t libbpf_set_print(libbpf_print_fn_t next) {
  libbpf_print_fn_t before = printer;

  printer = next;
  return before;
}

int bpf_object__open_skeleton(struct bpf_object_skeleton *skeleton,
                              const struct bpf_object_open_opts *options) {
  (void)options;
  libbpf_boot();
  *skeleton->obj = &object;
  for (int i = 0; i < skeleton->map_cnt; i++) {
    *skeleton->maps[i].map = map_named(skeleton->maps[i].name);
    if (text_ends_with(skeleton->maps[i].name, ".rodata"))
      *skeleton->maps[i].mmaped = &object.constants;
  }
  for (int i = 0; i < skeleton->prog_cnt; i++)
    *skeleton->progs[i].prog = program_named(skeleton->progs[i].name);
  return 0;
}

int bpf_map__fd(const struct bpf_map *map) {
  return map->fd;
}

__u32 bpf_map__max_entries(const struct bpf_map *map) {
  return map->max_entries;
}

__u32 bpf_map__value_size(const struct bpf_map *map) {
  return map->value_size;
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

static void print_warning(const char *format, ...) {
  va_list args;

  va_start(args, format);
  printer(LIBBPF_WARN, format, args);
  va_end(args);
}

int bpf_object__load_skeleton(struct bpf_object_skeleton *skeleton) {
  struct bpf_object *loaded = *skeleton->obj;

  if (machine.verifier_log) {
    print_warning("libbpf: prog 'flush': BPF program load failed\n");
    print_warning("libbpf: prog 'flush': -- BEGIN PROG LOAD LOG --\n%s"
                  "-- END PROG LOAD LOG --\n",
                  machine.verifier_log);
    return -EACCES;
  }
  if (machine.bpf_errno)
    return -machine.bpf_errno;

  bpf_set_constants(&loaded->constants);
  for (struct bpf_map *map = loaded->maps; map < loaded->maps + NR_ARRAYS;
       map++) {
    map->fd = memfd_create(map->name, MFD_CLOEXEC);
    assert_int_equal(ftruncate(map->fd, (off_t)size_of(map)), 0);
    map->values = mmap(NULL, size_of(map), PROT_READ | PROT_WRITE, MAP_SHARED,
                       map->fd, 0);
  }
  loaded->event_array.release = release_events;
  loaded->maps[MAP_EVENTS].fd = open_object(&loaded->event_array);
  loaded->maps[MAP_UNWANTED].fd = open_object(&loaded->unwanted_map);
  loaded->maps[MAP_RECORDS].fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  for (size_t i = 0; i < COUNT_OF(loaded->programs); i++)
    loaded->programs[i].fd = open_object(&loaded->programs[i].program);
  loaded->loaded = true;
  return 0;
}

void bpf_object__destroy_skeleton(struct bpf_object_skeleton *skeleton) {
  struct bpf_object *loaded = skeleton ? *skeleton->obj : NULL;

  if (loaded && loaded->loaded) {
    for (size_t i = 0; i <= MAP_UNWANTED; i++)
      close(loaded->maps[i].fd);
    for (size_t i = 0; i < COUNT_OF(loaded->programs); i++)
      close(loaded->programs[i].fd);
  }
  if (skeleton) {
    free(skeleton->maps);
    free(skeleton->progs);
  }
  free(skeleton);
}

int bpf_raw_tracepoint_open(const char *tracepoint, int program) {
  for (size_t i = 0; i < COUNT_OF(object.programs); i++) {
    const char *its = object.programs[i].tracepoint;

    if (object_of(program) == &object.programs[i].program) {
      assert_string_equal(tracepoint ? tracepoint : "", its ? its : "");
      return open_object(&object.programs[i].link);
    }
  }
  return -(errno = EBADF);
}

int bpf_link_create(int program, int target, enum bpf_attach_type type,
                    const struct bpf_link_create_opts *options) {
  struct bpf_program *iterator = program_named("note_task");

  assert_true(!target && type == BPF_TRACE_ITER && !options);
  assert_ptr_equal(object_of(program), &iterator->program);
  return open_object(&iterator->link);
}

/* The iterator runs here, and not at the read, which finds an empty file. */
int bpf_iter_create(int link) {
  assert_ptr_equal(object_of(link), &program_named("note_task")->link);
  bpf_run_task_iterator();
  return memfd_create("iterator", MFD_CLOEXEC);
}

/* Running */

/* With `sets` NULL, it deletes the entry. A full table forgets its first. */
static int set_unwanted(const __u64 *cgroup, const __u64 *sets) {
  struct entry *entry = unwanted_of(*cgroup);

  if (!entry && !sets)
    return -ENOENT;
  entry = entry ? entry : unwanted_of(0);
  *(entry ? entry : object.unwanted) =
      sets ? (struct entry){*cgroup, {*sets}} : (struct entry){0};
  return 0;
}

int bpf_map_delete_elem(int map, const void *key) {
  if (object_of(map) == &object.unwanted_map)
    return set_unwanted(key, NULL);
  return object_of(map) == &object.event_array
             ? release_event(*(const __u32 *)key)
             : -EBADF;
}

int bpf_map_update_elem(int map, const void *key, const void *value,
                        __u64 flags) {
  (void)flags;
  if (object_of(map) == &object.unwanted_map)
    return set_unwanted(key, value);

  struct event *event = event_of(*(const int *)value);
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
  assert_ptr_equal(object_of(program), &program_named("flush")->program);
  assert_int_equal(options->ctx_size_in, sizeof(__u64));
  assert_int_equal(options->flags, BPF_F_TEST_RUN_ON_CPU);
  if (machine.offline[options->cpu])
    return -ENXIO;
  options->retval =
      (__u32)bpf_run_flush((int)options->cpu, *(const __u64 *)options->ctx_in);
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
        buffer->take(buffer->data, &records[at].record, records[at].size);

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
