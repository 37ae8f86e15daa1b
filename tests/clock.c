// SPDX-License-Identifier: MIT
/*
 * A monotonic clock that moves only when a test moves it. With this library in
 * LD_PRELOAD, the time is the number of nanoseconds in the first eight bytes of
 * the file $CGPERF_CLOCK. The other clocks, such as the date, stay real.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000
#define SPIN 1000000 /* calls on one thread while the clock stands still */

static const _Atomic int64_t *now;

__attribute__((constructor)) static void map_file(void) {
  const char *path = getenv("CGPERF_CLOCK");
  int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  void *memory = mmap(NULL, sizeof(*now), PROT_READ, MAP_SHARED, fd, 0);

  if (memory == MAP_FAILED)
    err(1, "cannot map the file that CGPERF_CLOCK names");
  close(fd);
  now = memory;
}

/*
 * A thread that waits for a time, by sleeping or by spinning on the clock,
 * would never stop. So it runs ahead of the others until the test moves the
 * clock.
 */
static _Thread_local int64_t ahead;

static int64_t read_clock(void) {
  static _Thread_local int64_t last, calls;
  int64_t ns = *now;

  if (ns != last)
    ahead = calls = 0;
  last = ns;
  ahead += ++calls > SPIN;
  return ns + ahead;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *ret) {
  if (clock != CLOCK_MONOTONIC || !now)
    return (int)syscall(SYS_clock_gettime, clock, ret);

  int64_t ns = read_clock();
  *ret = (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
  return 0;
}

int nanosleep(const struct timespec *time, struct timespec *left) {
  ahead += time->tv_sec * NS_PER_SECOND + time->tv_nsec;
  return (int)syscall(SYS_nanosleep, time, left);
}

/* No timer expires between two reads, as no time passes. */
int timerfd_settime(int fd, int flags, const struct itimerspec *setting,
                    struct itimerspec *old) {
  (void)fd, (void)flags, (void)setting, (void)old;
  return 0;
}

/* The plugin paces its values with this. Here they go out at once. */
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock,
                           clockid_t clock, const struct timespec *until) {
  (void)condition, (void)lock, (void)clock, (void)until;
  return ETIMEDOUT;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
