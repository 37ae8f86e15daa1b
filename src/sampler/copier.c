// SPDX-License-Identifier: MIT
#include "sampler/copier.h"

#include "base/fd.h"
#include "bpf/load.h"
#include "sampler/copies.h"

#include "sampler/copier.skel.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MIN_BUFFER_BYTES ((size_t)8 << 20)
#define MAX_BUFFER_BYTES ((size_t)32 << 20)
#define BUFFER_BYTES_PER_CPU ((size_t)256 << 10)
#define HOST_PID_NAMESPACE 0xeffffffc /* its inode number, in every kernel */
#define MAX_COPIES_AT_ONCE 4096

/* Where struct pt_regs has each register, in the order of their DWARF numbers.
 */
#ifdef __aarch64__
enum { NR_WORDS = COPY_REGISTERS, GOROUTINE = 28 };

static unsigned word_of(unsigned number) {
  return number;
}

static bool is_32_bits(const struct copy *copy) {
  return copy->registers[33] & 0x10; /* PSR_MODE32_BIT */
}
#else
enum { NR_WORDS = 21, GOROUTINE = 14 };

static unsigned word_of(unsigned number) {
  static const unsigned words[NR_REGISTERS] = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                               8,  7,  6,  3, 2,  1,  0, 16};
  return words[number];
}

static bool is_32_bits(const struct copy *copy) {
  return (uint16_t)copy->registers[17] == 0x23; /* __USER32_CS */
}
#endif

struct copier {
  int program, ignored, copies;
  struct bpf_array control;
  struct ring_buffer *buffer;
  int wakeups; /* an epoll, which is readable when the program asks for a read
                */

  /* During a read. */
  record_visitor *visit;
  void *data;
  size_t taken;
};

static volatile struct copier_control *control_of(const struct copier *copier) {
  return bpf_array_at(&copier->control, 0);
}

void copier_free(struct copier *copier) {
  if (!copier)
    return;
  ring_buffer__free(copier->buffer);
  bpf_array_unmap(&copier->control);
  fd_drop(&copier->program);
  fd_drop(&copier->ignored);
  fd_drop(&copier->copies);
  fd_drop(&copier->wakeups);
  free(copier);
}

static int take_copy(void *data, void *bytes, size_t size) {
  struct copier *copier = data;
  const struct copy *copy = bytes;
  struct record record = {.type = PERF_RECORD_SAMPLE,
                          .time = copy->time,
                          .pid = (pid_t)copy->pid,
                          .tid = (pid_t)copy->tid};
  struct sample *sample = &record.sample;

  (void)size;
  *sample =
      (struct sample){.period = copy->period,
                      .cgroup = copy->cgroup,
                      .thread = copy->thread,
                      .in_kernel = copy->kernel_bytes != 0,
                      .kernel = (const uint64_t *)copy->kernel,
                      .nr_kernel = (size_t)MAX(copy->kernel_bytes, 0) / 8};
  if (copy->has_user) {
    for (unsigned i = 0; i < NR_REGISTERS; i++)
      sample->registers[i] = copy->registers[word_of(i)];
    sample->abi =
        is_32_bits(copy) ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
    sample->stack =
        (const char *)(copy + 1) + sample->registers[REGISTER_SP] % COPY_PAGE;
    sample->stack_size = copy->stack_bytes;
  }

  int status = copier->visit(copier->data, &record);
  /* libbpf would go on for as long as the kernel keeps up. */
  return status == 0 && ++copier->taken == MAX_COPIES_AT_ONCE ? -EAGAIN
                                                              : status;
}

/* The buffer itself is readable from its first sample on. */
static int open_wakeups(struct copier *copier) {
  copier->wakeups = fd_keep(epoll_create1(EPOLL_CLOEXEC));
  if (copier->wakeups < 0)
    return copier->wakeups;
  return epoll_ctl(copier->wakeups, EPOLL_CTL_ADD, copier->copies,
                   &(struct epoll_event){.events = EPOLLIN | EPOLLET}) < 0
             ? -errno
             : 0;
}

