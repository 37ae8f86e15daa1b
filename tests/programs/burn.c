// SPDX-License-Identifier: MIT
/*
 * Programs with known stacks, for the sampler. Each prints "ready", and on each
 * line of input works for MS milliseconds of CPU time and prints it again.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: burn MODE MS [FILE]...\n"
    "  split    70% in seventy() and 30% in thirty()\n"
    "  moved    the same, with its code moved to memory without a file\n"
    "  deep     under 30 frames of 4 KiB\n"
    "  wander   in stacks that seldom repeat\n"
    "  calls    in prologues, epilogues, the PLT and the vDSO\n"
    "  signal   in a signal handler\n"
    "  kernel   reading /dev/zero\n"
    "  threads  in two new threads, after the first has exited\n"
    "  jit      in code that it writes, and names in FILE\n"
    "  library  in in_library() of FILE, loaded at the start\n"
    "  reload   in each FILE in turn, loading and unloading it\n"
    "  faults   MS pages, 3/4 in touch_most() and 1/4 in touch_some()\n"
    "  hold     keeps MS pages of its own, and all of FILE\n";

/* No inlining, cloning or tail call may take such a function off the stack. */
#define FRAME __attribute__((noinline, used))
#define STAY() __asm__ volatile("" ::: "memory")

typedef void spinner(long turns);

static long amount;
static char **files;
static spinner *loaded;

static double cpu_ms(void) {
  struct timespec now;

  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

#define FOR_MS(ms) for (double end = cpu_ms() + (double)(ms); cpu_ms() < end;)

FRAME static void spin(long turns) {
  while (turns--)
    STAY();
}

FRAME static void seventy(void) {
  FOR_MS(70) spin(200000);
}

FRAME static void thirty(void) {
  FOR_MS(30) spin(200000);
}

FRAME static void split(void) {
  for (long done = 0; done < amount; done += 100) {
    seventy();
    thirty();
  }
  STAY();
}

extern char __executable_start[], etext[]; // NOLINT: the linker's names

/* As programs do that want huge pages for their code. */
static void move_code(void) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  size_t size = ((uintptr_t)etext / page + 1 - (uintptr_t)spin / page) * page;
  char *start = __executable_start +
                ((uintptr_t)spin - (uintptr_t)__executable_start) / page * page;
  void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  if (mprotect(memcpy(copy, start, size), size, PROT_READ | PROT_EXEC) < 0 ||
      mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
    err(1, "cannot move the code");
}

FRAME static void moved(void) {
  split();
  STAY();
}

FRAME static void descend(int levels) {
  char frame[4096];

  memset(frame, levels, sizeof(frame));
  if (levels > 1)
    descend(levels - 1);
  else
    FOR_MS(amount) spin(200000);
  __asm__ volatile("" : : "r"(frame) : "memory");
}

FRAME static void deep(void) {
  descend(30);
  STAY();
}

static void turn(uint64_t path);

FRAME static void left(uint64_t path) {
  turn(path);
  STAY();
}

FRAME static void right(uint64_t path) {
  turn(path);
  __asm__ volatile("nop");
}

FRAME static void turn(uint64_t path) {
  if (path > 1)
    (path % 2 ? left : right)(path / 2);
  else
    spin(20000);
  STAY();
}

FRAME static void wander(void) {
  FOR_MS(amount) turn((uint64_t)random());
}

/* Nothing but saving and restoring, of the register that its caller needs. */
FRAME static void save_registers(void) {
#ifdef __x86_64__
  __asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15");
#else
  __asm__ volatile("" ::: "x19", "x20", "x21", "x22", "x23", "x30");
#endif
}

FRAME static void calls(void) {
  /* Makes the frame one that can be found only through the frame pointer. */
  struct timespec *now = __builtin_alloca((size_t)amount % 64 + sizeof(*now));

  FOR_MS(amount) {
    for (int i = 0; i < 20000; i++)
      save_registers();
    for (int i = 0; i < 2000; i++)
      clock_gettime(CLOCK_MONOTONIC, now);
  }
}

FRAME static void handler(int number) {
  (void)number;
  FOR_MS(amount) spin(200000); // NOLINT: it interrupts only raise()
}

FRAME static void interrupted(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
  raise(SIGUSR1);
  STAY();
}

FRAME static void read_zeros(void) {
  static char buffer[1 << 20];
  int fd = open("/dev/zero", O_RDONLY);

  FOR_MS(amount) if (read(fd, buffer, sizeof(buffer)) < 0) err(1, "read");
  close(fd);
}

FRAME static void *in_thread(void *unused) {
  FOR_MS((double)amount / 2) spin(200000);
  return unused;
}

FRAME static void threads(void) {
  pthread_t ids[2];

  for (int i = 0; i < 2; i++)
    pthread_create(&ids[i], NULL, in_thread, NULL);
  for (int i = 0; i < 2; i++)
    pthread_join(ids[i], NULL);
}

/* Counts its argument down, in a frame with a frame pointer. */
static void compile(void) {
#ifdef __x86_64__
  static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
  static const uint32_t code[] = {0xa9be7bfd, 0x910003fd, 0xf1000400,
                                  0x54ffffe1, 0xa8c27bfd, 0xd65f03c0};
#endif
  char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  memcpy(page, code, sizeof(code));
  __builtin___clear_cache(page, page + sizeof(code));
  memcpy(&loaded, &page, sizeof(page));
  if (!*files)
    return;

  FILE *map = fopen(*files, "a");
  if (!map)
    err(1, "%s", *files);
  fprintf(map, "%lx 1000 replaced\n%lx %zx JS:*hot app.js:1\n", (long)page,
          (long)page, sizeof(code));
  fclose(map);
}

FRAME static void jit(void) {
  compile();
  FOR_MS(amount) loaded(200000);
}

static void *load(const char *file) {
  void *handle = dlopen(file, RTLD_NOW);
  void *symbol = handle ? dlsym(handle, "in_library") : NULL;

  if (!symbol)
    errx(1, "%s", dlerror());
  memcpy(&loaded, &symbol, sizeof(symbol));
  return handle;
}

FRAME static void library(void) {
  FOR_MS(amount) loaded(200000);
}

FRAME static void visit_first(void) {
  void *handle = load(files[0]);

  loaded(2000000);
  dlclose(handle);
}

FRAME static void visit_second(void) {
  void *handle = load(files[1]);

  loaded(2000001);
  dlclose(handle);
}

FRAME static void reload(void) {
  FOR_MS(amount) {
    visit_first();
    visit_second();
  }
}

FRAME static void touch(long pages) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (size_t)pages * page;
  volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  madvise((void *)memory, size, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < size; at += page)
    memory[at] = 1;
}

