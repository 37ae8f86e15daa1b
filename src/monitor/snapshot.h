// SPDX-License-Identifier: MIT
/* The values of one read. It is reused, so that a read need not allocate. */
#ifndef CGPERF_MONITOR_SNAPSHOT_H
#define CGPERF_MONITOR_SNAPSHOT_H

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

/* A zeroed snapshot is empty. The values of one target are adjacent. */
struct snapshot {
  double seconds; /* since the read before; 0 for the first */
  uint64_t date;  /* the end of the interval, in ns since 1970 */
  ARRAY(struct value) values;
  ARRAY(char) names;
  bool incomplete; /* memory ran out */

  uint32_t current;
};

void snapshot_clear(struct snapshot *snapshot);
void snapshot_done(struct snapshot *snapshot);

/*
 * Values that are added from now on belong to this target; `size` has the NUL.
 */
void snapshot_begin(struct snapshot *snapshot, const char *target, size_t size);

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
  return snapshot->names.items + value->target;
}

/* "core-cpi", or "rdt-bandwidth-domain0". */
void value_label(const struct value *value, char ret[VALUE_LABEL_SIZE]);

#endif
