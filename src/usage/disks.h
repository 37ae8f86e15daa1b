// SPDX-License-Identifier: MIT
/* Block devices, from sysfs. A disk is any whole one, and not a partition. */
#ifndef CGPERF_USAGE_DISKS_H
#define CGPERF_USAGE_DISKS_H

#include "base/array.h"
#include "base/host.h"

typedef ARRAY(dev_t) disks_t;

/* Adds the disks that have been read or written since boot. */
int disks_in_use(const struct host *host, disks_t *disks);

/* Where a disk of LVM, RAID or the like passes its requests on to. */
struct disk_stack {
  dev_t disk;
  disks_t below; /* the next layer only; empty for a plain disk */
  bool is_loop;  /* it writes to a file, which reaches the disk later */
};

/* Free ret->below.items even if it fails. */
int disk_stack_read(const struct host *host, dev_t disk,
                    struct disk_stack *ret);

#endif
