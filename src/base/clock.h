// SPDX-License-Identifier: MIT
/* Time is kept in nanoseconds. */
#ifndef CGPERF_BASE_CLOCK_H
#define CGPERF_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t clock_read(clockid_t clock) {
  struct timespec now;

  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* The monotonic clock, which setting the date does not move. */
static inline uint64_t clock_now(void) {
  return clock_read(CLOCK_MONOTONIC);
}

/* The date, since 1970. */
static inline uint64_t clock_date(void) {
  return clock_read(CLOCK_REALTIME);
}

static inline double clock_seconds(uint64_t ns) {
  return (double)ns / (double)NS_PER_SECOND;
}

static inline struct timespec clock_timespec(uint64_t ns) {
  return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_SECOND),
                           .tv_nsec = (long)(ns % NS_PER_SECOND)};
}

#endif
