// SPDX-License-Identifier: MIT
/*
 * One cgroup's I/O from read to read. The kernel counts a request on each layer
 * that it passes, such as LVM, then RAID, then the disks. Here it counts once.
 */
#ifndef CGPERF_MONITOR_IO_GAUGE_H
#define CGPERF_MONITOR_IO_GAUGE_H

#include "usage/disks.h"
#include "usage/io.h"

/* What all gauges share. Set the first two, and zero the rest. */
struct io_reader {
  const struct hierarchies *hierarchies;
  const struct host *host;
  io_totals_t now;
  ARRAY(struct disk_stack) stacks; /* those that were looked up in this read */
};

/* Call it before each read, as disks can be rearranged. */
void io_reader_forget(struct io_reader *reader);
void io_reader_done(struct io_reader *reader);

/* A zeroed one is that of a cgroup that has just been made. */
struct io_gauge {
  io_totals_t last;

  /* What went to loop devices, and may yet show on the disks below them. */
  io_totals_t owed;
  uint64_t owed_until;

  uint64_t gained[NR_IO_SERIES];
};

/* Reads the cgroup's totals, and sets `gained`. -ERANGE: a total has fallen. */
int io_gauge_advance(struct io_gauge *gauge, struct io_reader *reader,
                     const struct cgroup *cgroup);

/* Frees its contents, and zeroes it. */
void io_gauge_done(struct io_gauge *gauge);

#endif
