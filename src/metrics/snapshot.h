// SPDX-License-Identifier: MIT
/* The values of one read. It is reused, so that a read need not allocate. */
#ifndef CGPERF_METRICS_SNAPSHOT_H
#define CGPERF_METRICS_SNAPSHOT_H

#include "base/array.h"
#include "metrics/group.h"

#include <math.h>
#include <stdint.h>

#define NO_DOMAIN (-1)
#define VALUE_LABEL_SIZE 128

struct value {
  const struct series *series; /* lives as long as the monitor */
  double number;               /* finite */
  uint32_t target;             /* an offset into the names */
  int32_t domain;              /* or socket, or node: see series->split_by */
};

#define MAX_NEIGHBOURS 4

/* The scheduler lets a busy task keep its CPU for longer than this. */
#define BRIEF_WAIT_NS 500000

enum neighbour_kind {
  NEIGHBOUR_TARGET,
  NEIGHBOUR_OTHER,  /* _other: all the cgroups that are in no target */
  NEIGHBOUR_CGROUP, /* one that has no name but its path */
  NEIGHBOUR_KERNEL, /* the kernel's threads, which may work for the target */
};

struct neighbour {
  uint32_t name;   /* an offset into the names */
  uint32_t cgroup; /* of _other, likewise: the path of its worst cgroup */
  enum neighbour_kind kind;
  double caused; /* seconds of waiting, for each second */
};

/*
 * How a target that was active spent its time, in seconds for each second, and
 * who kept it waiting. These are pairs of names, and so are not values.
 */
struct wait_summary {
  uint32_t target; /* an offset into the names */
  double running, waiting;
  double others;   /* the part of the waiting in which neighbours had the CPU */
  double kernel;   /* the part of that for the kernel's threads */
  double observer; /* the part of the waiting for settings->observer */
  double unexplained; /* the part in which it is not known who had the CPU */
  double brief;   /* the part in waits that were shorter than BRIEF_WAIT_NS */
  double limited; /* held by a CPU limit; that is not part of the waiting */
  size_t nr_neighbours;
  struct neighbour neighbours[MAX_NEIGHBOURS]; /* the worst, in order */
};

/* A zeroed snapshot is empty. The values of one target are adjacent. */
struct snapshot {
  double seconds; /* since the read before; 0 for the first */
  uint64_t date;  /* the end of the interval, in ns since 1970 */
  ARRAY(struct value) values;
  ARRAY(struct wait_summary) waits; /* where `sched` is collected */
  ARRAY(char) names;
  bool incomplete; /* memory ran out */

  uint32_t current;
};

void snapshot_clear(struct snapshot *snapshot);
void snapshot_done(struct snapshot *snapshot);

/*
 * Values that are added from now on belong to this target. `size` is that of
 * its name, including the NUL.
 */
void snapshot_begin(struct snapshot *snapshot, const char *target, size_t size);

/* Keeps any other name, and returns its offset. */
uint32_t snapshot_add_name(struct snapshot *snapshot, const char *name);

void snapshot_add_waits(struct snapshot *snapshot,
                        const struct wait_summary *summary);

/* NULL if that target was idle, or has no `sched`. */
const struct wait_summary *snapshot_waits_of(const struct snapshot *snapshot,
                                             const char *target);

static inline const char *snapshot_name(const struct snapshot *snapshot,
                                        uint32_t offset) {
  return snapshot->names.items + offset;
}

/* Ignores a number that is not finite. */
static inline void snapshot_add(struct snapshot *snapshot,
                                const struct series *series, int domain,
                                double number) {
  struct value value = {series, number, snapshot->current, domain};

  if (isfinite(number) && !snapshot->incomplete &&
      array_push(&snapshot->values, value) < 0)
    snapshot->incomplete = true;
}

static inline const char *value_target(const struct snapshot *snapshot,
                                       const struct value *value) {
  return snapshot_name(snapshot, value->target);
}

/* A target's total of that label, or NaN. */
double snapshot_value(const struct snapshot *snapshot, const char *target,
                      const char *label);

/* "core-cpi", or "rdt-bandwidth-domain0". */
void value_label(const struct value *value, char ret[VALUE_LABEL_SIZE]);

#endif
