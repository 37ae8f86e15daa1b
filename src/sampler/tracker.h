// SPDX-License-Identifier: MIT
/*
 * Some samples get their value only later: a wait when it ends, and an
 * allocation when it is freed. A tracker attaches the BPF programs that see
 * both moments. Its thread does whatever a workload could hold up.
 */
#ifndef CGPERF_SAMPLER_TRACKER_H
#define CGPERF_SAMPLER_TRACKER_H

#include "sampler/copies.h"
#include "sampler/window.h"

#include <pthread.h>
#include <stdatomic.h>

struct tracker {
  const struct tracker_kind *kind;
  volatile struct copier_control *control;
  atomic_bool has_stopped; /* by itself, and for good */

  /* For its thread. */
  pthread_t thread;
  bool has_thread;
  int wake; /* an eventfd */
  atomic_bool is_ending;
};

struct tracker_kind {
  /* Turns the sampling on, once the processes that are there are known. */
  int (*start)(struct tracker *tracker, struct error *error);

  /* May be NULL. The finding is the stacks helper's, and not trusted. */
  void (*add_allocator)(struct tracker *tracker,
                        const struct allocator_finding *finding);

  /* Adds to a window that is about to end what no record will bring. */
  void (*settle)(struct tracker *tracker, struct window *window);

  void (*run)(struct tracker *tracker); /* in the thread, until it is to end */
  void (*detach)(struct tracker *tracker); /* before that; may be NULL */
  void (*destroy)(struct tracker *tracker);
  unsigned end_patience; /* for the thread, in seconds */
};

/* A tracker whose thread is stuck in the kernel is left behind. */
void tracker_free(struct tracker *tracker);

/* For the two kinds, which are only in a build with BPF. */

struct sampler_bpf;
struct sampling;

int waits_new(const struct sampler_bpf *loaded, struct tracker **ret);
int allocs_new(const struct sampler_bpf *loaded, const struct host *host,
               const struct sampling *sampling, struct tracker **ret);

/* Maps the control, for tracker_free() to unmap. */
int tracker_init(struct tracker *tracker, const struct tracker_kind *kind,
                 const struct sampler_bpf *loaded);
int tracker_start_thread(struct tracker *tracker, struct error *error);

/* Waits until it is woken, or for so many ns. Returns false if it is to end. */
bool tracker_pause(struct tracker *tracker, uint64_t ns);

/* Visits each entry of a BPF hash table, which may change meanwhile. */
typedef void entry_visitor(void *data, const void *key, const void *value);
int tracker_visit(int map, size_t key_size, size_t value_size,
                  entry_visitor *visit, void *data);

#endif
