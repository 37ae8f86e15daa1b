// SPDX-License-Identifier: MIT
/*
 * Linked into a copy of the plugin or of the command, this fails one of its
 * allocations or system calls, and at the end prints what is not freed or
 * closed.
 *
 * A place is a hash of the call stack. CGPERF_FAULT="PLACE N" fails the Nth
 * call there. With "0 1" nothing fails, and each place is printed with its
 * calls.
 */
#include "faults/faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_PLACES 8192
#define STANDARD_DESCRIPTORS 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  unsigned long hash, calls;
  const char *function;
} places[MAX_PLACES];
static unsigned long chosen_place, chosen_call;

static unsigned long hash_of_stack(void) {
  unsigned long hash = 0;
  void *frames[64];
  Dl_info ours, theirs;

  dladdr(&lock, &ours);
  for (int i = backtrace(frames, 64); i-- > 0;)
    if (dladdr(frames[i], &theirs) && theirs.dli_fbase == ours.dli_fbase)
      hash =
          hash * 1000003 + ((uintptr_t)frames[i] - (uintptr_t)ours.dli_fbase);
  return hash | 1;
}

bool fault_strikes(const char *function, int code) {
  if (!chosen_call)
    return false;

  int before = errno;
  unsigned long hash = hash_of_stack();
  size_t at = hash % MAX_PLACES;

  pthread_mutex_lock(&lock);
  while (places[at].hash && places[at].hash != hash)
    at = (at + 1) % MAX_PLACES;
  places[at].hash = hash;
  places[at].function = function;
  bool now = ++places[at].calls == chosen_call && hash == chosen_place;
  pthread_mutex_unlock(&lock);
  if (now)
    fprintf(stderr, "faults: failing %s\n", function);
  errno = now ? code : before;
  return now;
}

__attribute__((constructor)) static void begin(void) {
  char *fault = getenv("CGPERF_FAULT");

  if (fault) {
    chosen_place = strtoul(fault, &fault, 16);
    chosen_call = strtoul(fault, NULL, 10);
  }
}

__attribute__((destructor)) static void end(void) {
  for (size_t i = 0; !chosen_place && i < MAX_PLACES; i++)
    if (places[i].hash)
      fprintf(stderr, "faults: place %lx %lu %s\n", places[i].hash,
              places[i].calls, places[i].function);
  fprintf(stderr, "faults: left %zu blocks and %d descriptors\n",
          fault_blocks_held(), fault_descriptors_open() - STANDARD_DESCRIPTORS);
}
