// SPDX-License-Identifier: MIT
#include "sampler/copier.h"

#include "base/fd.h"
#include "bpf/load.h"
#include "sampler/probes.h"
#include "sampler/tracker.h"

#include "sampler/copier.skel.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#define MIN_BUFFER_BYTES ((size_t)8 << 20)
#define MAX_BUFFER_BYTES ((size_t)32 << 20)
#define BUFFER_BYTES_PER_CPU ((size_t)256 << 10)
#define HOST_PID_NAMESPACE 0xeffffffc /* its inode number, in every kernel */
#define MAX_COPIES_AT_ONCE 4096
#define HELD_EXTRAS 1021 /* a prime */

/* Of waits or allocations, in 134 ms: see thin_out(). */
#define HOST_BUDGET 512
#define LEAST_CPU_BUDGET 8

/*
 * Where struct pt_regs has each register, in the order of their DWARF numbers.
 */
#ifdef __aarch64__
enum { NR_WORDS = COPY_REGISTERS, GOROUTINE = 28 };
#define CALLS                                                                  \
  .argument_registers = {0, 1, 2}, .result_register = 0,                       \
  .syscall_register = 8, .polls = {SYS_ppoll, -1},                             \
  .selects = {SYS_pselect6, -1}

static unsigned word_of(unsigned number) {
  return number;
}

static bool is_32_bits(const struct copy *copy) {
  return copy->registers[33] & 0x10; /* PSR_MODE32_BIT */
}
#else
enum { NR_WORDS = 21, GOROUTINE = 14 };
#define CALLS                                                                  \
  .argument_registers = {14, 13, 12}, .result_register = 10,                   \
  .syscall_register = 15, .polls = {SYS_ppoll, SYS_poll},                      \
  .selects = {SYS_pselect6, SYS_select}

static unsigned word_of(unsigned number) {
  static const unsigned words[NR_REGISTERS] = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                               8,  7,  6,  3, 2,  1,  0, 16};
  return words[number];
}

static bool is_32_bits(const struct copy *copy) {
  return (uint16_t)copy->registers[17] == 0x23; /* __USER32_CS */
}
#endif

/* An extra, until the sample that it belongs to has come. */
struct held_extra {
  struct copy_head head;
  size_t size;
  uint64_t bytes[];
};

struct copier {
  enum recording_type type;
  int program, listed_cgroups, pythons, copies;
  struct tracker *tracker;                /* or NULL */
  struct held_extra *extras[HELD_EXTRAS]; /* by their threads */
  struct bpf_array control;
  struct ring_buffer *buffer;
  /* An epoll, which is readable when the program asks for a read. */
  int wakeups;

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
  tracker_free(copier->tracker);
  for (size_t i = 0; i < HELD_EXTRAS; i++)
    free(copier->extras[i]);
  ring_buffer__free(copier->buffer);
  bpf_array_unmap(&copier->control);
  fd_drop(&copier->program);
  fd_drop(&copier->listed_cgroups);
  fd_drop(&copier->pythons);
  fd_drop(&copier->copies);
  fd_drop(&copier->wakeups);
  free(copier);
}

/* Reading */

/* Only the part that is in use is kept. */
static void hold_extra(struct copier *copier, const struct copy_head *head) {
  const struct python_stack *python = (const void *)(head + 1);
  const struct goroutine_stack *go = (const void *)(head + 1);
  struct held_extra **slot = &copier->extras[head->tid % HELD_EXTRAS];
  size_t size = python->kind == EXTRA_PYTHON
                    ? offsetof(struct python_stack, frames) +
                          python->count * sizeof(*python->frames)
                    : offsetof(struct goroutine_stack, bytes) +
                          roundup(go->size, sizeof(uint64_t));

  free(*slot);
  if ((*slot = malloc(sizeof(**slot) + size))) {
    **slot = (struct held_extra){*head, size};
    memcpy((*slot)->bytes, head + 1, size);
  }
}

static int take_sample(struct copier *copier, const struct copy *copy) {
  struct held_extra **slot = &copier->extras[copy->head.tid % HELD_EXTRAS];
  struct record record = {.type = PERF_RECORD_SAMPLE,
                          .time = copy->head.time,
                          .pid = (pid_t)copy->pid,
                          .tid = (pid_t)copy->head.tid};
  struct sample *sample = &record.sample;
  struct held_extra *extra = NULL;

  if (*slot && (*slot)->head.tid == copy->head.tid &&
      (*slot)->head.time == copy->head.time) {
    extra = *slot;
    *slot = NULL;
  }
  *sample = (struct sample){.period = copy->weight,
                            .cgroup = copy->cgroup,
                            .thread = copy->thread,
                            .in_kernel = copy->kernel_bytes != 0,
                            .kernel = (const uint64_t *)copy->kernel,
                            .nr_kernel = (size_t)MAX(copy->kernel_bytes, 0) / 8,
                            .id = copy->id,
                            .address_space = copy->address_space,
                            .has_all_stack = copy->has_all_stack,
                            .is_after_call = copier->type == TYPE_ALLOCS,
                            .wait_facts = copy->wait_facts,
                            .extra = extra ? extra->bytes : NULL,
                            .extra_size = extra ? extra->size : 0};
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
  free(extra);
  return status;
}