static int load(struct copier *copier, struct sampler_bpf *skeleton,
                size_t nr_cpus, size_t max_stack_bytes, struct error *error) {
  size_t bytes = MIN_BUFFER_BYTES;

  while (bytes < MIN(nr_cpus * BUFFER_BYTES_PER_CPU, MAX_BUFFER_BYTES))
    bytes *= 2;
  skeleton->rodata->constants =
      (struct copier_constants){.max_stack_bytes = (uint32_t)max_stack_bytes,
                                .wake_at_bytes = (uint32_t)(bytes / 8),
                                .nr_registers = NR_WORDS,
                                .stack_register = word_of(REGISTER_SP),
                                .goroutine_register = word_of(GOROUTINE)};
  bpf_map__set_max_entries(skeleton->maps.copies, (uint32_t)bytes);

  int status = bpf_load(skeleton->skeleton, "Linux 5.15", error);
  if (status < 0)
    return status;
  if ((status = copier->program =
           bpf_keep_program(skeleton->progs.copy_sample)) < 0 ||
      (status = copier->ignored = bpf_keep_map(skeleton->maps.ignored)) < 0 ||
      (status = copier->copies = bpf_keep_map(skeleton->maps.copies)) < 0 ||
      (status = bpf_array_map(&copier->control, skeleton->maps.control)) < 0)
    return fail_errno(error, status);
  copier->buffer = ring_buffer__new(copier->copies, take_copy, copier, NULL);
  status = copier->buffer ? open_wakeups(copier) : -errno;
  return status < 0 ? fail_errno(error, status) : 0;
}

int copier_new(const struct host *host, size_t nr_cpus, size_t max_stack_bytes,
               struct copier **ret, struct error *error) {
  struct stat about;

  if (fstatat(host->root, "proc/self/ns/pid", &about, 0) < 0 ||
      about.st_ino != HOST_PID_NAMESPACE)
    return fail(error, EXDEV, "BPF gives pids of another PID namespace");

  if (!bpf_has_helper(BPF_FUNC_task_pt_regs) ||
      !bpf_has_helper(BPF_FUNC_probe_read_kernel))
    return fail(error, ENOSYS,
                "BPF needs Linux 5.15 for that, and no lockdown");

  struct copier *copier = malloc(sizeof(*copier));
  if (!copier)
    return fail_errno(error, -ENOMEM);
  *copier = (struct copier){
      .program = -1, .ignored = -1, .copies = -1, .wakeups = -1};

  struct sampler_bpf *skeleton = sampler_bpf__open();
  int status = skeleton
                   ? load(copier, skeleton, nr_cpus, max_stack_bytes, error)
                   : fail_errno(error, -ENOMEM);
  sampler_bpf__destroy(skeleton);
  if (status < 0) {
    copier_free(copier);
    return status;
  }
  *ret = copier;
  return 0;
}

int copier_program(const struct copier *copier) {
  return copier->program;
}

int copier_fd(const struct copier *copier) {
  return copier->wakeups;
}

int copier_read(struct copier *copier, record_visitor *visit, void *data) {
  copier->visit = visit;
  copier->data = data;
  copier->taken = 0;
  epoll_wait(copier->wakeups, &(struct epoll_event){0}, 1, 0);

  int status = ring_buffer__consume(copier->buffer);
  return status == -EAGAIN ? 1 : MIN(status, 0);
}

uint64_t copier_lost(const struct copier *copier) {
  return control_of(copier)->lost;
}

void copier_ignore(struct copier *copier, uint64_t cgroup) {
  uint64_t generation = control_of(copier)->generation;

  bpf_map_update_elem(copier->ignored, &cgroup, &generation, BPF_ANY);
}

void copier_want_all(struct copier *copier, pid_t pid) {
  control_of(copier)->pid = (uint32_t)pid;
  control_of(copier)->generation++;
}
