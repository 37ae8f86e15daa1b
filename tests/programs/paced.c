// SPDX-License-Identifier: MIT
/*
 * paced REQUESTS PARSE_MS: serves a request every 50 ms, with so much CPU time
 * in parse() and 4 ms in respond(), however fast or busy the machine is.
 */
#include <stdlib.h>
#include <time.h>

#define PERIOD_NS 50000000L
#define SECOND_NS 1000000000L

static volatile unsigned long parsed, responded;

static long now(clockid_t clock) {
  struct timespec time;

  clock_gettime(clock, &time);
  return time.tv_sec * SECOND_NS + time.tv_nsec;
}

__attribute__((always_inline)) static inline void
spend(long ms, volatile unsigned long *counter) {
  long end = now(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;

  while (now(CLOCK_THREAD_CPUTIME_ID) < end)
    for (int i = 0; i < 50000; i++)
      ++*counter;
}

__attribute__((noinline)) static void parse(long ms) {
  spend(ms, &parsed);
}

__attribute__((noinline)) static void respond(void) {
  spend(4, &responded);
}

int main(int argc, char **argv) {
  long due = now(CLOCK_MONOTONIC);

  if (argc != 3)
    return 2;
  for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
    parse(strtol(argv[2], NULL, 10));
    respond();
    due += PERIOD_NS;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){due / SECOND_NS, due % SECOND_NS}, NULL);
  }
  return 0;
}
