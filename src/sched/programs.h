// SPDX-License-Identifier: MIT
/* User space's side of programs.bpf.c and its tables. */
#ifndef CGPERF_SCHED_PROGRAMS_H
#define CGPERF_SCHED_PROGRAMS_H

#include "base/log.h"
#include "sched/tables.h"

#include <stddef.h>
#include <stdint.h>

struct programs;

/* Takes one record. A negative errno stops programs_read_records(). */
typedef int record_handler(void *data, void *record, size_t size);

/*
 * In some releases of Linux 6.12, such as 6.12.122, BPF can read a perf event's
 * count but not its times. There each set needs a cpu-clock among its events.
 * That counts only while the set is on the PMU, so it gives the time running.
 */
bool programs_need_clocks(void);

/*
 * Loads the programs, and fills in config.nr_rows itself. From now on cgroups
 * that are made or removed are reported, but nothing is measured yet.
 */
int programs_new(struct sched_config config, record_handler *on_record,
                 void *data, struct programs **ret, struct error *error);
void programs_free(struct programs *programs);

/* Readable while there are records. */
int programs_fd(const struct programs *programs);

/* Handles the records that wait. Returns false if it has left some. */
bool programs_read_records(struct programs *programs);

/* How many records have ever found the ring buffer full. */
uint64_t programs_records_lost(const struct programs *programs);

/* Gives the programs the perf event with this index on a CPU. */
int programs_set_event(struct programs *programs, int cpu, size_t index,
                       int fd);

/*
 * Names the sets, as bits of config.leaders, that need not be read for a
 * cgroup. With none, it gives -ENOENT if that changes nothing. The programs may
 * forget it at any time.
 */
int programs_set_unwanted(struct programs *programs, uint64_t cgroup,
                          uint64_t sets);

/*
 * Hooks into the scheduler, and forgets what tasks have done so far. `cpu` is
 * any that is measured. Then call programs_begin_on() for each of those.
 */
int programs_start(struct programs *programs, int cpu);
int programs_begin_on(struct programs *programs, int cpu);

/* Leaves the scheduler, and lets go of the perf events. */
void programs_stop(struct programs *programs);

/* Once started: whether waits were asked for, and this kernel times them. */
bool programs_time_waits(const struct programs *programs);

/*
 * Makes a CPU charge its tasks and turn its tables over. Returns the side that
 * it has left, or a negative errno.
 */
int programs_flush(struct programs *programs, int cpu);

struct row_reader {
  void (*cgroup_row)(void *data, const struct cgroup_row *row);
  void (*wait_row)(void *data, const struct wait_row *row);
  void *data;
};

/* Hands that side's rows to the reader, empties it, and returns its counts. */
struct table_side programs_take(struct programs *programs, int cpu, int side,
                                const struct row_reader *reader);

#endif
