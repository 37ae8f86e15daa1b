// SPDX-License-Identifier: MIT
#include "sampler/records.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

struct cursor {
  const char *at, *end;
  bool overrun;
};

static const void *take(struct cursor *cursor, uint64_t count, size_t size) {
  const char *start = cursor->at;

  if (count > (size_t)(cursor->end - start) / size)
    cursor->overrun = true;
  if (cursor->overrun)
    return NULL;
  cursor->at += count * size;
  return start;
}

static uint32_t take_u32(struct cursor *cursor) {
  const uint32_t *number = take(cursor, 1, sizeof(*number));

  return number ? *number : 0;
}

static uint64_t take_u64(struct cursor *cursor) {
  const uint64_t *number = take(cursor, 1, sizeof(*number));

  return number ? *number : 0;
}

static const char *take_string(struct cursor *cursor) {
  return take(cursor,
              strnlen(cursor->at, (size_t)(cursor->end - cursor->at)) + 1, 1);
}

static void take_ids(struct cursor *cursor, struct record *record) {
  record->pid = (pid_t)take_u32(cursor);
  record->tid = (pid_t)take_u32(cursor);
}

static void take_sample(struct cursor *cursor, unsigned mode, uint64_t fields,
                        struct sample *sample) {
  sample->in_kernel = mode == PERF_RECORD_MISC_KERNEL;
  sample->in_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL ||
                     mode == PERF_RECORD_MISC_GUEST_USER;
  take_u64(cursor); /* the time */
  sample->period = fields & PERF_SAMPLE_PERIOD ? take_u64(cursor) : 0;
  sample->nr_kernel = take_u64(cursor);
  sample->kernel = take(cursor, sample->nr_kernel, sizeof(uint64_t));
  sample->abi = take_u64(cursor);
  for (int i = 0; sample->abi && i < NR_REGISTERS; i++)
    sample->registers[arch_register(i)] = take_u64(cursor);

  uint64_t room = take_u64(cursor);
  sample->stack = take(cursor, room / 8, 8);
  sample->stack_size = room ? take_u64(cursor) : 0;
  sample->cgroup = take_u64(cursor);
  cursor->overrun |= room % 8 || sample->stack_size > room;
}

static void take_area(struct cursor *cursor, struct area *area) {
  area->start = take_u64(cursor);
  area->end = area->start + take_u64(cursor);
  area->offset = take_u64(cursor);

  uint32_t major = take_u32(cursor), minor = take_u32(cursor);
  area->device = makedev(major, minor);
  area->inode = take_u64(cursor);
  take_u64(cursor); /* the inode's generation */
  area->executable = take_u32(cursor) & PROT_EXEC;
  take_u32(cursor); /* the flags */
  area->path = take_string(cursor);
  cursor->overrun |= area->end <= area->start;
}

int record_parse(const void *bytes, size_t size, uint64_t fields,
                 struct record *ret) {
  struct cursor cursor = {.at = bytes, .end = (const char *)bytes + size};
  const struct perf_event_header *header = take(&cursor, 1, sizeof(*header));
  if (!header)
    return -EBADMSG;

  *ret = (struct record){.type = header->type};
  switch (header->type) {
  case PERF_RECORD_SAMPLE:
    take_ids(&cursor, ret);
    take_sample(&cursor, header->misc & PERF_RECORD_MISC_CPUMODE_MASK, fields,
                &ret->sample);
    break;
  case PERF_RECORD_MMAP2:
    take_ids(&cursor, ret);
    take_area(&cursor, &ret->area);
    break;
  case PERF_RECORD_COMM:
    take_ids(&cursor, ret);
    ret->comm.name = take_string(&cursor);
    ret->comm.is_exec = header->misc & PERF_RECORD_MISC_COMM_EXEC;
    break;
  case PERF_RECORD_FORK:
  case PERF_RECORD_EXIT:
    ret->pid = (pid_t)take_u32(&cursor);
    ret->parent = (pid_t)take_u32(&cursor);
    ret->tid = (pid_t)take_u32(&cursor);
    break;
  case PERF_RECORD_CGROUP:
    ret->cgroup.id = take_u64(&cursor);
    ret->cgroup.path = take_string(&cursor);
    break;
  case PERF_RECORD_LOST:
    take_u64(&cursor); /* the event's id */
    ret->lost = take_u64(&cursor);
    break;
  default:
    break;
  }
  return cursor.overrun ? -EBADMSG : 0;
}
