// SPDX-License-Identifier: MIT
#include "sampler/probes.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "sampler/maps.h"
#include "sampler/root.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define UPROBE_PMU "sys/bus/event_source/devices/uprobe/type"
#define UPROBE_IS_RETURN 1
#define REMOVERS 32 /* threads; each removal waits for a grace period */
#define WARM_UP_CALLS 50
#define TIMED_CALLS 1000
#define NEIGHBOURS 16
#define RELEASE(major, minor, patch)                                           \
  ((major)*1000000UL + (minor)*1000UL + (patch))

/* Attaching */

/* BPF_LINK_CREATE's part of union bpf_attr, as Linux 6.6 has it. */
struct link_attr {
  uint32_t program, target, attach_type, flags;
  uint64_t path, offsets, counter_offsets, cookies;
  uint32_t count, link_flags, pid, padding;
};

static int create_link(const struct link_attr *attr) {
  return fd_keep((int)syscall(SYS_bpf, BPF_LINK_CREATE, attr, sizeof(*attr)));
}

/* A kernel that knows sessions gets as far as to object to the path. */
bool probes_have_sessions(void) {
  const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                     {.code = BPF_JMP | BPF_EXIT}};
  const struct bpf_prog_load_opts options = {
      .sz = sizeof(options), .expected_attach_type = UPROBE_SESSION};
  int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL",
                              nothing, COUNT_OF(nothing), &options);

  if (program < 0)
    return false;

  int status =
      create_link(&(struct link_attr){.program = (uint32_t)program,
                                      .attach_type = UPROBE_SESSION,
                                      .path = (uintptr_t) "/",
                                      .offsets = (uintptr_t) & (uint64_t){0},
                                      .count = 1});
  close(program);
  return status == -EBADF;
}

bool probes_could_kill(void) {
  struct utsname system;
  char *at = system.release;
  unsigned long release = 0;

  uname(&system);
  for (int i = 0; i < 3; i++)
    release = 1000 * release + strtoul(at + (*at == '.'), &at, 10);
  return !ARCH_IS_ARM64 &&
         ((release >= RELEASE(6, 11, 0) && release < RELEASE(6, 12, 14)) ||
          (release >= RELEASE(6, 13, 0) && release < RELEASE(6, 13, 3)));
}

static int keep(probes_t *probes, int fd) {
  if (fd < 0 || array_push(probes, fd) == 0)
    return MIN(fd, 0);
  fd_drop(&fd);
  return -ENOMEM;
}

static int add_event(const struct prober *prober, int file, pid_t pid,
                     uint64_t offset, uint64_t cookie, bool is_return,
                     probes_t *probes) {
  struct file_link path = file_link(file);
  uint64_t pmu;
  int status = file_read_u64(prober->host->root, UPROBE_PMU, &pmu);

  if (status < 0)
    return -EOPNOTSUPP;

  struct perf_event_attr attr = {.type = (uint32_t)pmu,
                                 .size = sizeof(attr),
                                 .config = is_return ? UPROBE_IS_RETURN : 0,
                                 .uprobe_path = (uintptr_t)path.text,
                                 .probe_offset = offset};
  const struct bpf_link_create_opts options = {.sz = sizeof(options),
                                               .perf_event.bpf_cookie = cookie};
  int event = (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1,
                           PERF_FLAG_FD_CLOEXEC);
  if (event < 0)
    return -errno;
  /* The link holds the event. */
  status = keep(
      probes, fd_keep(bpf_link_create(is_return ? prober->result : prober->call,
                                      event, BPF_PERF_EVENT, &options)));
  close(event);
  return status;
}

/*
 * x86-64 emulates a push, a call and a jump; arm64 hardly any
 * first instruction.
 */
