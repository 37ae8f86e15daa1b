// SPDX-License-Identifier: MIT
/*
 * Programs with known waits. Each prints "ready". On each line of input it
 * waits for about MS milliseconds, prints for how many seconds it was blocked,
 * and prints "ready" again.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: waits MODE MS [FILE]\n"
    "  split    sleeps, 70% in seventy() and 30% in thirty()\n"
    "  mixed    the same, with thousands of short sleeps in thirty()\n"
    "  disk     writes FILE, and waits until that is on the disk\n"
    "  blocked  has a thread in each kind of wait, for good\n";

#define FRAME __attribute__((noinline, used))
#define STAY() __asm__ volatile("" ::: "memory")

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static int listener, client;

static double seconds_on(clockid_t clock) {
  struct timespec now;

  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* It stands still while this thread runs, and while it waits for a CPU. */
static double seconds_blocked(void) {
  char text[128] = "";
  int fd = open("/proc/thread-self/schedstat", O_RDONLY);

  if (read(fd, text, sizeof(text) - 1) <= 0)
    err(1, "schedstat");
  close(fd);
  return seconds_on(CLOCK_MONOTONIC) - seconds_on(CLOCK_THREAD_CPUTIME_ID) -
         strtod(strchr(text, ' '), NULL) / 1e9;
}

#define FOR_MS(ms)                                                             \
  for (double end = seconds_blocked() + (double)(ms) / 1e3;                    \
       seconds_blocked() < end;)

FRAME static void seventy(void) {
  usleep(70000);
  STAY();
}

FRAME static void thirty(useconds_t each) {
  FOR_MS(29.9) usleep(each);
}

FRAME static void save(const char *file, long ms) {
  static char block[65536];
  int fd = open(file, O_WRONLY | O_CREAT, 0600);

  FOR_MS(ms)
  if (pwrite(fd, block, sizeof(block), 0) < 0 || fsync(fd) < 0)
    err(1, "%s", file);
  close(fd);
}

FRAME static void *wait_for_mutex(void *unused) {
  pthread_mutex_lock(&held);
  return unused;
}

FRAME static void *sleep_under_mutex(void *unused) {
  pthread_mutex_lock(&held);
  pthread_create(&(pthread_t){0}, NULL, wait_for_mutex, NULL);
  sleep(3600);
  return unused;
}

FRAME static void *read_answer(void *unused) {
  return read(client, &(char){0}, 1) < 0 ? NULL : unused;
}

FRAME static void *poll_for_answer(void *unused) {
  poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, -1);
  return unused;
}

FRAME static void *poll_for_client(void *unused) {
  poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1);
  return unused;
}

FRAME static void *wait_for_events(void *unused) {
  epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
  return unused;
}

FRAME static void *wait_for_work(void *unused) {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t work = PTHREAD_COND_INITIALIZER;

  pthread_mutex_lock(&lock);
  pthread_cond_wait(&work, &lock); // NOLINT: nothing wakes it
  return unused;
}

static void block_threads(void) {
  void *(*const waits[])(void *) = {sleep_under_mutex, read_answer,
                                    poll_for_answer,   poll_for_client,
                                    wait_for_events,   wait_for_work};
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  socklen_t size = sizeof(address);

  listener = socket(AF_INET, SOCK_STREAM, 0);
  client = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
      getsockname(listener, (void *)&address, &size) ||
      connect(client, (void *)&address, size) ||
      accept(listener, NULL, NULL) < 0)
    err(1, "socket");
  for (size_t i = 0; i < sizeof(waits) / sizeof(*waits); i++)
    pthread_create(&(pthread_t){0}, NULL, waits[i], NULL);
}

int main(int argc, char **argv) {
  if (argc < 3)
    errx(2, "%s", usage);

  long ms = strtol(argv[2], NULL, 10);
  if (strcmp(argv[1], "blocked") == 0)
    block_threads();
  for (char line[8]; puts("ready") >= 0 && fflush(stdout) == 0 &&
                     fgets(line, sizeof(line), stdin);) {
    double before = seconds_blocked();

    if (argc > 3)
      save(argv[3], ms);
    for (long done = 0; argc == 3 && done < ms; done += 100) {
      seventy();
      thirty(strcmp(argv[1], "mixed") == 0 ? 1 : 30000);
    }
    printf("%f\n", seconds_blocked() - before);
  }
  return 0;
}
