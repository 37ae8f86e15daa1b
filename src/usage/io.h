// SPDX-License-Identifier: MIT
/* What a cgroup and its descendants have read from and written to each disk. */
#ifndef CGPERF_USAGE_IO_H
#define CGPERF_USAGE_IO_H

#include "metrics/group.h"
#include "usage/hierarchies.h"

/* Since the cgroup was made, in the order of the group's series. */
struct disk_totals {
  dev_t disk;
  uint64_t of[NR_IO_SERIES];
};

typedef ARRAY(struct disk_totals) io_totals_t;

/* Whether this host counts each cgroup's I/O on every disk, and if not, why. */
int io_check(const struct hierarchies *hierarchies, const struct host *host,
             struct error *error);

/*
 * Replaces the contents of `totals`. Fails as usage_is_absent() if the
 * controller is off for this cgroup.
 */
int io_read(const struct hierarchies *hierarchies, const struct cgroup *cgroup,
            io_totals_t *totals);

/* NULL if the disk is not listed. */
struct disk_totals *io_find(const io_totals_t *totals, dev_t disk);

/* The same, but it adds the disk with zeros. NULL without memory. */
struct disk_totals *io_entry(io_totals_t *totals, dev_t disk);

#endif