static bool is_stepped(int file, uint64_t offset) {
  uint8_t code[2] = {0};

  if (ARCH_IS_ARM64 || pread(file, code, sizeof(code), (off_t)offset) < 0)
    return true;

  bool is_push = (code[code[0] == 0x41] & 0xf8) == 0x50;
  bool is_branch = code[0] >> 4 == 7 || (code[0] == 0x0f && code[1] >> 4 == 8);
  return !is_push && !is_branch && code[0] != 0xe8 && code[0] != 0xe9 &&
         code[0] != 0xeb;
}

/* Probes the functions of the kinds from `first` to `last`. */
static int add_kinds(const struct prober *prober, const struct probe_site *site,
                     uint64_t first, uint64_t last, probes_t *probes) {
  const struct allocator_finding *functions = site->functions;
  uint64_t offsets[MAX_ALLOCATOR_FUNCTIONS], cookies[MAX_ALLOCATOR_FUNCTIONS];
  struct file_link path = file_link(site->file);
  bool has_returns = first != LIKE_FREE;
  uint32_t count = 0;
  int status = 0;

  for (uint64_t kind = first; kind <= last; kind++) {
    for (size_t i = 0; i < functions->count; i++) {
      if (functions->kinds[i] != kind || (kind == LIKE_NEW && kind != first))
        continue;
      offsets[count] = functions->offsets[i];
      cookies[count++] =
          (union probe_cookie){
              .pid = (uint32_t)functions->pid,
              .account = site->account,
              .kind = (uint8_t)kind,
              .is_stepped = is_stepped(site->file, functions->offsets[i])}
              .word;
    }
  }
  if (count && prober->session >= 0)
    return keep(
        probes,
        create_link(&(struct link_attr){
            .program = (uint32_t)(has_returns ? prober->session : prober->call),
            .attach_type = has_returns ? UPROBE_SESSION : UPROBE_MULTI,
            .path = (uintptr_t)path.text,
            .offsets = (uintptr_t)offsets,
            .cookies = (uintptr_t)cookies,
            .count = count,
            .pid = (uint32_t)functions->pid}));
  for (size_t i = 0; status == 0 && i < count; i++) {
    if (has_returns)
      status = add_event(prober, site->file, functions->pid, offsets[i],
                         cookies[i], true, probes);
    if (status == 0)
      status = add_event(prober, site->file, functions->pid, offsets[i],
                         cookies[i], false, probes);
  }
  return status;
}

/*
 * What is seen to be allocated must be seen to be freed, so that comes first.
 */
int probes_add(const struct prober *prober, const struct probe_site *site,
               probes_t *probes) {
  int status = add_kinds(prober, site, LIKE_FREE, LIKE_FREE, probes);

  return status < 0 ? status
                    : add_kinds(prober, site, LIKE_REALLOC,
                                NR_ALLOCATOR_FUNCTIONS - 1, probes);
}

int probes_add_new(const struct prober *prober, const struct probe_site *site,
                   probes_t *probes) {
  return prober->session < 0
             ? -EOPNOTSUPP
             : add_kinds(prober, site, LIKE_NEW, LIKE_NEW, probes);
}

int open_mapped_file(const struct host *host, pid_t pid, uint64_t address,
                     uint64_t inode, uint64_t *ret_offset) {
  FILE *maps = proc_open(host, pid, "maps");
  char *line = NULL, link[96] = "";
  struct area area;

  if (!maps)
    return -errno;
  for (size_t size = 0; !*link && getline(&line, &size, maps) > 0;) {
    if (!area_parse(line, &area) || address < area.start ||
        address >= area.end || !area.executable ||
        (inode && area.inode != inode))
      continue;
    text_format(link, sizeof(link), "proc/%d/map_files/%" PRIx64 "-%" PRIx64,
                pid, area.start, area.end);
    *ret_offset = address - area.start + area.offset;
  }
  free(line);
  fclose(maps);
  return *link ? open_link(host->root, link) : -ESRCH;
}

/* Removing */

struct removal {
  probes_t *probes;
  atomic_size_t next;
};

static void *remove_some(void *data) {
  struct removal *removal = data;

  for (size_t i; (i = removal->next++) < removal->probes->count;)
    fd_drop(&removal->probes->items[i]);
  return NULL;
}

