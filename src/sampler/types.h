// SPDX-License-Identifier: MIT
/* The types of profile, as `--type` and the service's routes name them. */
#ifndef CGPERF_SAMPLER_TYPES_H
#define CGPERF_SAMPLER_TYPES_H

#include <stdbool.h>

enum recording_type {
  TYPE_CPU,
  TYPE_FAULTS,
  TYPE_HEAP, /* a snapshot, which needs no sampler: see heap.h */
  TYPE_OFFCPU,
  TYPE_ALLOCS,
  NR_TYPES
};

#define TYPE_CHOICES "cpu, offcpu, allocs, faults or heap"

/* Such as "cpu", and "CPU time". */
extern const char *const type_names[NR_TYPES];
extern const char *const type_titles[NR_TYPES];

/* Returns the type of that name, or NR_TYPES. */
enum recording_type type_named(const char *name);

/* Whether its samples get their values only later: see tracker.h. */
static inline bool type_is_tracked(enum recording_type type) {
  return type == TYPE_OFFCPU || type == TYPE_ALLOCS;
}

#endif
