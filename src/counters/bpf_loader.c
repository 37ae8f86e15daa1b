// SPDX-License-Identifier: MIT
#include "counters/bpf_loader.h"

#include "base/embed.h"
#include "base/fd.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

EMBED(slices_object, "src/counters/slices.bpf.o");

static size_t cpus_size(const struct bpf_programs *programs) {
  return programs->nr_cpus * sizeof(struct slices_cpu);
}

static size_t rows_size(const struct bpf_programs *programs) {
  return programs->nr_cpus * 2 * programs->nr_rows * programs->row_size;
}

static int configure(const struct bpf_programs *programs,
                     struct bpf_object *object,
                     const struct slices_config *config) {
  struct bpf_map *events = bpf_object__find_map_by_name(object, "events");
  struct bpf_map *cpus = bpf_object__find_map_by_name(object, "cpus");
  struct bpf_map *rows = bpf_object__find_map_by_name(object, "rows");
  struct bpf_map *constants = bpf_object__find_map_by_name(object, ".rodata");
  __u32 nr_cpus = (__u32)programs->nr_cpus;

  if (!events || !cpus || !rows || !constants ||
      bpf_map__set_max_entries(events, nr_cpus * config->nr_events) ||
      bpf_map__set_max_entries(cpus, nr_cpus) ||
      bpf_map__set_max_entries(rows, nr_cpus * 2 * config->nr_rows) ||
      bpf_map__set_value_size(rows, (__u32)programs->row_size))
    return -EINVAL;
  return bpf_map__set_initial_value(constants, config, sizeof(*config));
}

static int program_fd(struct bpf_object *object, const char *name) {
  return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static void *map_array(struct bpf_object *object, const char *name,
                       size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                      bpf_object__find_map_fd_by_name(object, name), 0);

  return memory == MAP_FAILED ? NULL : memory;
}

static int keep_copy(int fd) {
  return fd_keep(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

static int keep_attached(struct bpf_object *object, const char *program,
                         const char *tracepoint) {
  return fd_keep(
      bpf_raw_tracepoint_open(tracepoint, program_fd(object, program)));
}

/* libbpf's descriptors are low ones, so we keep copies and close its object. */
static int take_over(struct bpf_programs *programs, struct bpf_object *object) {
  int *fds = programs->fds;

  programs->cpus = map_array(object, "cpus", cpus_size(programs));
  programs->rows = map_array(object, "rows", rows_size(programs));
  if (!programs->cpus || !programs->rows)
    return -ENOMEM;

  fds[FD_EVENTS] = keep_copy(bpf_object__find_map_fd_by_name(object, "events"));
  fds[FD_NEWS] = keep_copy(bpf_object__find_map_fd_by_name(object, "news"));
  fds[FD_ON_SWITCH] = keep_copy(program_fd(object, "on_switch"));
  fds[FD_FLUSH] = keep_copy(program_fd(object, "flush"));
  fds[FD_ON_MOVE] = keep_attached(object, "on_move", "cgroup_attach_task");
  fds[FD_ON_RMDIR] = keep_attached(object, "on_rmdir", "cgroup_rmdir");
  fds[FD_ON_MKDIR] = keep_attached(object, "on_mkdir", "cgroup_mkdir");
  for (int i = 0; i < NR_BPF_DESCRIPTORS; i++)
    if (fds[i] < 0)
      return fds[i];
  return 0;
}

static int explain(int status, struct error *error) {
  if (status == -EPERM)
    return fail(error, EPERM,
                "not allowed to load BPF; run as root, or with CAP_BPF and "
                "CAP_PERFMON");
  if (status == -EMFILE || status == -ENOMEM)
    return fail_errno(error, status);
  return fail(error, -status,
              "the kernel refuses the programs (%s); they need Linux 5.13, "
              "CONFIG_DEBUG_INFO_BTF and CONFIG_FAIR_GROUP_SCHED",
              strerror(-status));
}

int bpf_load(struct bpf_programs *programs, struct slices_config *config,
             int (*on_news)(void *data, void *record, size_t size), void *data,
             struct error *error) {
  *programs =
      (struct bpf_programs){.row_size = SLICES_ROW_SIZE(config->nr_words)};
  for (int i = 0; i < NR_BPF_DESCRIPTORS; i++)
    programs->fds[i] = -1;

  int possible = libbpf_num_possible_cpus();
  if (possible < 0)
    return fail_errno(error, possible);
  programs->nr_cpus = (size_t)possible;
  programs->nr_rows = config->nr_rows =
      (__u32)MIN(MAX(SLICES_ROWS_OF_ALL_CPUS / possible, SLICES_MIN_ROWS),
                 SLICES_MAX_ROWS);

  libbpf_print_fn_t printer = libbpf_set_print(NULL);
  struct bpf_object *object = bpf_object__open_mem(
      slices_object, (size_t)(slices_object_end - slices_object), NULL);
  int status = object ? configure(programs, object, config) : -errno;
  if (status == 0)
    status = bpf_object__load(object);
  if (status == 0)
    status = take_over(programs, object);
  bpf_object__close(object);
  libbpf_set_print(printer);
  malloc_trim(0); /* libbpf has read the kernel's BTF: some megabytes */

  if (status == 0) {
    programs->news =
        ring_buffer__new(programs->fds[FD_NEWS], on_news, data, NULL);
    status = programs->news ? 0 : -errno;
  }
  return status < 0 ? explain(status, error) : 0;
}

void bpf_unload(struct bpf_programs *programs) {
  ring_buffer__free(programs->news);
  if (programs->cpus)
    munmap(programs->cpus, cpus_size(programs));
  if (programs->rows)
    munmap(programs->rows, rows_size(programs));
  for (int i = 0; i < NR_BPF_DESCRIPTORS; i++)
    fd_drop(&programs->fds[i]);
}
