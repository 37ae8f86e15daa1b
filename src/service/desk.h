// SPDX-License-Identifier: MIT
/* Carries out orders (order.h), each in a thread of its own. */
#ifndef CGPERF_SERVICE_DESK_H
#define CGPERF_SERVICE_DESK_H

#include "service/recorder.h"
#include "service/saved.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* Set the first six, and zero the rest. */
struct desk {
  const struct profile_settings *settings;
  struct recorder_setup setup; /* for a recording of anything but CPU time */
  struct recorder *recorder;   /* of CPU time */
  struct saved *saved;
  int stop; /* an eventfd, which cancels the orders once it is readable */
  pthread_mutex_t lock; /* around the snapshots */

  LIST_HEAD(, snapshot_in_progress) snapshots;

  atomic_size_t orders, recordings;
  atomic_flag has_warned_of_alloy;
};

/* Takes a connection with one order on it, and returns at once. */
void desk_serve(struct desk *desk, int connection);

#endif
