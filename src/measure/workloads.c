// SPDX-License-Identifier: MIT
#include "measure/workloads.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define LINE 64
#define SMALL_PAGE 4096

#define RUN_NS (300 * NS_PER_MS)
#define LOOP_TURNS 200000000
#define BATCH 16384 /* steps between two looks at the clock */
#define COPY_BYTES (1024 * MIB)
#define TOUCH_BYTES (64 * MIB)
#define READ_BYTES 65536 /* at a time */
#define NR_READS 128
#define MAX_CODE_BYTES (128 * MIB)
#define MAX_DATA_BYTES (4096 * MIB)
#define ROUND_TRIPS 500 /* in each batch */

/* Some Arm servers do not list their system-level cache. */
#define USUAL_CACHE_BYTES (32 * MIB)

/* Knuth's. Modulo a power of two, it visits every number once. */
static uint64_t next_random(uint64_t x) {
  return x * 6364136223846793005U + 1442695040888963407U;
}

/* What depends on the instruction set */

#if defined(__x86_64__)

static bool run_loop(uint64_t turns) {
  __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
  return true;
}

/* With `to` NULL, it writes a return. */
static bool write_jump(unsigned char *at, const unsigned char *to) {
  int32_t distance = to ? (int32_t)(to - at - 5) : 0;

  *at = to ? 0xe9 : 0xc3;
  memcpy(at + 1, &distance, sizeof(distance));
  return true;
}

#elif defined(__aarch64__)

static bool run_loop(uint64_t turns) {
  __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
  return true;
}

static bool write_jump(unsigned char *at, const unsigned char *to) {
  uint32_t instruction = to ? 0x14000000 | (uint32_t)(to - at) / 4 : 0xd65f03c0;

  memcpy(at, &instruction, sizeof(instruction));
  return true;
}

#else

static bool run_loop(uint64_t turns) {
  (void)turns;
  return false;
}

static bool write_jump(unsigned char *at, const unsigned char *to) {
  (void)at;
  (void)to;
  return false;
}

#endif

/* The memory */

/* The number after `key` in a file of "Key: 12 kB" lines, in bytes; or NaN. */
static double read_kilobytes(const char *path, const char *key) {
  char text[8192];
  const char *line = file_read_short(AT_FDCWD, path, text, sizeof(text)) == 0
                         ? strstr(text, key)
                         : NULL;

  return line ? 1024 * strtod(line + strlen(key), NULL) : NAN;
}

static size_t largest_cache(void) {
  size_t largest = 0;
  char path[80];

  for (int index = 0; index < 5; index++) {
    text_format(path, sizeof(path),
                "/sys/devices/system/cpu/cpu%d/cache/index%d/size",
                sched_getcpu(), index);
    largest = (size_t)fmax((double)largest, read_kilobytes(path, ""));
  }
  return largest;
}

/* Huge pages would hide the page faults and the misses in the TLB. */
static unsigned char *map_small_pages(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  if (memory == MAP_FAILED)
    return NULL;
  madvise(memory, size, MADV_NOHUGEPAGE);
  return memory;
}

/* A hypervisor could merge pages that are alike, so each line differs. */
static void make_data(struct workload_memory *memory, size_t size) {
  memory->data = map_small_pages(size);
  memory->data_size = size;
  for (uint64_t at = 0; memory->data && at < size; at += LINE)
    memcpy(memory->data + at, &at, sizeof(at));
  if (memory->data)
    madvise(memory->data, size, MADV_DONTFORK);
}

/* Each page has one jump to the next page, each time on another cache line. */
static void make_code(struct workload_memory *memory, size_t size) {
  unsigned char *code = map_small_pages(size), *next = NULL;

  for (size_t page = size / SMALL_PAGE; code && page-- > 0;) {
    unsigned char *at = code + page * SMALL_PAGE + page * LINE % SMALL_PAGE;

    if (!write_jump(at, next))
      return;
    __builtin___clear_cache((char *)at, (char *)at + LINE);
    next = at;
  }
  if (code && mprotect(code, size, PROT_READ | PROT_EXEC) == 0 &&
      madvise(code, size, MADV_DONTFORK) == 0)
    memory->code = code;
}

void workload_memory_init(struct workload_memory *memory, int other_cgroup) {
  double room = read_kilobytes("/proc/meminfo", "MemAvailable:") / 8;
  size_t size = MIB;

  *memory = (struct workload_memory){.other_cgroup = other_cgroup,
                                     .cache_size = largest_cache()};
  while (size < 8 * MAX(memory->cache_size, USUAL_CACHE_BYTES) &&
         size < MAX_DATA_BYTES && (double)(2 * size) <= room)
    size *= 2;
  if (size >= 2 * MAX(memory->cache_size, USUAL_CACHE_BYTES))
    make_data(memory, size);
  make_code(memory, MIN(size, MAX_CODE_BYTES));
}