static int take_copy(void *data, void *bytes, size_t size) {
  struct copier *copier = data;
  const struct copy_amendment *amendment = bytes;
  int status = 0;

  (void)size;
  if (amendment->head.kind == COPY_EXTRA)
    hold_extra(copier, bytes);
  else if (amendment->head.kind == COPY_SAMPLE)
    status = take_sample(copier, bytes);
  else
    status = copier->visit(
        copier->data,
        &(struct record){.type = RECORD_AMENDMENT,
                         .sample = {.id = amendment->id,
                                    .period = (uint64_t)amendment->change}});
  /* libbpf would go on for as long as the kernel keeps up. */
  return status == 0 && ++copier->taken == MAX_COPIES_AT_ONCE ? -EAGAIN
                                                              : status;
}

/* Loading */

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

/* By default the kernel refuses only an allocation larger than this. */
static uint64_t memory_and_swap(void) {
  struct sysinfo about = {0};

  sysinfo(&about);
  return (uint64_t)(about.totalram + about.totalswap) * about.mem_unit;
}

static void set_constants(struct sampler_bpf *skeleton, size_t nr_cpus,
                          const struct sampling *sampling) {
  size_t bytes = MIN_BUFFER_BYTES;

  while (bytes < MIN(nr_cpus * BUFFER_BYTES_PER_CPU, MAX_BUFFER_BYTES))
    bytes *= 2;
  bpf_map__set_max_entries(skeleton->maps.copies, (uint32_t)bytes);
  skeleton->rodata->constants = (struct copier_constants){
      .sample_bytes =
          sampling->period ? sampling->period : SAMPLER_DEFAULT_BYTE_PERIOD,
      .most_bytes = memory_and_swap(),
      .max_stack_bytes = sampling->stack_bytes ? (uint32_t)sampling->stack_bytes
                                               : SAMPLER_MAX_STACK_BYTES,
      .wake_at_bytes = (uint32_t)(bytes / 8),
      .cpu_budget = (uint32_t)MAX(HOST_BUDGET / nr_cpus, LEAST_CPU_BUDGET),
      .wants_by_default = sampling->type != TYPE_OFFCPU,
      .has_loops = bpf_has_helper(BPF_FUNC_loop),
      .hurries_for_young = !sampling->is_continuous,
      .nr_registers = NR_WORDS,
      .stack_register = (uint8_t)word_of(REGISTER_SP),
      .pc_register = (uint8_t)word_of(REGISTER_PC),
      .goroutine_register = (uint8_t)word_of(GOROUTINE),
      CALLS};
}

static void choose_programs(struct sampler_bpf *skeleton,
                            enum recording_type type) {
  bool of_waits = type == TYPE_OFFCPU, of_allocs = type == TYPE_ALLOCS;
  bool has_sessions = of_allocs && probes_have_sessions();

  bpf_program__set_autoload(skeleton->progs.copy_sample,
                            !type_is_tracked(type));
  bpf_program__set_autoload(skeleton->progs.begin_wait, of_waits);
  bpf_program__set_autoload(skeleton->progs.end_wait, of_waits);
  bpf_program__set_autoload(skeleton->progs.look_at_thread, of_waits);
  bpf_map__set_autocreate(skeleton->maps.waits, of_waits);
  bpf_program__set_autoload(skeleton->progs.probe_session, has_sessions);
  bpf_program__set_expected_attach_type(skeleton->progs.probe_session,
                                        UPROBE_SESSION);
  bpf_program__set_autoload(skeleton->progs.probe_call, of_allocs);
  if (has_sessions)
    bpf_program__set_expected_attach_type(skeleton->progs.probe_call,
                                          UPROBE_MULTI);
  bpf_program__set_autoload(skeleton->progs.probe_return,
                            of_allocs && !has_sessions);
  bpf_map__set_autocreate(skeleton->maps.accounts, of_allocs);
  bpf_map__set_autocreate(skeleton->maps.calls, of_allocs);
  bpf_map__set_autocreate(skeleton->maps.blocks, of_allocs);
  bpf_map__set_autocreate(skeleton->maps.site_thinning, of_allocs);
}

