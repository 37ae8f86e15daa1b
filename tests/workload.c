// SPDX-License-Identifier: MIT
/* Workloads with known answers, for the tests, the benchmark and the demo. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: workload [-c CPU] [-f] [-n NAME] [-j CGROUP]... MODE [ARG]...\n"
    "  -f                   be favoured over whatever else wants its CPU\n"
    "  exec PROGRAM [ARG]...  become that program, with its output thrown "
    "away\n"
    "  spin                 be busy for ever\n"
    "  duty PERCENT         be busy for that share of each 100 ms\n"
    "  sleeper BUSY ASLEEP  be busy and asleep in turn, for so many us\n"
    "  touch                fault pages and nap, for ever\n"
    "  threads N            N sleeping threads; on each line of input, N more\n"
    "  crowd N              N busy threads\n"
    "  breed                threads that start a successor and end, for ever\n"
    "  faults N             on each line of input, fault N pages\n"
    "  interrupted MS       on each line of input, spin MS ms; prints the ns "
    "that\n"
    "                       interrupts took\n"
    "  loop N                 on each line of input, run 2N instructions\n"
    "  declare WORK         on each line of input, tell the x86 guest's "
    "simulated\n"
    "                       hardware of WORK: \"CYCLES INSTRUCTIONS BYTES\"\n"
    "  hop CGROUP MS        on input, spin MS ms, move there, and spin MS ms\n"
    "  jobs PARENT N PAGES  N short jobs, each in a cgroup of its own\n"
    "  pingpong CGROUP N    on each line of input, N round trips with a "
    "partner\n"
    "                       there; prints the ns for one switch\n"
    "  tour PARENT N        a napping process in each of PARENT/0 to N-1\n";

static double seconds_on(clockid_t clock) {
  struct timespec now;

  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void spin_for(double seconds) {
  double end = seconds_on(CLOCK_MONOTONIC) + seconds;

  while (seconds_on(CLOCK_MONOTONIC) < end)
    ;
}

static long number(const char *text) {
  char *end;
  long value = text ? strtol(text, &end, 10) : -1;

  if (value < 0 || *end)
    errx(2, "%s", usage);
  return value;
}

/* Stays on its CPUs, although a move to another cpuset may unpin a task. */
static void join(const char *cgroup) {
  char path[4096];
  cpu_set_t cpus;

  if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
    err(1, "sched_getaffinity");
  snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
  int fd = open(path, O_WRONLY);
  if (fd < 0 || write(fd, "0", 1) < 0)
    err(1, "%s", path);
  close(fd);
  if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
    err(1, "the CPUs of %s", cgroup);
}

/* Says that it is ready, and waits to be told to go on. */
static bool told_to(void) {
  char line[16];

  puts("ready");
  fflush(stdout);
  return fgets(line, sizeof(line), stdin) != NULL;
}

static void fault(long pages) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (size_t)pages * page;
  char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  if (memory == MAP_FAILED)
    err(1, "mmap");
  madvise(memory, size, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < size; at += page)
    ((volatile char *)memory)[at] = 1;
  munmap(memory, size);
}

static void pin(long cpu) {
  cpu_set_t set;

  CPU_ZERO(&set);
  CPU_SET((size_t)cpu, &set);
  if (sched_setaffinity(0, sizeof(set), &set) < 0)
    err(1, "CPU %ld", cpu);
}

static void loop(long turns) {
#if defined(__aarch64__)
  __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#elif defined(__x86_64__)
  __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
  errx(1, "no loop of %ld known turns on this architecture", turns);
#endif
}

static void declare(const char *work) {
  const char *knob = "/sys/module/simhw/parameters/work";
  int fd = open(knob, O_WRONLY);

  if (fd < 0 || write(fd, work, strlen(work)) < 0)
    err(1, "%s", knob);
  close(fd);
}

static void start_thread(void *(*run)(void *)) {
  pthread_attr_t attributes;
  pthread_t thread;

  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 17);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  if (pthread_create(&thread, &attributes, run, NULL) != 0)
    errx(1, "cannot start a thread");
  pthread_attr_destroy(&attributes);
}

static void *doze(void *unused) {
  while (pause() < 0)
    ;
  return unused;
}

static void *breed(void *unused) {
  usleep(20000);
  start_thread(breed);
  return unused;
}

static pid_t fork_into(const char *cgroup) {
  pid_t child = fork();

  if (child < 0)
    err(1, "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    join(cgroup);
  }
  return child;
}

static void jobs(const char *parent, long count, long pages) {
  for (long i = 0; i < count; i++) {
    char cgroup[2048];

    snprintf(cgroup, sizeof(cgroup), "%s/job-%ld", parent, i);
    if (mkdir(cgroup, 0755) < 0)
      err(1, "%s", cgroup);
    if (fork_into(cgroup) == 0) {
      fault(pages);
      _exit(0);
    }
    if (wait(NULL) < 0 || rmdir(cgroup) < 0)
      err(1, "%s", cgroup);
  }
}

