// SPDX-License-Identifier: MIT
/* The layouts are those of perf_event_open(2). */
#include "replay/kernel/rings.h"

#include "replay/kernel/internal.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define KNOWN_FIELDS                                                           \
  (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |                   \
   PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |    \
   PERF_SAMPLE_CGROUP)

/* The record that is being written. */
static struct perf_event_header header;
static char body[UINT16_MAX];
static size_t length;

/* It starts near its end, so that an early record wraps around. */
void ring_init(struct event *event, void *memory, size_t size) {
  struct perf_event_mmap_page *page = event->ring = memory;

  page->data_offset = (uint64_t)sysconf(_SC_PAGESIZE);
  page->data_size = size - page->data_offset;
  page->data_head = page->data_tail = page->data_size - 64;
}

static void begin(uint32_t type, uint16_t misc) {
  header = (struct perf_event_header){.type = type, .misc = misc};
  length = 0;
}

/* Fills up to `room` with zeros. */
static void put_bytes(const void *bytes, size_t size, size_t room) {
  memset(body + length, 0, room);
  memcpy(body + length, bytes, size);
  length += room;
}

static void put(uint64_t word) {
  put_bytes(&word, sizeof(word), sizeof(word));
}

static void put_pair(uint32_t first, uint32_t second) {
  put_bytes((uint32_t[]){first, second}, 8, 8);
}

static void put_ids(const struct task *task) {
  put_pair((uint32_t)task->tid, (uint32_t)task->tid);
}

static void put_text(const char *text) {
  put_bytes(text, strlen(text), strlen(text) / 8 * 8 + 8);
}

static void copy_in(struct perf_event_mmap_page *page, const void *bytes,
                    size_t size) {
  char *data = (char *)page + page->data_offset;
  size_t at = page->data_head % page->data_size;
  size_t before_end = MIN(size, page->data_size - at);

  memcpy(data + at, bytes, before_end);
  memcpy(data, (const char *)bytes + before_end, size - before_end);
  page->data_head += size;
}

static void finish(struct event *event) {
  struct perf_event_mmap_page *page = event->output->ring;

  header.size = (uint16_t)(sizeof(header) + length);
  if (page->data_head + header.size - page->data_tail > page->data_size) {
    event->lost++;
    return;
  }
  copy_in(page, &header, sizeof(header));
  copy_in(page, body, length);
}

static bool is_wanted(const struct perf_event_attr *attr) {
  switch (header.type) {
  case PERF_RECORD_COMM:
    return attr->comm;
  case PERF_RECORD_FORK:
    return attr->task;
  case PERF_RECORD_MMAP2:
    return attr->mmap2;
  default:
    return attr->cgroup;
  }
}

/* Ends a record other than a sample, and gives it to each event that wants it.
 */
static void announce(int cpu, const struct task *task) {
  put_ids(task);
  put(machine.now);
  FOR_EACH_EVENT (event) {
    if (event_sees(event, cpu, task->cgroup) && is_wanted(&event->attr)) {
      assert_true(event->attr.sample_id_all);
      assert_int_equal(event->attr.sample_type,
                       PERF_SAMPLE_TID | PERF_SAMPLE_TIME);
      finish(event);
    }
  }
}

static void announce_and_wait(int cpu, const struct task *task) {
  announce(cpu, task);
  machine.now += NS_PER_US;
}

void emit_exec(int cpu, const struct task *task, const char *name) {
  begin(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC);
  put_ids(task);
  put_text(name);
  announce_and_wait(cpu, task);
}

void emit_fork(int cpu, const struct task *parent, const struct task *child) {
  begin(PERF_RECORD_FORK, 0);
  put_pair((uint32_t)child->tid, (uint32_t)parent->tid);
  put_pair((uint32_t)child->tid, (uint32_t)parent->tid);
  put(machine.now);
  announce_and_wait(cpu, parent);
}

void emit_mapping(int cpu, const struct task *task,
                  const struct raw_mapping *mapping) {
  begin(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER);
  put_ids(task);
  put(mapping->start);
  put(mapping->size);
  put(mapping->offset);
  put_pair(major(mapping->device), minor(mapping->device));
  put(mapping->inode);
  put(0); /* the inode's generation */
  put_pair(PROT_READ | PROT_EXEC, MAP_PRIVATE);
  put_text(mapping->path);
  announce_and_wait(cpu, task);
}

void rings_note_cgroup(const struct kernel_cgroup *cgroup) {
  begin(PERF_RECORD_CGROUP, 0);
  put(cgroup->id);
  put_text(cgroup->path);
  announce(0, machine.running[0]);
}

static void put_sample(const struct perf_event_attr *attr,
                       const struct task *task,
                       const struct raw_sample *sample) {
  size_t copied = MIN(sample->stack_size, attr->sample_stack_user);

  assert_int_equal(attr->sample_type | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CGROUP,
                   KNOWN_FIELDS);
  put_ids(task);
  put(machine.now);
  if (attr->sample_type & PERF_SAMPLE_PERIOD)
    put(1);
  put(sample->nr_kernel);
  for (size_t i = 0; i < sample->nr_kernel; i++)
    put(sample->kernel[i]);
  put(PERF_SAMPLE_REGS_ABI_64);
  for (size_t i = 0; i < NR_PERF_REGISTERS; i++)
    if (attr->sample_regs_user >> i & 1)
      put(sample->registers[i]);
  put(attr->sample_stack_user);
  put_bytes(sample->stack, copied, attr->sample_stack_user);
  put(copied);
  if (attr->sample_type & PERF_SAMPLE_CGROUP)
    put(task->cgroup->id);
}

void emit_sample(int cpu, const struct task *task,
                 const struct raw_sample *sample) {
  FOR_EACH_EVENT (event) {
    if (event_sees(event, cpu, task->cgroup) && event->attr.sample_period) {
      begin(PERF_RECORD_SAMPLE, sample->nr_kernel ? PERF_RECORD_MISC_KERNEL
                                                  : PERF_RECORD_MISC_USER);
      put_sample(&event->attr, task, sample);
      finish(event);
    }
  }
  machine.now += NS_PER_US;
}