void probes_remove(probes_t *probes) {
  struct removal removal = {probes, 0};
  pthread_t threads[REMOVERS];
  size_t count = 0;

  while (count < REMOVERS && count + 1 < probes->count &&
         thread_start("cgperf unprobe", remove_some, &removal, &threads[count],
                      &(struct error){0}) == 0)
    count++;
  remove_some(&removal);
  while (count)
    pthread_join(threads[--count], NULL);
  free(probes->items);
  *probes = (probes_t){0};
}

/* Measuring */

/*
 * Three functions that do nothing. The first begins with a push on x86-64. They
 * are called with the size 0, which is never sampled.
 */
typedef void decoy_function(size_t size);
decoy_function probe_decoy_plain, probe_decoy_stepped, probe_decoy_returning;

#ifdef __aarch64__
#define PLAIN "mov x16, x16\n ret\n"
#define STEPPED PLAIN
#else
#define PLAIN "push %rbx\n pop %rbx\n ret\n"
#define STEPPED "test %rdi, %rdi\n ret\n"
#endif
#define DECOY(name, code)                                                      \
  ".globl " name "\n.hidden " name "\n.balign 16\n" name ":\n" code

__asm__(".pushsection .text\n" DECOY("probe_decoy_plain", PLAIN)
            DECOY("probe_decoy_stepped", STEPPED)
                DECOY("probe_decoy_returning", PLAIN) ".popsection\n");

/* The first calls are left out, as they also set the probe up. */
static uint64_t time_calls(decoy_function *function) {
  uint64_t before = 0;

  for (int i = -WARM_UP_CALLS; i < TIMED_CALLS; i++) {
    if (i == 0)
      before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    function(0);
  }
  return (clock_read(CLOCK_THREAD_CPUTIME_ID) - before) / TIMED_CALLS;
}

/*
 * Our parent stands in for the neighbours. The decoy's probes cannot reach it.
 */
static uint64_t time_neighbour(const struct prober *prober, int file,
                               uint64_t offset, uint64_t alone,
                               probes_t *probes) {
  const struct allocator_finding decoy = {
      .pid = getppid(), .count = 1, .offsets = {offset}, .kinds = {LIKE_FREE}};

  for (int i = 0; prober->session >= 0 && decoy.pid && i < NEIGHBOURS; i++)
    probes_add(prober, &(struct probe_site){file, 0, &decoy}, probes);

  uint64_t among_them = time_calls(probe_decoy_plain);
  return (among_them - MIN(alone, among_them)) / NEIGHBOURS;
}

int probes_measure(const struct prober *prober, struct probe_costs *ret) {
  decoy_function *const decoys[] = {probe_decoy_plain, probe_decoy_stepped,
                                    probe_decoy_returning};
  struct allocator_finding functions = {
      .pid = getpid(),
      .count = COUNT_OF(decoys),
      .kinds = {LIKE_FREE, LIKE_FREE, LIKE_VALLOC}};
  probes_t probes = {0};
  uint64_t offset = 0;
  int file = open_mapped_file(prober->host, functions.pid, (uintptr_t)*decoys,
                              0, &offset);

  for (size_t i = 0; i < COUNT_OF(decoys); i++)
    functions.offsets[i] = offset + ((uintptr_t)decoys[i] - (uintptr_t)*decoys);

  int status =
      file < 0 ? file
               : probes_add(prober, &(struct probe_site){file, 0, &functions},
                            &probes);
  if (status == 0) {
    ret->call = time_calls(probe_decoy_plain);
    ret->stepped_call = time_calls(probe_decoy_stepped);
    ret->result = time_calls(probe_decoy_returning);
    ret->result -= MIN(ret->call, ret->result);
    ret->neighbour = time_neighbour(prober, file, offset, ret->call, &probes);
  }
  probes_remove(&probes);
  fd_drop(&file);
  return status;
}