FRAME static void touch_most(void) {
  touch(amount / 4 * 3);
  STAY();
}

FRAME static void touch_some(void) {
  touch(amount / 4);
  STAY();
}

FRAME static void faults(void) {
  touch_most();
  touch_some();
  STAY();
}

static void hold(void) {
  int fd = open(*files, O_RDONLY);

  touch(amount);
  if (mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ,
           MAP_SHARED | MAP_POPULATE, fd, 0) == MAP_FAILED)
    err(1, "%s", *files);
}

static const struct mode {
  const char *name;
  void (*work)(void);
} modes[] = {
    {"split", split},       {"moved", moved},     {"deep", deep},
    {"wander", wander},     {"calls", calls},     {"signal", interrupted},
    {"kernel", read_zeros}, {"threads", threads}, {"jit", jit},
    {"library", library},   {"reload", reload},   {"faults", faults},
    {"hold", hold},         {NULL, NULL}};

FRAME static void *serve(void *mode) {
  for (char line[8]; puts("ready") >= 0 && fflush(stdout) == 0 &&
                     fgets(line, sizeof(line), stdin);)
    ((const struct mode *)mode)->work();
  return NULL;
}

int main(int argc, char **argv) {
  const struct mode *mode = modes;
  pthread_t heir;

  while (argc > 2 && mode->name && strcmp(mode->name, argv[1]) != 0)
    mode++;
  if (argc <= 2 || !mode->name)
    errx(2, "%s", usage);
  amount = strtol(argv[2], NULL, 10);
  files = argv + 3;
  if (mode->work == moved)
    move_code();
  if (mode->work == library)
    load(*files);
  if (mode->work == threads &&
      pthread_create(&heir, NULL, serve, (void *)mode) == 0)
    pthread_exit(NULL);
  serve((void *)mode);
  return 0;
}
