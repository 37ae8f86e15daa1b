// SPDX-License-Identifier: MIT
#include "monitor/io_gauge.h"

#include "base/clock.h"

#include <string.h>
#include <sys/param.h>

/*
 * By default the kernel writes a file's changed pages back within 35 seconds.
 */
#define LONGEST_WRITEBACK (60 * NS_PER_SECOND)

void io_reader_forget(struct io_reader *reader) {
  while (reader->stacks.count > 0)
    free(reader->stacks.items[--reader->stacks.count].below.items);
}

void io_reader_done(struct io_reader *reader) {
  io_reader_forget(reader);
  free(reader->stacks.items);
  free(reader->now.items);
}

/* The result is good until the next call. */
static int stack_of(struct io_reader *reader, dev_t disk,
                    const struct disk_stack **ret) {
  ARRAY_FOREACH (known, &reader->stacks) {
    *ret = known;
    if (known->disk == disk)
      return 0;
  }
  if (array_reserve(&reader->stacks, 1) < 0)
    return -ENOMEM;

  struct disk_stack *stack = &reader->stacks.items[reader->stacks.count];
  int status = disk_stack_read(reader->host, disk, stack);
  if (status < 0)
    free(stack->below.items);
  reader->stacks.count += status == 0;
  *ret = stack;
  return status;
}

/* Turns the totals in `now` into differences, and keeps them as `last`. */
static int take_differences(struct io_gauge *gauge, io_totals_t *now) {
  int status = 0;

  ARRAY_FOREACH (entry, now) {
    struct disk_totals *last = io_entry(&gauge->last, entry->disk);
    if (!last)
      return -ENOMEM;

    for (int i = 0; i < NR_IO_SERIES; i++) {
      uint64_t total = entry->of[i];

      status = total < last->of[i] ? -ERANGE : status;
      entry->of[i] -= last->of[i];
      last->of[i] = total;
    }
  }
  /* A disk that is removed may come back with the same number. */
  ARRAY_FOREACH (last, &gauge->last)
    if (!io_find(now, last->disk))
      *last = (struct disk_totals){.disk = last->disk};
  return status;
}

/* The disks below this one will show its requests again. */
static int pass_down(struct io_gauge *gauge, struct io_reader *reader,
                     const struct disk_totals *gained) {
  const struct disk_stack *stack;

  if (!gained->of[IO_READS] && !gained->of[IO_WRITES] &&
      !gained->of[IO_READ_BYTES] && !gained->of[IO_WRITE_BYTES])
    return 0;
  int status = stack_of(reader, gained->disk, &stack);
  if (status < 0)
    return status;
  ARRAY_FOREACH (disk, &stack->below) {
    struct disk_totals *owed = io_entry(&gauge->owed, *disk);
    if (!owed)
      return -ENOMEM;

    for (int i = 0; i < NR_IO_SERIES; i++)
      owed->of[i] += gained->of[i];
    if (stack->is_loop && gained->of[IO_WRITE_BYTES])
      gauge->owed_until = clock_now() + LONGEST_WRITEBACK;
  }
  return 0;
}

/*
 * Adds what a disk got directly, and not from a layer above. A layer can split
 * requests, so more operations alone are no sign of that.
 */
static void add_direct(struct io_gauge *gauge, const struct disk_totals *gained,
                       enum io_series bytes, enum io_series operations) {
  struct disk_totals none = {0}, *owed = io_find(&gauge->owed, gained->disk);

  owed = owed ? owed : &none;
  uint64_t old_bytes = MIN(gained->of[bytes], owed->of[bytes]);
  uint64_t old_operations = MIN(gained->of[operations], owed->of[operations]);

  if (!owed->of[bytes] || gained->of[bytes] > old_bytes) {
    gauge->gained[bytes] += gained->of[bytes] - old_bytes;
    gauge->gained[operations] += gained->of[operations] - old_operations;
  }
  owed->of[bytes] -= old_bytes;
  owed->of[operations] =
      owed->of[bytes] ? owed->of[operations] - old_operations : 0;
}

int io_gauge_advance(struct io_gauge *gauge, struct io_reader *reader,
                     const struct cgroup *cgroup) {
  memset(gauge->gained, 0, sizeof(gauge->gained));
  if (gauge->owed.count && clock_now() >= gauge->owed_until)
    gauge->owed.count = 0;
  ARRAY_FOREACH (owed, &gauge->owed)
    owed->of[IO_READ_BYTES] = owed->of[IO_READS] = 0;

  int status = io_read(reader->hierarchies, cgroup, &reader->now);
  if (status == 0)
    status = take_differences(gauge, &reader->now);
  ARRAY_FOREACH (gained, &reader->now)
    if (status == 0)
      status = pass_down(gauge, reader, gained);
  if (status < 0)
    return status;

  ARRAY_FOREACH (gained, &reader->now) {
    add_direct(gauge, gained, IO_READ_BYTES, IO_READS);
    add_direct(gauge, gained, IO_WRITE_BYTES, IO_WRITES);
  }
  return 0;
}

void io_gauge_done(struct io_gauge *gauge) {
  free(gauge->last.items);
  free(gauge->owed.items);
  *gauge = (struct io_gauge){0};
}