static int keep_parts(struct copier *copier, const struct sampler_bpf *skeleton,
                      const struct host *host,
                      const struct sampling *sampling) {
  int status;

  if (copier->type == TYPE_OFFCPU)
    status = waits_new(skeleton, &copier->tracker);
  else if (copier->type == TYPE_ALLOCS)
    status = allocs_new(skeleton, host, sampling, &copier->tracker);
  else
    status = copier->program = bpf_keep_program(skeleton->progs.copy_sample);
  if (status < 0 ||
      (status = copier->listed_cgroups =
           bpf_keep_map(skeleton->maps.listed_cgroups)) < 0 ||
      (status = copier->pythons = bpf_keep_map(skeleton->maps.pythons)) < 0 ||
      (status = copier->copies = bpf_keep_map(skeleton->maps.copies)) < 0 ||
      (status = bpf_array_map(&copier->control, skeleton->maps.control)) < 0)
    return status;
  copier->buffer = ring_buffer__new(copier->copies, take_copy, copier, NULL);
  return copier->buffer ? open_wakeups(copier) : -errno;
}

static int load(struct copier *copier, const struct host *host, size_t nr_cpus,
                const struct sampling *sampling, struct error *error) {
  struct sampler_bpf *skeleton = sampler_bpf__open();

  if (!skeleton)
    return fail_errno(error, -ENOMEM);
  set_constants(skeleton, nr_cpus, sampling);
  choose_programs(skeleton, copier->type);

  int status = bpf_load(
      skeleton->skeleton,
      copier->type == TYPE_OFFCPU ? "Linux 5.18" : "Linux 5.15", error);
  if (status == 0 &&
      (status = keep_parts(copier, skeleton, host, sampling)) < 0)
    fail_errno(error, status);
  sampler_bpf__destroy(skeleton);
  return status;
}

int copier_new(const struct host *host, size_t nr_cpus,
               const struct sampling *sampling, struct copier **ret,
               struct error *error) {
  struct stat about;

  if (fstatat(host->root, "proc/self/ns/pid", &about, 0) < 0 ||
      about.st_ino != HOST_PID_NAMESPACE)
    return fail(error, EXDEV, "BPF needs the host's PID namespace");

  if (!bpf_has_helper(BPF_FUNC_task_pt_regs) ||
      !bpf_has_helper(BPF_FUNC_probe_read_kernel))
    return fail(error, ENOSYS,
                "copying stacks with BPF needs Linux 5.15, without lockdown");

  struct copier *copier = malloc(sizeof(*copier));
  if (!copier)
    return fail_errno(error, -ENOMEM);
  *copier = (struct copier){.type = sampling->type,
                            .program = -1,
                            .listed_cgroups = -1,
                            .pythons = -1,
                            .copies = -1,
                            .wakeups = -1};

  int status = load(copier, host, nr_cpus, sampling, error);
  if (status < 0) {
    copier_free(copier);
    return status;
  }
  *ret = copier;
  return 0;
}

/* Using it */

int copier_start(struct copier *copier, struct error *error) {
  if (copier->tracker)
    return copier->tracker->kind->start(copier->tracker, error);
  control_of(copier)->is_on = true;
  return 0;
}

void copier_settle(struct copier *copier, struct window *window) {
  if (copier->tracker)
    copier->tracker->kind->settle(copier->tracker, window);
}

bool copier_has_stopped(const struct copier *copier) {
  return copier->tracker && copier->tracker->has_stopped;
}

int copier_take_finding(struct copier *copier, const struct message *message) {
  const struct python_finding *python = (const void *)message->data;
  struct tracker *tracker = copier->tracker;

  if (message->type == FROM_STACKS_PYTHON && message->size == sizeof(*python))
    bpf_map_update_elem(copier->pythons, &python->address_space, &python->walk,
                        BPF_ANY);
  else if (message->size == sizeof(struct allocator_finding) && tracker &&
           tracker->kind->add_allocator)
    tracker->kind->add_allocator(tracker, (const void *)message->data);
  else
    return -EBADMSG;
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

void copier_want(struct copier *copier, uint64_t cgroup, bool is_wanted) {
  uint64_t generation = control_of(copier)->generation;

  if (is_wanted == (copier->type == TYPE_OFFCPU))
    bpf_map_update_elem(copier->listed_cgroups, &cgroup, &generation, BPF_ANY);
  else
    bpf_map_delete_elem(copier->listed_cgroups, &cgroup);
}

void copier_want_anew(struct copier *copier, pid_t pid) {
  control_of(copier)->pid = (uint32_t)pid;
  control_of(copier)->generation++;
}