static void pingpong(const char *cgroup, long trips) {
  int there[2], back[2];
  char byte = 0;

  if (pipe(there) < 0 || pipe(back) < 0)
    err(1, "pipe");
  pid_t partner = fork_into(cgroup);
  while (partner == 0)
    if (read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1)
      _exit(1);

  while (told_to()) {
    double start = seconds_on(CLOCK_MONOTONIC);

    for (long i = 0; i < trips; i++)
      if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
        err(1, "pipe");
    printf("%.1f\n",
           (seconds_on(CLOCK_MONOTONIC) - start) * 1e9 / 2 / (double)trips);
  }
  kill(partner, SIGKILL);
  wait(NULL);
}

/* A longer jump of the clock is another task's turn, or the hypervisor's. */
static void time_interrupts(long milliseconds) {
  double last = seconds_on(CLOCK_MONOTONIC), taken = 0;

  for (double end = last + (double)milliseconds / 1000; last < end;) {
    double now = seconds_on(CLOCK_MONOTONIC);

    if (now - last > 0.5e-6 && now - last < 500e-6)
      taken += now - last;
    last = now;
  }
  printf("%.0f\n", taken * 1e9);
}

static void tour(const char *parent, long count) {
  for (long i = 0; i < count; i++) {
    char cgroup[2048];

    snprintf(cgroup, sizeof(cgroup), "%s/%ld", parent, i);
    if (fork_into(cgroup) == 0)
      for (;; usleep(200000))
        fault(1);
  }
  while (told_to())
    ;
}

static pthread_barrier_t assembled;

static void *spin_with_others(void *unused) {
  pthread_barrier_wait(&assembled);
  for (;;)
    loop(1000000);
  return unused;
}

/* They wait for each other, or the first would keep the last from starting. */
static void crowd(long count) {
  pthread_barrier_init(&assembled, NULL, (unsigned)count);
  while (--count > 0)
    start_thread(spin_with_others);
  spin_with_others(NULL);
}

static bool run_endless(const char *mode, char **arguments) {
  if (strcmp(mode, "spin") == 0)
    for (;;)
      loop(1000000);
  if (strcmp(mode, "crowd") == 0)
    crowd(number(arguments[0]));

  if (strcmp(mode, "duty") == 0)
    for (long busy = number(arguments[0]);;
         usleep((useconds_t)(100 - busy) * 1000))
      spin_for((double)busy / 1000);
  if (strcmp(mode, "sleeper") == 0 && arguments[0])
    for (long busy = number(arguments[0]), asleep = number(arguments[1]);;
         usleep((useconds_t)asleep))
      spin_for((double)busy / 1e6);
  if (strcmp(mode, "touch") == 0)
    for (;; usleep(1000))
      fault(256);
  if (strcmp(mode, "breed") == 0) {
    for (int i = 0; i < 8; i++)
      start_thread(breed);
    doze(NULL);
  }
  return false;
}

static void become(char **command) {
  int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

  if (null >= 0 && dup2(null, STDOUT_FILENO) >= 0)
    execvp(command[0], command);
  err(1, "%s", command[0]);
}

static bool run(const char *mode, char **arguments) {
  if (strcmp(mode, "exec") == 0 && arguments[0]) {
    become(arguments);
  } else if (strcmp(mode, "threads") == 0) {
    do
      for (long i = number(arguments[0]); i > 0; i--)
        start_thread(doze);
    while (told_to());
  } else if (strcmp(mode, "faults") == 0) {
    while (told_to())
      fault(number(arguments[0]));
  } else if (strcmp(mode, "interrupted") == 0) {
    while (told_to())
      time_interrupts(number(arguments[0]));
  } else if (strcmp(mode, "loop") == 0) {
    while (told_to())
      loop(number(arguments[0]));
  } else if (strcmp(mode, "declare") == 0 && arguments[0]) {
    while (told_to())
      declare(arguments[0]);
  } else if (strcmp(mode, "hop") == 0 && arguments[0]) {
    while (told_to()) {
      spin_for((double)number(arguments[1]) / 1000);
      join(arguments[0]);
      spin_for((double)number(arguments[1]) / 1000);
    }
  } else if (strcmp(mode, "jobs") == 0 && arguments[0] && arguments[1]) {
    jobs(arguments[0], number(arguments[1]), number(arguments[2]));
  } else if (strcmp(mode, "pingpong") == 0 && arguments[0]) {
    pingpong(arguments[0], number(arguments[1]));
  } else if (strcmp(mode, "tour") == 0 && arguments[0]) {
    tour(arguments[0], number(arguments[1]));
  } else {
    return run_endless(mode, arguments);
  }
  return true;
}

/* With autogroups, a nice value counts only within a session. */
static void favour(void) {
  if (setsid() < 0 || setpriority(PRIO_PROCESS, 0, -20) < 0)
    err(1, "cannot raise the priority");

  int fd = open("/proc/self/autogroup", O_WRONLY);
  if (fd >= 0 && (write(fd, "-20", 3) < 0 || close(fd) < 0))
    err(1, "autogroup");
}

int main(int argc, char **argv) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int option; (option = getopt(argc, argv, "+c:fn:j:")) > 0;) {
    if (option == 'c')
      pin(number(optarg));
    else if (option == 'f')
      favour();
    else if (option == 'n')
      prctl(PR_SET_NAME, optarg);
    else if (option == 'j')
      join(optarg);
    else
      errx(2, "%s", usage);
  }
  if (optind == argc || !run(argv[optind], argv + optind + 1))
    errx(2, "%s", usage);
  return 0;
}