/* The workloads. Each returns NULL, or why it cannot be done. */

#define NO_MEMORY "too little memory is available to overflow the cache"

struct running_workload {
  struct workload_memory *memory;
  uint64_t until;
  double *figures;
};

static bool goes_on(const struct running_workload *run) {
  return clock_now() < run->until;
}

static const char *rest(struct running_workload *run) {
  struct timespec until = clock_timespec(run->until);

  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
  return NULL;
}

static const char *loop(struct running_workload *run) {
  run->figures[FIGURE_AMOUNT] = LOOP_TURNS;
  return run_loop(LOOP_TURNS) ? NULL
                              : "it is written only for x86-64 and arm64";
}

static const char *branches(struct running_workload *run) {
  for (uint64_t x = 1; goes_on(run); run->figures[FIGURE_AMOUNT] += BATCH) {
    for (int i = 0; i < BATCH; i++) {
      x = next_random(x);
      if (x >> 63)
        __asm__ volatile("nop"); /* so that the compiler must keep the branch */
    }
  }
  return NULL;
}

/* What a line holds has no top bit, but the CPU cannot know that before. */
static const char *chase(struct running_workload *run) {
  const volatile uint64_t *words = (const void *)run->memory->data;
  uint64_t mask = run->memory->data_size / LINE - 1;

  for (uint64_t line = run->until; words && goes_on(run);
       run->figures[FIGURE_AMOUNT] += BATCH)
    for (int i = 0; i < BATCH; i++)
      line = next_random(line) +
             (words[(line & mask) * (LINE / sizeof(*words))] >> 63);
  return words ? NULL : NO_MEMORY;
}

static const char *code(struct running_workload *run) {
  void (*jump_through)(void);

  if (!run->memory->code)
    return "this process may not make code, or has none for this CPU";
  memcpy(&jump_through, &run->memory->code, sizeof(jump_through));
  while (goes_on(run))
    jump_through();
  return NULL;
}

static const char *hold(struct running_workload *run) {
  const volatile unsigned char *data = run->memory->data;
  size_t size = run->memory->cache_size / 3;

  if (!data || !size)
    return data ? "the kernel does not give the size of the cache" : NO_MEMORY;
  while (goes_on(run))
    for (size_t at = 0; at < size; at += LINE)
      (void)data[at];
  run->figures[FIGURE_AMOUNT] = (double)size;
  return NULL;
}

static const char *copy(struct running_workload *run) {
  unsigned char *data = run->memory->data;
  size_t half = run->memory->data_size / 2, copied = 0;

  for (; data && copied < COPY_BYTES; copied += half) {
    memcpy(data + half, data, half);
    __asm__ volatile("" : : "r"(data) : "memory");
  }
  run->figures[FIGURE_AMOUNT] = (double)copied;
  return data ? NULL : NO_MEMORY;
}

static const char *touch(struct running_workload *run) {
  struct workload_memory *memory = run->memory;

  if (memory->touched)
    munmap(memory->touched, TOUCH_BYTES);
  memory->touched = map_small_pages(TOUCH_BYTES);
  for (size_t at = 0; memory->touched && at < TOUCH_BYTES; at += SMALL_PAGE)
    memory->touched[at] = 1;
  run->figures[FIGURE_AMOUNT] = TOUCH_BYTES;
  return memory->touched ? NULL : NO_MEMORY;
}

/*
 * Starts a process on this CPU and in the other cgroup. It sends back each byte
 * that it gets, or with `spins` only the first. Returns its id, or -1.
 */
static pid_t start_partner(const struct running_workload *run, bool spins,
                           int *ret_to, int *ret_from) {
  int to[2], from[2];
  char byte = 0;

  if (pipe2(to, O_CLOEXEC) < 0 || pipe2(from, O_CLOEXEC) < 0)
    return -1;
  pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(to[1]);
    bool joined = write(run->memory->other_cgroup, "0", 1) == 1;
    while (joined && read(to[0], &byte, 1) == 1 &&
           write(from[1], &byte, 1) == 1)
      while (spins &&
             clock_now() < run->until + RUN_NS) /* it is killed sooner */
        ;
    _exit(0);
  }
  close(to[0]);
  close(from[1]);
  *ret_to = to[1];
  *ret_from = from[0];
  return pid;
}

static const char *with_partner(struct running_workload *run, bool spins) {
  int to = -1, from = -1;
  char byte = 0;

  pid_t pid = start_partner(run, spins, &to, &from);
  bool answers =
      pid > 0 && write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1;

  /* Others disturb most batches, so the quickest one counts. */
  while (answers && goes_on(run)) {
    uint64_t began = clock_now();

    for (int i = 0; !spins && answers && i < ROUND_TRIPS; i++)
      answers = write(to, &byte, 1) == 1 && read(from, &byte, 1) == 1;
    run->figures[FIGURE_SWITCH_NS] =
        fmin(run->figures[FIGURE_SWITCH_NS],
             (double)(clock_now() - began) / (2 * ROUND_TRIPS));
  }
  if (pid > 0 && kill(pid, SIGKILL) == 0)
    waitpid(pid, NULL, 0);
  close(to);
  close(from);
  return answers ? NULL : "a second process could not be started";
}

/*
 * Our own program is the one file that is sure to be there, and ours to read.
 */
static const char *read_disk(struct running_workload *run) {
  unsigned char *buffer = map_small_pages(READ_BYTES);
  int fd = open("/proc/self/exe", O_RDONLY | O_DIRECT | O_CLOEXEC);
  struct stat about;
  bool works =
      buffer && fd >= 0 && fstat(fd, &about) == 0 && major(about.st_dev) != 0;

  for (int i = 0; works && i < NR_READS; i++)
    works = pread(fd, buffer, READ_BYTES, 0) == READ_BYTES;
  run->figures[FIGURE_AMOUNT] = NR_READS * READ_BYTES;
  if (fd >= 0)
    close(fd);
  if (buffer)
    munmap(buffer, READ_BYTES);
  return works ? NULL : "cgperf's own file cannot be read straight from a disk";
}

static const char *share_cpu(struct running_workload *run) {
  return with_partner(run, true);
}

static const char *ping_pong(struct running_workload *run) {
  return with_partner(run, false);
}

/* Adds the kernel's totals for this process, times `sign`. */
static void add_totals(double *figures, double sign) {
  struct rusage usage = {0};
  char text[128];

  getrusage(RUSAGE_SELF, &usage);
  figures[FIGURE_CPU_SECONDS] +=
      sign * clock_seconds(clock_read(CLOCK_PROCESS_CPUTIME_ID));
  figures[FIGURE_FAULTS] += sign * (double)(usage.ru_minflt + usage.ru_majflt);
  figures[FIGURE_SWITCHES] += sign * (double)(usage.ru_nvcsw + usage.ru_nivcsw);

  const char *wait =
      file_read_short(AT_FDCWD, "/proc/self/schedstat", text, sizeof(text)) == 0
          ? strchr(text, ' ')
          : NULL;
  figures[FIGURE_WAIT_SECONDS] += wait ? sign * strtod(wait, NULL) / 1e9 : NAN;
}

void workload_run(enum workload workload, struct workload_memory *memory,
                  struct work *ret) {
  /* The name shows in "ps", for whoever wonders about the load. */
  static const struct {
    const char *name;
    const char *(*run)(struct running_workload *run);
  } all[NR_WORKLOADS] = {[WORK_REST] = {"check-rest", rest},
                         [WORK_LOOP] = {"check-loop", loop},
                         [WORK_BRANCHES] = {"check-branches", branches},
                         [WORK_CHASE] = {"check-chase", chase},
                         [WORK_CODE] = {"check-code", code},
                         [WORK_HOLD] = {"check-hold", hold},
                         [WORK_COPY] = {"check-copy", copy},
                         [WORK_TOUCH] = {"check-touch", touch},
                         [WORK_READ] = {"check-read", read_disk},
                         [WORK_SHARE_CPU] = {"check-share", share_cpu},
                         [WORK_PING_PONG] = {"check-switch", ping_pong}};
  bool misses = workload == WORK_CHASE || workload == WORK_COPY;
  struct running_workload run = {memory, clock_now() + RUN_NS, ret->figures};

  *ret = (struct work){
      .figures = {[FIGURE_UNCACHED] = 1, [FIGURE_SWITCH_NS] = NAN}};
  if (misses && memory->data)
    ret->figures[FIGURE_UNCACHED] -=
        (double)memory->cache_size / (double)memory->data_size;
  prctl(PR_SET_NAME, all[workload].name);
  add_totals(ret->figures, -1);

  const char *why_not = all[workload].run(&run);
  add_totals(ret->figures, 1);
  ret->figures[FIGURE_RESIDENT_BYTES] =
      read_kilobytes("/proc/self/status", "RssAnon:");
  text_format(ret->why_not, sizeof(ret->why_not), "%s", why_not ? why_not : "");
}
